"""Compares two campaigns, or two arms, but only where the same question was put to both."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from irrevon_bench.bench.results.dataset import Dataset, load
from irrevon_bench.bench.results.figures import by_stratum
from irrevon_bench.model.cells import CELLS
from irrevon_bench.prereg.analysis.contrast import Contrast, contrast, usable_seeds
from irrevon_bench.prereg.analysis.counts import PRIMARY, Slot
from irrevon_bench.prereg.analysis.explore import benjamini_hochberg, two_sided
from irrevon_bench.prereg.plan.schema import describe
from irrevon_bench.support.errors import CannotTell, InputError

# These choose which runs are drawn and how they are judged, and leave alone what a run is.
_FREE_SETTINGS = ("arms", "seeds", "master_seed", "analysis", "format", "study")


class Side(NamedTuple):
    label: str
    data: Dataset
    arm: str | None


class Difference(NamedTuple):
    group: str
    arms: tuple[str, str]
    metric: str
    contrast: Contrast
    p_adjusted: float


@dataclass(frozen=True)
class Comparison:
    a: Side
    b: Side
    lines: list[Difference]
    untested: list[str]


def compare(first: str, second: str, within: Path | None = None) -> Comparison:
    """Compare two sides. Each is a campaign, `SOURCE:ARM`, or with `within` a bare arm."""
    loaded: dict[Path, Dataset] = {}
    a, b = (_side(spec if within is None else f"{within}:{spec}", loaded) for spec in (first, second))
    if a.data is not b.data:
        _require_comparable(a, b)
    tests, untested = [], []
    for arms in _pairs(a, b):
        slots = {
            Slot(name, slot.cell, slot.seed): counts
            for name, side, arm in zip("AB", (a, b), arms, strict=True)
            for slot, counts in side.data.slots.items()
            if slot.arm == arm
        }
        for group, cells in _groups({slot.cell for slot in slots}).items():
            for name, metric in PRIMARY.items():
                if len(seeds := usable_seeds(slots, "AB", cells, metric)) < 2:
                    untested.append(f"{group}, {' v '.join(dict.fromkeys(arms))}, {name}")
                    continue
                result = contrast(slots, "A", "B", cells, seeds, metric, a.data.plan.analysis.margin)
                tests.append((group, arms, name, result))
    if not tests:
        raise CannotTell("the two sides share no cell with two usable seeds, so nothing can be compared")
    adjusted = benjamini_hochberg([two_sided(test[-1]) for test in tests])
    return Comparison(a, b, [Difference(*test, p) for test, p in zip(tests, adjusted, strict=True)], untested)


def _side(spec: str, loaded: dict[Path, Dataset]) -> Side:
    source, arm = spec, None
    while not Path(source).exists() and ":" in source:
        source = source.rpartition(":")[0]
        arm = spec[len(source) + 1 :]
    if not Path(source).exists():
        raise InputError(
            f"{source} does not exist; give a campaign's folder, FOLDER:ARM, or arms with --in FOLDER"
        )
    if (key := Path(source).resolve()) not in loaded:
        loaded[key] = load(Path(source))
    return Side(spec, loaded[key], None if arm is None else loaded[key].arm(arm))


def _require_comparable(a: Side, b: Side) -> None:
    ours, theirs = a.data.opened, b.data.opened
    if ours is None or theirs is None:
        raise CannotTell(
            "a table of counts does not name its workload, world or oracle; compare arms within one file"
        )
    differences = {"engine": (ours.engine, theirs.engine), "oracle": (ours.oracle, theirs.oracle)}
    differences = {key: pair for key, pair in differences.items() if pair[0] != pair[1]}
    for key, pair in a.data.plan.differences(b.data.plan).items():
        if key.partition(".")[0] not in _FREE_SETTINGS:
            differences[key] = pair
    if differences:
        kinds = dict.fromkeys(map(_kind, differences))
        raise InputError(f"cannot compare: they differ in {' and '.join(kinds)} ({describe(differences)})")


def _kind(key: str) -> str:
    if key == "oracle":
        return key
    return "world" if key.startswith(("world.", "destination", "engine", "driver")) else "workload"


def _pairs(a: Side, b: Side) -> list[tuple[str, str]]:
    if a.arm and b.arm:
        return [(a.arm, b.arm)]
    shared = [arm for arm in a.data.arms() if arm in b.data.arms() and (a.arm or b.arm) in (None, arm)]
    if not shared:
        raise InputError("the two sides have no arm in common; name one on each side, as FOLDER:ARM")
    return [(arm, arm) for arm in shared]


def _groups(cells: set[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name in [name for name in CELLS if name in cells] + sorted(cells - CELLS.keys()):
        groups.setdefault(by_stratum(CELLS[name]) if name in CELLS else name, []).append(name)
    return groups
