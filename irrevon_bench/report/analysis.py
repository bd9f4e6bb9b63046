"""Everything that `run` and `analyze` say about a dataset, as data."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

from irrevon_bench.cells import CELLS, TIERS
from irrevon_bench.prereg.counts import PRIMARY, Row
from irrevon_bench.prereg.plan import LADDER
from irrevon_bench.prereg.rates import Rate, rate
from irrevon_bench.prereg.verdict import Decision, decide
from irrevon_bench.report.dataset import Dataset

# By tier, then arm, then primary metric.
TierRates = dict[str, dict[str, dict[str, Rate | None]]]


@dataclass(frozen=True, slots=True)
class Analysis:
    data: Dataset
    decision: Decision
    tiers: TierRates

    def invalid_reasons(self) -> dict[str, int]:
        return dict(Counter(result.invalid.reason.value for result in self.data.invalid if result.invalid))

    def to_json(self) -> dict[str, Any]:
        data = self.data
        valid = sum(row.valid for row in data.rows)
        from_campaign = data.digest is not None
        return {
            "evidence": data.evidence,
            "destinations": "simulated" if from_campaign else "not known: the counts were made elsewhere",
            "digest": data.digest,
            "trials": data.trials if from_campaign else None,
            "runs": {"attempted": len(data.rows), "valid": valid, "invalid": len(data.rows) - valid},
            "invalid_reasons": self.invalid_reasons(),
            **self.decision.to_json(),
            "tiers": {
                tier: {
                    arm: {name: asdict(r) if r else "N/A" for name, r in rates.items()}
                    for arm, rates in arms.items()
                }
                for tier, arms in self.tiers.items()
            },
        }


def analyze(data: Dataset) -> Analysis:
    return Analysis(data, decide(data.rows, data.plan.analysis), _tier_rates(data.rows))


def in_ladder_order(arm: str) -> tuple[int, str]:
    return LADDER.index(arm) if arm in LADDER else len(LADDER), arm


def _tier_rates(rows: list[Row]) -> TierRates:
    groups: dict[str, dict[str, list[Row]]] = {tier: {} for tier in TIERS}
    for row in rows:
        if row.valid and row.cell in CELLS:
            groups[CELLS[row.cell].tier].setdefault(row.arm, []).append(row)
    return {
        tier: {arm: _primary_rates(arms[arm]) for arm in sorted(arms, key=in_ladder_order)}
        for tier, arms in groups.items()
        if arms
    }


def _primary_rates(rows: list[Row]) -> dict[str, Rate | None]:
    return {
        name: rate(
            ((row.seed, metric.numerator(row), metric.denominator(row)) for row in rows),
            at_most=None if name == "duplicate" else 1,
        )
        for name, metric in PRIMARY.items()
    }
