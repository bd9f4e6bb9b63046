"""Plans as TOML files, which people edit by hand."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from irrevon_bench.arm_names import LADDER, in_ladder_order, target
from irrevon_bench.errors import InputError, unknown
from irrevon_bench.files import read_text
from irrevon_bench.prereg.plan import Plan

_PLAIN = {
    "dict_type": "should be a table",
    "missing": "should be a range, [least, most]",
    "model_type": "should be a table",
    "too_long": "should be a range, [least, most]",
    "too_short": "should not be empty",
    "tuple_type": "should be a list in square brackets",
}


def load_plan(path: Path | str | None = None, **overrides: Any) -> Plan:
    """The plan in a file, or the default one, with top-level settings replaced by `overrides`."""
    table = {} if path is None else read_toml(Path(path))
    if path is not None and not table:
        raise InputError(f"{path} sets nothing; `irrevon-bench plan` prints a plan to start from")
    try:
        plan = Plan.model_validate({**table, **overrides})
    except ValidationError as invalid:
        error = invalid.errors()[0]
        source = "" if path is None or error["loc"][0] in overrides else f"{path}: "
        raise InputError(source + _explain(error)) from None
    rules = plan.analysis
    judged = (*rules.arms, *rules.c1_comparators, rules.suppression_comparator, rules.exploratory_comparator)
    for name in (*plan.arms, *judged):
        if name not in LADDER:
            target(name)
    if "arms" in plan.model_fields_set:
        return plan
    return plan.model_copy(update={"arms": tuple(sorted({*plan.arms, *judged}, key=in_ladder_order))})


def to_toml(plan: Plan) -> str:
    return tomli_w.dumps(plan.model_dump(mode="json"))


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    except RecursionError:
        raise InputError(f"{path} is nested hundreds of levels deep, which no plan is") from None


def _explain(error: ErrorDetails) -> str:
    *tables, last = error["loc"]
    key = ".".join(part for part in error["loc"] if isinstance(part, str))
    if error["type"] == "extra_forbidden":
        where = f"key in [{'.'.join(map(str, tables))}]:" if tables else "plan key"
        return unknown(where, str(last), _keys_of(tables))
    if error["type"] == "value_error":
        return f"{key}: {error['ctx']['error']}"
    cause = _PLAIN.get(error["type"]) or error["msg"].replace("Input should", "should")
    return f"{key} = {error['input']!r:.60}: {cause}"


def _keys_of(tables: list[str | int]) -> Mapping[str, object]:
    model: BaseModel = Plan()
    for table in tables:
        model = getattr(model, str(table))
    return type(model).model_fields
