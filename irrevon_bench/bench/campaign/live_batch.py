"""The live driver's unit of work, and what a live campaign needs of its machine."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from irrevon_bench.bench.campaign.batch import RunResult
from irrevon_bench.bench.campaign.blocks import BlockWriter
from irrevon_bench.destinations.http.plain import Plain
from irrevon_bench.drivers.live import sql_store
from irrevon_bench.drivers.live.arm_driver import TIMEOUT_S, ArmDriver, arm_pool
from irrevon_bench.drivers.live.driver import Conditions
from irrevon_bench.model.events import History
from irrevon_bench.oracle.judge import Judge
from irrevon_bench.prereg.plan.schema import Plan, Run
from irrevon_bench.support.lock import holding

Hashes = dict[str, str] | None  # of the outside arms' code, if they are isolated
# Not under TMPDIR, which differs from user to user.
MACHINE_LOCK = Path("/tmp/irrevon-bench-live.lock")


@contextmanager
def machine(database: str | None) -> Iterator[dict[str, str]]:
    """Keep other live campaigns off this machine, since load changes results. Yields what to record."""
    with holding(MACHINE_LOCK, "another live campaign is running on this machine; wait for it"):
        with TemporaryDirectory() as folder:
            name = sql_store.prepare(database or f"sqlite:///{folder}/probe.sqlite")
        yield {"database": name}


def execute_live(
    database: str | None, isolated: Hashes, canonical_plan: str, runs: list[Run]
) -> list[RunResult]:
    return asyncio.run(_execute(database, isolated, Plan.model_validate_json(canonical_plan), runs))


def conditions_of(plan: Plan, run: Run, isolated: Hashes) -> Conditions:
    return Conditions(
        plan.world, plan.profile(run.cell), plan.declaration(run.cell), Plain, TIMEOUT_S, isolated
    )


def scored(plan: Plan, run: Run, histories: list[History]) -> RunResult:
    judge, block = Judge(), BlockWriter(run, plan.seed_of(run))
    judge.add(*histories)
    block.add(*histories)
    return RunResult(run, plan.seed_of(run), *block.seal(), judge.tally, judge.invalid)


async def _execute(database: str | None, isolated: Hashes, plan: Plan, runs: list[Run]) -> list[RunResult]:
    conditions, results = conditions_of(plan, runs[0], isolated), []
    async with arm_pool(database) as pool:
        for run in runs:
            trials = plan.build_trials(run.cell, run.replicate)
            histories = [await ArmDriver(run.arm, trial, conditions, pool).play() for trial in trials]
            results.append(scored(plan, run, histories))
    return results
