"""What a whole trial costs, beside two yardsticks that are measured in the same run.

A trial costs the CPU time of a real campaign in this process, divided by its trials: fixtures, simulation,
both scorers, hashing and storing. The yardsticks are taken before and after each campaign, so that a machine
whose speed drifts moves both sides of the ratio.

    python benchmarks/throughput.py [--seeds N] [--no-arms]
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from irrevon_bench.arm_names import LADDER
from irrevon_bench.campaign.runner import run_campaign
from irrevon_bench.drivers.scheduler import Scheduler
from irrevon_bench.prereg.plan import Plan
from irrevon_bench.report.text import table


def cpu_s(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def request_s(count: int = 1500) -> float:
    """One POST through `httpx.MockTransport`, on a client that is used again."""
    transport = httpx.MockTransport(lambda _: httpx.Response(201, json={"id": "e1"}))
    with httpx.Client(transport=transport, trust_env=False) as client:

        def post() -> None:
            for _ in range(count):
                client.post("http://destination.test/effects", json={"order": 1, "amount_cents": 1000})

        return cpu_s(post) / count


def step_s(count: int = 200_000) -> float:
    """One action, scheduled and run."""
    scheduler = Scheduler()

    def step(left: int) -> None:
        if left:
            scheduler.after(1, step, left - 1)

    step(count)
    return cpu_s(scheduler.run_until_idle) / count


def measure(name: str, plans: list[Plan]) -> list[str]:
    spent_s, stored, requests_s, steps_s = 0.0, 0, [request_s()], [step_s()]
    for plan in plans:
        with TemporaryDirectory() as folder:
            spent_s += cpu_s(lambda plan=plan, folder=folder: run_campaign(plan, Path(folder)))
            stored += sum(path.stat().st_size for path in Path(folder).iterdir())
        requests_s.append(request_s())
        steps_s.append(step_s())
    trials = sum(plan.total_trials() for plan in plans)
    trial, request, step = spent_s / trials, sum(requests_s) / len(requests_s), sum(steps_s) / len(steps_s)
    figures = f"{1 / trial:,.0f} {1e6 * trial:.0f} {1e6 * request:.0f} {1e6 * step:.2f}"
    return [name, *f"{figures} {trial / request:.2f} {trial / step:.0f} {stored / trials:.0f}".split()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=3, help="of the default campaign, measured one by one")
    parser.add_argument("--no-arms", action="store_true", help="leave out the row for each arm alone")
    flags = parser.parse_args()
    plans = [Plan(seeds=1, master_seed=f"benchmark/{seed}") for seed in range(flags.seeds)]
    measure("warm-up", [Plan(seeds=1, trials=1, confirmatory_trials=1)])
    rows = [["arm", "trials/CPU-s", "µs/trial", "µs/request", "µs/step", "requests", "steps", "bytes/trial"]]
    for arm in () if flags.no_arms else LADDER:
        rows.append(measure(arm, [plan.model_copy(update={"arms": (arm,)}) for plan in plans]))
    rows.append(measure("default campaign", plans))
    print("\n".join(table(rows)))
    print("An arm alone pays for its own fixtures. In the default campaign, all twelve share them.")


if __name__ == "__main__":
    main()
