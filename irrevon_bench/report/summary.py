"""The one-screen summary that `run` and `analyze` print."""

from irrevon_bench.prereg.counts import PRIMARY
from irrevon_bench.prereg.verdict import Decision
from irrevon_bench.report.analysis import Analysis, in_ladder_order
from irrevon_bench.report.evidence import statement
from irrevon_bench.report.text import paragraph, percent, points, table

_TIERS = {"c1": "C1 keys", "c2": "C2 lookup", "c3": "C3 opaque"}
_SHOWN_EXCLUSIONS = 3


def summary(analysis: Analysis) -> str:
    parts = [_provenance(analysis), _ladder(analysis), _verdict(analysis.decision)]
    return "\n\n".join("\n".join(part) for part in parts if part)


def _provenance(analysis: Analysis) -> list[str]:
    data = analysis.data
    valid = sum(row.valid for row in data.rows)
    runs = f"Runs: {len(data.rows):,} attempted, {valid:,} valid, {len(data.rows) - valid:,} INVALID"
    if reasons := analysis.invalid_reasons():
        runs += f" ({', '.join(f'{count:,} {reason}' for reason, count in reasons.items())})"
    evidence = statement(data.evidence)
    if data.digest is None:
        return [f"{evidence} The counts were made elsewhere.", runs]
    if empty := data.plan.total_runs() - valid:
        runs += f"; {empty:,} planned runs have no valid result"
    return [
        f"{evidence} Destinations are simulated.",
        f"{runs}; {data.trials:,} trials",
        f"Digest: {data.digest}",
    ]


def _ladder(analysis: Analysis) -> list[str]:
    tiers = analysis.tiers
    if not tiers:
        return []
    titles, heads = [""], ["arm"]
    for tier in tiers:
        titles += ["|", _TIERS[tier].ljust(len("duplicate")), "", ""]
        heads += ["|", *PRIMARY]
    rows = [titles, heads]
    for arm in sorted({arm for arms in tiers.values() for arm in arms}, key=in_ladder_order):
        rows.append([arm])
        for arms in tiers.values():
            rows[-1] += ["|", *(percent(arms[arm][name]) if arm in arms else "not run" for name in PRIMARY)]
    lines = ["Rates in % given a fault, ± 95% interval across seeds; cells weigh equally", *table(rows)]
    rates = [
        rate for arms in tiers.values() for metrics in arms.values() for rate in metrics.values() if rate
    ]
    if any(rate.ci95 is None for rate in rates):
        lines.append("±?: one seed gives no interval.")
    if excluded := sum(rate.excluded_runs for rate in rates):
        lines.append(f"Left out of a rate for want of a denominator: {excluded:,} runs.")
    return lines


def _verdict(decision: Decision) -> list[str]:
    rules = decision.rules
    lines = paragraph(f"Verdict: {decision.verdict}. {decision.meaning}")
    compared = {name: result.comparison for name, result in decision.metrics.items() if result.comparison}
    if compared:
        system = rules.system
        lines.append(
            f"  S-CONF, comparator minus {system} in points [95% interval]; above 0 favours {system}"
        )
        rows = [
            ["", *compared],
            [rules.primary_comparator, *("  " + points(each.primary.estimate) for each in compared.values())],
            [
                rules.secondary_comparator,
                *("  " + points(each.secondary.estimate) for each in compared.values()),
            ],
        ]
        lines += [f"  {line}" for line in table(rows)]
    if decision.non_uniform:
        lines.append(
            f"  Not uniform: in some cell {rules.system} is clearly worse than {rules.primary_comparator}."
        )
    for seed, metric, reason in decision.exclusions[:_SHOWN_EXCLUSIONS]:
        scope = "every metric" if metric == "all" else metric
        lines.append(f"  Excluded seed {seed} from {scope}: {reason[:70]}{'...' if reason[70:] else ''}")
    if more := decision.exclusions[_SHOWN_EXCLUSIONS:]:
        lines.append(f"  And {len(more):,} more exclusions; --json lists them all.")
    return lines
