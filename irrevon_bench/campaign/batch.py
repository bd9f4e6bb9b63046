"""The unit of work: one cell and seed, for several arms. The trials are built once and met by all."""

from functools import lru_cache
from typing import NamedTuple

from irrevon_bench.arms import load_arm
from irrevon_bench.campaign.blocks import BlockWriter
from irrevon_bench.cells import CELLS
from irrevon_bench.drivers.simulated import simulate
from irrevon_bench.drivers.watchdog import watchdog
from irrevon_bench.oracle.judge import Invalid, Judge
from irrevon_bench.oracle.tally import Tally
from irrevon_bench.prereg.plan import Plan, Run


class Result(NamedTuple):
    run: Run
    seed: str  # the one that was really used
    events: str
    block: bytes
    tally: Tally
    invalid: Invalid | None


def abilities(plan: Plan) -> dict[str, list[str]]:
    """What each arm says it can do. It is stored, so that reading a campaign needs none of its arms."""
    return {
        name: [ability for ability in ("detects", "compensates") if getattr(load_arm(name), ability)]
        for name in plan.arms
    }


def execute(canonical_plan: str, runs: list[Run]) -> list[Result]:
    """Simulate, score and pack runs that differ only in their arm. It touches no file."""
    plan = _parsed(canonical_plan)
    cell, seed = CELLS[runs[0].cell], plan.seed_of(runs[0])
    profile = plan.destinations.of(cell.tier)
    declaration = plan.declaration(cell.name)
    lanes = [(load_arm(run.arm), Judge(), BlockWriter(run, seed)) for run in runs]
    with watchdog.watching():
        for trial in plan.build_trials(cell.name, runs[0].replicate):
            for arm, judge, block in lanes:
                history = simulate(arm, trial, plan.world, profile, declaration)
                judge.add(history)
                block.add(history)
    return [
        Result(run, seed, *block.seal(), judge.tally, judge.invalid)
        for run, (_, judge, block) in zip(runs, lanes, strict=True)
    ]


@lru_cache(maxsize=4)
def _parsed(canonical_plan: str) -> Plan:
    return Plan.model_validate_json(canonical_plan)
