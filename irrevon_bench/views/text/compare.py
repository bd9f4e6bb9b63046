"""A comparison of two campaigns or two arms, as JSON and as text."""

from typing import Any

from irrevon_bench.bench.results.compare import Comparison
from irrevon_bench.prereg.analysis.effect_size import contrast_json, dominance, log_relative_risk
from irrevon_bench.views.evidence import dataset_caveat, provenance_json
from irrevon_bench.views.text.layout import paragraph, points, printable, table


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    rules = comparison.a.data.plan.analysis
    tests = [
        {
            "group": line.group,
            "metric": line.metric,
            **contrast_json(line.contrast, rules.tolerance),
            "system": line.arms[0],
            "comparator": line.arms[1],
            "p_adjusted": line.p_adjusted,
            "discovery": line.p_adjusted <= rules.false_discovery_rate,
        }
        for line in comparison.lines
    ]
    sides = {"a": comparison.a, "b": comparison.b}
    described = {key: {"source": side.label, **provenance_json(side.data)} for key, side in sides.items()}
    return {**described, "exploratory": True, "tests": tests, "untested": comparison.untested}


def comparison_text(comparison: Comparison) -> str:
    rules = comparison.a.data.plan.analysis
    found = [line for line in comparison.lines if line.p_adjusted <= rules.false_discovery_rate]
    sides = {"A": comparison.a, "B": comparison.b}
    head = [f"{name}: {side.label}. {dataset_caveat(side.data)}" for name, side in sides.items()]
    head += paragraph(
        f"Exploratory: {len(found)} of {len(comparison.lines)} comparisons differ, under "
        f"Benjamini-Hochberg at {rules.false_discovery_rate:g}; --json has them all. "
        "That no difference was found does not show that there is none."
    )
    if comparison.untested:
        head.append(f"Untested, with under two usable seeds: {len(comparison.untested)}; --json names them.")
    rows = [["cells", "arm", "metric", "B minus A, points [95%]", "ln(B/A) [95%]", "A/tie/B lower"]]
    for line in found:
        ratio = log_relative_risk(line.contrast)
        rows.append(
            [
                line.group,
                " v ".join(dict.fromkeys(line.arms)),
                line.metric,
                points(line.contrast.estimate),
                "N/A" if ratio is None else "  {:+.1f} [{:+.1f}, {:+.1f}]".format(*ratio),
                "/".join(map(str, dominance(line.contrast, rules.tolerance))),
            ]
        )
    return printable("\n".join(head + (["", *table(rows, left=3)] if found else [])))
