"""Tells PostgreSQL's own functions, which write no row, from a program's, which may.

A name that is missing here costs little: its statement is shown as a read.
"""

from sqlglot.dialects.postgres import Postgres

_PREFIXES = ("pg_", "json_", "jsonb_", "array_", "regexp_", "txid_", "has_", "ts_", "inet_", "current_")
# What may stand before a bracket, and what sqlglot does not list.
_OTHERS = """
    by join lateral materialized not some filter over within group zone sets rollup cube row operator
    age btrim cardinality clock_timestamp col_description currval format_type gen_random_uuid hashtext
    hashtextextended lastval make_date make_interval make_timestamp nextval now obj_description octet_length
    plainto_tsquery quote_ident quote_literal row_to_json set_config setval statement_timestamp timezone
    to_json to_jsonb to_regclass to_regtype to_tsquery to_tsvector transaction_timestamp version
    websearch_to_tsquery generate_subscripts string_agg then else when having
"""
_NAMES = {
    *_OTHERS.split(),
    *map(str.lower, Postgres.parser_class.FUNCTIONS),
    *map(str.lower, Postgres.parser_class.FUNCTION_PARSERS),
    *map(str.lower, Postgres.tokenizer_class.KEYWORDS),
}


def is_built_in(name: str) -> bool:
    return name in _NAMES or name.startswith(_PREFIXES)
