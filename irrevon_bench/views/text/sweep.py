"""A sweep in words, as a table and as JSON."""

from typing import Any

import msgspec

from irrevon_bench.bench.sweep.result import Point, Sweep
from irrevon_bench.views.evidence import PILOT_JSON, caveat
from irrevon_bench.views.text.layout import paragraph, printable, table

CAVEAT = f"{caveat('pilot')} A sweep is exploratory."


def sweep_json(sweep: Sweep) -> dict[str, Any]:
    return {
        **PILOT_JSON,
        "exploratory": True,
        **msgspec.to_builtins(sweep),
        "break_even": [each._asdict() for each in sweep.break_evens()],
    }


def sweep_text(sweep: Sweep) -> str:
    parts = [
        [CAVEAT, *paragraph(legend(sweep))],
        table(rows(sweep), left=0),
        [line for sentence in (*findings(sweep), *notes(sweep)) for line in paragraph(sentence, "  ")],
    ]
    return printable("\n\n".join("\n".join(part) for part in parts))


def legend(sweep: Sweep) -> str:
    return (
        f"{len(sweep.cells)} cells of {sweep.tier}, {sweep.seeds} seeds. Each pair is {sweep.system} / "
        f"{sweep.comparator}. Rates are in %; requests and seconds are per intent. The lead is "
        f"{sweep.system}'s, in failures of any kind per 100 intents, with its 95% interval. "
        "The verdict is that of the deciding cells."
    )


def rows(sweep: Sweep) -> list[list[str]]:
    columns = {
        "duplicate": ("duplicate", 100),
        "orphan": ("orphan", 100),
        "lost": ("lost", 100),
        "requests": ("requests_per_intent", 1),
        "seconds": ("time_to_settle_mean_ms", 0.001),
    }

    def pair(point: Point, metric: str, scale: float) -> str:
        values = (point.arms[arm][metric] for arm in (sweep.system, sweep.comparator))
        return " " + "/".join(
            "N/A" if v is None else "<0.1" if 0 < scale * v < 0.05 else f"{scale * v:.1f}" for v in values
        )

    return [[*(axis.name for axis in sweep.axes), *columns, "lead", "verdict"]] + [
        [
            *map(number, point.values),
            *(pair(point, *c) for c in columns.values()),
            _lead(point),
            f" {point.verdict}",
        ]
        for point in sweep.points
    ]


def findings(sweep: Sweep) -> list[str]:
    """A sentence for each break-even, and one for each line that has none."""
    margin, found = f"{100 * sweep.margin:g} per 100 intents", []
    for given, points in sweep.lines().items():
        where = "" if given is None else f" at {sweep.axes[1].name} = {number(given)}"
        crossings = [each for each in sweep.break_evens() if each.given == given]
        for at, _, better, above in crossings:
            side = (
                f"{'above' if above else 'below'} about {sweep.axes[0].name} = {number(float(f'{at:.2g}'))}"
            )
            how = "leads" if better else "trails"
            found.append(f"Break-even{where}: {side}, {sweep.system} {how} by over {margin}.")
        leads = [point.lead.difference for point in points if point.lead]
        if len(leads) < len(points):
            found.append(
                f"Cannot tell{where} at {len(points) - len(leads)} points: a lead needs two complete seeds."
            )
        elif not crossings:
            how = (
                "stays within"
                if abs(leads[0]) <= sweep.margin
                else "leads by over"
                if leads[0] > 0
                else "trails by over"
            )
            found.append(f"No break-even{where}: {sweep.system} {how} {margin} throughout.")
    return found


def notes(sweep: Sweep) -> list[str]:
    said = []
    if broken := [point for point in sweep.points if point.warnings]:
        said.append(f"At {len(broken)} of the points a destination breaks its declared settle_ms.")
    if invalid := sum(point.invalid_runs for point in sweep.points):
        said.append(f"INVALID attempts, which no rate includes: {invalid:,}.")
    return said


def number(value: float) -> str:
    return f"{value:,.10g}"


def _lead(point: Point) -> str:
    if (lead := point.lead) is None:
        return "cannot tell"
    return f" {100 * lead.difference:+.1f} [{100 * lead.ci95_low:+.1f}, {100 * lead.ci95_high:+.1f}]"
