"""Reads from SQL what each statement does to its transaction, what it writes, and its literals.

It goes by tokens and not by a parse, since no parser but the server's own knows every statement.
"""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import ClassVar, NamedTuple

from sqlglot.dialects.postgres import Postgres
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token, TokenType

from irrevon_bench.drivers.wires.postgres.framing import MAX_VALUE_BYTES, MAX_VALUES
from irrevon_bench.drivers.wires.postgres.functions import is_built_in

_LONGEST_CACHED = 8192
_QUERIES = {"SELECT", "WITH", "VALUES", "TABLE", "(", "DECLARE", "INSERT", "UPDATE", "DELETE", "MERGE"}
_DEFINITIONS = {"CREATE", "ALTER", "DROP", "GRANT", "REVOKE", "COMMENT", "REFRESH", "IMPORT", "REASSIGN"}
_BEFORE_A_TABLE = {"INTO", "FROM", "ONLY", "TABLE", "TEMP", "TEMPORARY", "UNLOGGED", "BINARY"}
_AFTER_A_TABLE = {"SET", "VALUES", "WHERE", "FROM", "SELECT", "AS"}  # so `temp` was its name
_BEFORE_NO_CALL = {"AS", ")", "::", "WITH", "RECURSIVE", "INTO", "TABLESAMPLE"}
_LITERAL, _NAME = "<literal>", "<name>"


class Does(Enum):
    READ = auto()  # or anything else that leaves no row
    CALL_FUNCTION = auto()  # which may write
    WRITE = auto()
    BEGIN = auto()
    COMMIT = auto()
    ROLLBACK = auto()
    SAVEPOINT = auto()
    RELEASE = auto()
    ROLLBACK_TO = auto()
    EXECUTE = auto()
    PREPARE = auto()
    DEALLOCATE = auto()


class Statement(NamedTuple):
    does: Does
    verbs: tuple[str, ...] = ()  # such as "INSERT orders"
    literals: tuple[str, ...] = ()
    name: str = ""  # of a savepoint, or of a prepared statement
    prepares: "Statement | None" = None
    chains: bool = False  # a new transaction begins as it ends this one
    is_counted: bool = False  # the server's count of its rows is of rows that it wrote
    hides_writes: bool = False  # it may write rows that are not in that count
    may_commit: bool = False  # by itself, as a procedure may
    copies_in: bool = False


UNREADABLE = Statement(Does.WRITE, ("SQL",), hides_writes=True)
NOTHING = Statement(Does.READ)


class _Tokenizer(Postgres.Tokenizer):
    COMMANDS: ClassVar[set[TokenType]] = set()  # after one of these, the rest would be taken as one string


class _Word(NamedTuple):
    key: str  # in capitals; a literal or a quoted name has a key that no keyword has
    text: str  # as the server takes it
    is_name: bool = False


def statements(sql: str) -> tuple[Statement, ...]:
    """The statements of a text, without the empty ones. What cannot be read is taken for a write."""
    return _cached(sql) if len(sql) <= _LONGEST_CACHED else _read(sql)


def _read(sql: str) -> tuple[Statement, ...]:
    try:
        tokens = _Tokenizer(dialect="postgres").tokenize(sql)
    except TokenError:
        return (NOTHING if sql.lstrip()[:6].upper() == "SELECT" else UNREADABLE,)
    return tuple(_statement(words)._replace(literals=_literals(words)) for words in _split(tokens))


_cached = lru_cache(1024)(_read)


def _split(tokens: Sequence[Token]) -> Iterator[list[_Word]]:
    words, depth = list[_Word](), 0  # a rule, or the body of a function, has semicolons of its own
    for token in tokens:
        word, last = _word(token), words[-1].key if words else ""
        if word.key == ";" and depth <= 0:
            yield from [words] if words else []
            words, depth = [], 0
            continue
        if words and words[0].key == "CREATE":
            depth += word.key in ("(", "CASE") or (last, word.key) == ("BEGIN", "ATOMIC")
            depth -= word.key in (")", "END")
        words.append(_Word("$", "") if last == "$" and word.key == _LITERAL else word)
    yield from [words] if words else []


def _word(token: Token) -> _Word:
    kind = token.token_type
    if kind is TokenType.NUMBER or kind.name.endswith("STRING"):
        return _Word(_LITERAL, token.text)
    if kind is TokenType.IDENTIFIER:
        return _Word(_NAME, token.text, True)
    return _Word(token.text.upper(), token.text.lower(), token.text.replace("$", "").isidentifier())


def _literals(words: list[_Word]) -> tuple[str, ...]:
    return tuple([each.text[:MAX_VALUE_BYTES] for each in words if each.key == _LITERAL][:MAX_VALUES])


def _statement(words: list[_Word]) -> Statement:
    keys = [each.key for each in words]
    chains, last = keys[-2:] == ["AND", "CHAIN"], words[-1].text
    match keys:
        case [first, *_] if first in _QUERIES:
            return _query(words, keys)
        case ["BEGIN" | "START", *_]:
            return Statement(Does.BEGIN)
        case ["COMMIT", "PREPARED", *_]:
            return Statement(Does.WRITE, ("COMMIT PREPARED",), hides_writes=True)
        case ["COMMIT" | "END", *_]:
            return Statement(Does.COMMIT, chains=chains)
        case ["ROLLBACK", *_] if "TO" in keys:
            return Statement(Does.ROLLBACK_TO, name=last)
        case ["ROLLBACK" | "ABORT", *_] | ["PREPARE", "TRANSACTION", "<literal>"]:
            return Statement(Does.ROLLBACK, chains=chains)
        case ["SAVEPOINT" | "RELEASE" | "DEALLOCATE" as first, *_]:
            return Statement(Does[first], name=last)
        case ["EXECUTE", _, *_]:
            return Statement(Does.EXECUTE, name=words[1].text)
        case ["PREPARE", _, *_] if "AS" in keys:
            body = words[keys.index("AS") + 1 :]
            prepared = _statement(body)._replace(literals=_literals(body)) if body else NOTHING
            return Statement(Does.PREPARE, name=words[1].text, prepares=prepared)
        case ["EXPLAIN", *_]:
            start = next((n for n, key in enumerate(keys) if key in _QUERIES - {"("}), 0)
            if start and {"ANALYZE", "ANALYSE"} & set(keys[:start]):
                return _statement(words[start:])._replace(is_counted=False, hides_writes=True)
        case ["COPY", "(", *_]:
            return _query(words, keys)._replace(is_counted=False, hides_writes=True)
        case ["COPY", *_] if "FROM" in keys:
            verb = f"COPY {_table(words, 1)}"
            return Statement(Does.WRITE, (verb,), is_counted=True, copies_in="STDIN" in keys)
        case ["TRUNCATE", *_]:
            tables = [_table(words, n + 1) for n, key in enumerate(keys) if n == 0 or key == ","]
            return Statement(Does.WRITE, tuple(f"TRUNCATE {each}" for each in tables), hides_writes=True)
        case ["CALL" | "DO" as first, *_]:
            verb = f"CALL {_table(words, 1)}" if first == "CALL" else first
            return Statement(Does.WRITE, (verb,), hides_writes=True, may_commit=True)
        case [first, *_] if first in _DEFINITIONS:
            return Statement(Does.WRITE, (first,), hides_writes=True)
    return NOTHING


def _query(words: list[_Word], keys: list[str]) -> Statement:
    writes, calls, depth = list[tuple[str, int]](), list[str](), 0
    for place, key in enumerate(keys):
        before, after = keys[place - 1] if place else "(", keys[place + 1 : place + 12]
        depth += (key == "(") - (key == ")")
        if before in ("(", ")") and _begins_a_write(key, after):
            writes.append((f"{key} {_table(words, place + 1)}", depth))
        elif key == "INTO" and before not in ("INSERT", "MERGE", "AS", "."):
            writes.append((f"SELECT INTO {_table(words, place + 1)}", depth))
        elif after[:1] == ["("] and _is_a_call(words, place):
            calls.append(f"SELECT {words[place].text}")
    if not writes:
        return Statement(Does.CALL_FUNCTION, tuple(calls), hides_writes=True) if calls else NOTHING
    verbs, depths = zip(*writes, strict=True)
    return Statement(Does.WRITE, verbs, is_counted=0 in depths, hides_writes=any(depths))


def _begins_a_write(key: str, after: list[str]) -> bool:
    """These words are not reserved, so a column may be named by one."""
    if key == "UPDATE":
        return "SET" in after
    return (key, *after[:1]) in (("INSERT", "INTO"), ("MERGE", "INTO"), ("DELETE", "FROM"))


def _is_a_call(words: list[_Word], place: int) -> bool:
    """Whether a word before a bracket names a function that is not built in."""
    if not (place and words[place].is_name) or words[place - 1].key in _BEFORE_NO_CALL:
        return False
    if words[place - 1].key == ".":
        return words[place - 2].text not in ("pg_catalog", "information_schema")
    return not is_built_in(words[place].text)


def _table(words: list[_Word], place: int) -> str:
    """The name that begins here, without its schema and its quotes."""
    last = len(words) - 1
    while place < last and words[place].key in _BEFORE_A_TABLE and words[place + 1].is_name:
        if (
            words[place].key not in ("INTO", "FROM", "ONLY", "TABLE")
            and words[place + 1].key in _AFTER_A_TABLE
        ):
            break
        place += 1
    while place + 2 <= last and words[place + 1].key == ".":
        place += 2
    return words[place].text[:63] if place <= last and words[place].is_name else "?"
