"""One arm's rate over some cells, with an interval on the same footing as the verdict's contrasts."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import fsum

from irrevon_bench.prereg.contrast import counting_floor, effective_trials, estimate
from irrevon_bench.prereg.counts import Seed


@dataclass(frozen=True, slots=True)
class Rate:
    value: float  # cells weigh equally within a seed, and seeds equally overall
    ci95: tuple[float, float] | None  # None from a single seed
    numerator: int
    denominator: int
    seeds: int
    excluded_runs: int  # those with a zero denominator


def rate(runs: Iterable[tuple[Seed, int, int]], *, at_most: float | None = None) -> Rate | None:
    """From each run's seed, numerator and denominator. None if no run had anything to measure."""
    runs = list(runs)
    measured = [run for run in runs if run[2]]
    if not measured:
        return None
    by_seed: dict[Seed, list[float]] = {}
    for seed, numerator, denominator in measured:
        by_seed.setdefault(seed, []).append(numerator / denominator)
    means = [fsum(rates) / len(rates) for rates in by_seed.values()]
    value = fsum(means) / len(means)
    interval = None
    if len(means) > 1:
        # A share near its ceiling is as well known as one near zero: what is rare is then the exception.
        rarer = value if at_most is None else min(value, at_most - value)
        floor = counting_floor(rarer, effective_trials([run[2] for run in measured]))
        found = estimate(means, margin=0, floor=floor)
        interval = (
            max(0.0, found.ci95_low),
            found.ci95_high if at_most is None else min(at_most, found.ci95_high),
        )
    totals = sum(run[1] for run in measured), sum(run[2] for run in measured)
    return Rate(value, interval, *totals, seeds=len(means), excluded_runs=len(runs) - len(measured))
