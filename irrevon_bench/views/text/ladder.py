"""The summary's account of all arms: each fault on irreversible effects, and the hard cells."""

from irrevon_bench.bench.results.analysis import Analysis
from irrevon_bench.model.arm_names import in_ladder_order
from irrevon_bench.model.cells import CELLS, FAULTS, TIERS
from irrevon_bench.prereg.analysis.counts import PRIMARY
from irrevon_bench.prereg.analysis.metrics import Figure
from irrevon_bench.prereg.analysis.rates import Rate
from irrevon_bench.views.text.layout import TIER_TITLES, paragraph, rounded, table

_HEADS = dict(
    zip(
        FAULTS,
        ("dies before", "dies after", "reply lost", "storm", "reworded", "expired", "cancelled"),
        strict=True,
    )
)


def by_fault(analysis: Analysis) -> list[str]:
    """A table of each arm's rates by fault. Nothing is pooled, so no figure depends on our mix of cells."""
    figures, rows = analysis.faults, []
    faults = [fault for fault in FAULTS if any(CELLS[cell].fault == fault for cell in figures)]
    for tier in TIERS:
        cells = [figures.get(f"{tier}/irreversible/{fault}", {}) for fault in faults]
        if arms := sorted({arm for found in cells for arm in found}, key=in_ladder_order):
            rows.append([TIER_TITLES[tier], *(f" {_HEADS[fault]}" for fault in faults)])
            alike: dict[tuple[str, ...], list[str]] = {}
            for arm in arms:
                alike.setdefault(tuple(_failures(found.get(arm)) for found in cells), []).append(arm)
            rows += [[f"  {', '.join(names)}", *row] for row, names in alike.items()]
    if not rows:
        return []
    key = (
        "Irreversible effects, in % given each fault: d duplicated, o orphaned, l lost. A dot means that "
        "none was seen. `metrics --per-cell` has the intervals, and the other cells."
    )
    every = [found[name] for arms in figures.values() for found in arms.values() for name in PRIMARY]
    excluded = sum(rate.excluded_runs for rate in every if isinstance(rate, Rate))
    left_out = (
        [f"Left out of a rate because its denominator was zero: {excluded:,} runs."] if excluded else []
    )
    return [*paragraph(key), *table(rows), *left_out]


def headroom(analysis: Analysis) -> list[str]:
    if not (ranking := analysis.headroom.ranking()):
        return []
    ranked = ", ".join(f"{arm} {round(100 * distance)}" for arm, distance in ranking.items())
    return paragraph(
        f"S-HARD, which decides nothing. Harm in 100 trials above the least possible: {ranked}.", "  "
    )


def _failures(metrics: dict[str, Figure] | None) -> str:
    if metrics is None:
        return "-"
    # A rate lacks a denominator only where there was no effect to orphan, or no intent to lose.
    seen = {name: rate for name in PRIMARY if isinstance(rate := metrics[name], Rate) and rate.numerator}
    return " ".join(f"{rounded(rate, digits=0)}{name[0]}" for name, rate in seen.items()) or "."
