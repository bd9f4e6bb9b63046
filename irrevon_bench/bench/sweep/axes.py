"""What a sweep varies, and the plan at each of its points."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import isfinite, prod
from typing import Any

import msgspec
from pydantic import ValidationError

from irrevon_bench.model.cells import CELLS, CONFIRMATORY_FAULTS, REFERENCE, TIERS
from irrevon_bench.prereg.plan.schema import Plan, flatten
from irrevon_bench.support.errors import InputError, unknown
from irrevon_bench.support.toml_file import explain

MAX_POINTS = 400
_SHARES = "0,0.005,0.01,0.02,0.05,0.1"
# Short names: the plan's key, and the values that are tried if none are given.
_SHORT = {
    **{name: (f"world.mix.{name}", _SHARES) for name in REFERENCE},
    "lag": ("destinations.c2.lag_ms", "0,2000,5000,7000,10000,20000"),
    "settle": ("destinations.c2.settle_ms", "0,500,1000,2000,5000,10000"),
    "key-window": ("destinations.c1.key_window_ms", "100,1000,3000,10000,30000"),
    "attempts": ("world.attempts", "1,2,3,5"),
    "deliveries": ("world.deliveries", "1,2,3,5"),
}


class Axis(msgspec.Struct, frozen=True):
    name: str  # as it is shown
    key: str  # in the plan
    values: list[int | float]  # rising. For a range, its upper end.


def parse_axes(typed: Sequence[str], plan: Plan) -> list[Axis]:
    if not 1 <= len(typed) <= 2:
        raise InputError("give --vary once or twice, as in: --vary replan=0,0.01,0.05")
    axes = [_axis(each, plan) for each in typed]
    if len({axis.key for axis in axes}) < len(axes):
        raise InputError(f"--vary names {axes[0].key} twice")
    if (points := prod(len(axis.values) for axis in axes)) > MAX_POINTS:
        raise InputError(f"that is {points:,} points, and the limit is {MAX_POINTS}")
    return axes


def tier_of(axes: Sequence[Axis]) -> str:
    """The tier whose rates are shown: the one that a setting is about, or else that of the verdict."""
    for axis in axes:
        table, name, *rest = axis.key.split(".")
        if table == "destinations":
            return name
        if name == "mix" and "c2" not in REFERENCE[rest[0]].tiers:
            return REFERENCE[rest[0]].tiers[0]
    return "c2"


def narrowed(plan: Plan, tier: str, *, keep_arms: bool, keep_cells: bool) -> Plan:
    """The plan cut down to the arms and cells that the sweep shows, unless its user chose them."""
    rules, table = plan.analysis, plan.model_dump(mode="json")
    if not keep_arms:
        table["arms"] = [*rules.arms, rules.exploratory_comparator]
    if not keep_cells:
        table["cells"] = [*rules.cells, *(f"{tier}/irreversible/{fault}" for fault in CONFIRMATORY_FAULTS)]
    plan = Plan.model_validate(table)
    if absent := [arm for arm in rules.arms[:2] if arm not in plan.arms]:
        raise InputError(
            f"a sweep holds {rules.system} against {rules.primary_comparator}, so it needs {absent[0]}"
        )
    if not shown_cells(plan, tier):
        raise InputError(f"no cell of the plan is a main cell of {tier}, so the sweep would show nothing")
    return plan


def shown_cells(plan: Plan, tier: str) -> list[str]:
    return [name for name in plan.cells if CELLS[name].tier == tier and CELLS[name].is_main]


def plans(base: Plan, axes: Sequence[Axis]) -> Iterator[tuple[list[int | float], Plan]]:
    """Each point's values and plan, first axis fastest. Points share seeds, so only the setting differs."""
    for backwards in product(*(axis.values for axis in reversed(axes))):
        values, table = list(reversed(backwards)), base.model_dump(mode="json")
        for axis, value in zip(axes, values, strict=True):
            *path, last = axis.key.split(".")
            inner: Any = table
            for name in path:
                inner = inner[name]
            inner[last] = [min(inner[last][0], value), value] if isinstance(inner[last], list) else value
        try:
            yield values, Plan.model_validate(table)
        except ValidationError as invalid:
            raise InputError(f"--vary: {explain(invalid.errors()[0], Plan)}") from None


def _axis(typed: str, plan: Plan) -> Axis:
    name, _, listed = typed.strip().lower().partition("=")
    short = name.strip().removesuffix("_ms").replace("_", "-")
    key, usual = _SHORT.get(short, (name.strip(), ""))
    settings = dict(flatten(plan.model_dump(mode="json", include={"world", "destinations"})))
    if key not in settings or isinstance(settings[key], bool):
        choices = [
            *_SHORT,
            f"or a plan's number by its dotted key, such as destinations.{TIERS[0]}.settle_ms",
        ]
        raise InputError(unknown("setting", name, choices))
    values = sorted(set(map(_number, (listed or usual).replace(",", " ").split())))
    if len(values) < 2:
        example = f"as in {name}={usual}" if usual else "joined by commas"
        raise InputError(f"give {name} two values or more, {example}")
    return Axis(short if short in _SHORT else key, key, values)


def _number(typed: str) -> int | float:
    if typed.startswith("0") and typed[1:].isdigit():
        raise InputError(
            f"--vary: commas separate the values, so {typed!r} stands alone; write 1,000 as 1000"
        )
    try:
        number = float(typed.removesuffix("%")) / (100 if typed.endswith("%") else 1)
    except ValueError:
        number = float("nan")
    if not isfinite(number):
        raise InputError(f"--vary: {typed!r} is no number; times are in ms, and a share is 0.05 or 5%")
    return int(number) if number.is_integer() else number
