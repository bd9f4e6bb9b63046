"""The unit of work against a real service, and what such a campaign checks before its first write."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

from irrevon_bench.bench.campaign.batch import RunResult
from irrevon_bench.bench.campaign.live_batch import Hashes, conditions_of, scored
from irrevon_bench.destinations.real.file import DestinationFile
from irrevon_bench.drivers.guard import MAX_WRITES, Guard, OverLimit
from irrevon_bench.drivers.live.arm_driver import arm_pool
from irrevon_bench.drivers.real.calls import Unreadable, decoded, pick, request_for
from irrevon_bench.drivers.real.driver import RealDriver
from irrevon_bench.drivers.real.link import Link, is_remote
from irrevon_bench.drivers.wires.http.client import NoReply
from irrevon_bench.model.events import History, Unread
from irrevon_bench.prereg.plan.schema import Plan, Run
from irrevon_bench.support.errors import CannotTell, InputError

_WRITES_A_TRIAL = 20  # far more than a built-in arm makes


class Permit(NamedTuple):
    """What the user allows. It is no part of the plan, so that no file can grant it."""

    allow_remote: bool = False
    max_writes: int | None = None


def link_for(plan: Plan, permit: Permit) -> Link:
    assert plan.destination
    file, trials = plan.destination, plan.total_trials()
    usual = MAX_WRITES if is_remote(file) else _WRITES_A_TRIAL * trials
    return Link(file, Guard(permit.max_writes or usual), allow_remote=permit.allow_remote)


def identified(plan: Plan, link: Link) -> Plan:
    """The plan with the version that its service reports. A version that the file states must be that one."""
    file = plan.destination
    if file is None or file.identify is None:
        return plan
    version = _version(file, link)
    if file.version not in ("", version):
        raise InputError(f"the service is version {version}, and the destination says {file.version}")
    return plan.model_copy(update={"destination": file.model_copy(update={"version": version})})


def execute_real(
    link: Link, database: str | None, isolated: Hashes, canonical_plan: str, runs: list[Run]
) -> list[RunResult]:
    try:
        return asyncio.run(_execute(link, database, isolated, Plan.model_validate_json(canonical_plan), runs))
    except OverLimit as limit:
        raise CannotTell(f"{limit}. The same command resumes the campaign") from None


async def _execute(
    link: Link, database: str | None, isolated: Hashes, plan: Plan, runs: list[Run]
) -> list[RunResult]:
    """Play all trials and then read them back, so that they wait out the service's lag together."""
    assert plan.destination
    conditions, played = conditions_of(plan, runs[0], isolated), {run: list[RealDriver]() for run in runs}
    async with arm_pool(database) as pool:
        for run, drivers in played.items():
            for trial in plan.build_trials(run.cell, run.replicate):
                drivers.append(RealDriver(run.arm, trial, conditions, pool, plan.destination, link))
                await drivers[-1].play()
                if drivers[-1].trouble:
                    break
    return [scored(plan, run, await _read_back(drivers)) for run, drivers in played.items()]


async def _read_back(drivers: list[RealDriver]) -> list[History]:
    histories = []
    for driver in drivers:
        histories.append(await driver.read_back())
        if isinstance(histories[-1][-1], Unread):
            break
    return histories


def _version(file: DestinationFile, link: Link) -> str:
    assert file.identify
    try:
        response = asyncio.run(link.fetch(*request_for(file, file.identify, {})))
    except (NoReply, OverLimit) as error:
        raise CannotTell(str(error)) from None
    with suppress(Unreadable):
        if (version := pick(file.identify.version, decoded(response))) is not None:
            return str(version)[:100]
    raise InputError(f"[identify] got a {response.status} with no version at {file.identify.version!r}")
