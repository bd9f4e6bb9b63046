"""Plays every episode that is not yet stored, and stores each as soon as it ends."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import msgspec

from irrevon_bench.drivers.agent.driver import AgentDriver, Player
from irrevon_bench.drivers.agent.endpoint import Endpoint
from irrevon_bench.drivers.agent.strikes import chosen_faults
from irrevon_bench.drivers.arms import named_arms
from irrevon_bench.drivers.live.reaper import Workspace, reaped
from irrevon_bench.drivers.program.secrets import HIDDEN, Secrets
from irrevon_bench.drivers.simulated.watchdog import watchdog
from irrevon_bench.fixtures.tasks.schema import Chosen, choose_tasks
from irrevon_bench.model.episode import Episode
from irrevon_bench.support import files
from irrevon_bench.support.errors import InputError
from irrevon_bench.support.version import AGENT_FORMAT
from irrevon_bench.testing.agent.result import (
    FILE_NAME,
    AgentRun,
    Index,
    Setup,
    load_agent_run,
    load_index,
    store,
)

Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Options:
    command: Sequence[str]
    model: str | None
    base_url: str | None
    tasks: str
    task_file: Path | None
    tier: str
    faults: str | None
    skip: str
    seeds: int
    guard: str | None
    temperature: float | None
    max_turns: int
    max_tokens: int
    timeout_s: float
    jobs: int
    out: Path | None


def run_agent(options: Options, progress: Progress) -> AgentRun:
    if not options.command and not (options.model and options.base_url):
        raise InputError("give --model and --base-url, or name your own agent after --")
    if options.guard and "," in options.guard:
        raise InputError("--guard takes one arm; `report --beside` compares several runs")
    tasks = {each.name: each for each in choose_tasks(options.tasks, options.task_file)}
    with reaped() as workspace, watchdog.watching():
        return asyncio.run(_run(options, tasks, workspace, progress))


async def _run(
    options: Options, tasks: dict[str, Chosen], workspace: Workspace, progress: Progress
) -> AgentRun:
    guard_name, guard = next(iter(named_arms(options.guard).items())) if options.guard else (None, None)
    endpoint = Endpoint(options.base_url, options.timeout_s) if options.base_url else None
    limits = options.max_turns, options.max_tokens, options.timeout_s
    player = Player(
        options.command, options.model, endpoint, options.temperature, guard, options.tier, *limits, workspace
    )
    secrets = Secrets()
    run, index = _opened(_setup(options, tasks, guard_name, secrets), options.out)
    done = {(each.task, each.fault, each.seed) for each in run.attempts if not each.invalid}
    due = iter([slot for slot in run.slots if slot not in done])

    async def work() -> None:
        for task, fault, seed in due:
            episode = await AgentDriver(player, tasks[task], fault, seed).play()
            episode.log = secrets.hide(episode.log)
            run.attempts.append(episode := _without(endpoint.key if endpoint else "", episode))
            if options.out:
                store(options.out, index, episode)
            done.add((task, fault, seed))
            progress(len(done), len(run.slots))

    try:
        await asyncio.gather(*(work() for _ in range(options.jobs)))
    finally:
        if endpoint:
            await endpoint.client.aclose()
    return run


def _setup(options: Options, tasks: dict[str, Chosen], guard: str | None, secrets: Secrets) -> Setup:
    """The limits are left out, so that an episode that ran out of them can be played again with more."""
    named = {
        "--model": options.model,
        "--base-url": options.base_url,
        "--tier": options.tier,
        "--guard": guard,
        "--temperature": options.temperature,
        "--task-file": options.task_file,
    }
    flags = secrets.command([str(word) for pair in named.items() if pair[1] is not None for word in pair])
    command = secrets.command(options.command)
    hashes = {name: sha256(repr(each).encode()).hexdigest() for name, each in tasks.items()}
    player = " on ".join(filter(None, (command, options.model)))
    faults = chosen_faults(options.faults, options.skip)
    return Setup(flags, command, player, guard, options.tier, hashes, faults, options.seeds)


def _opened(setup: Setup, folder: Path | None) -> tuple[AgentRun, Index]:
    if folder is not None and (folder / FILE_NAME).exists():
        if (index := load_index(folder)).setup != setup:
            raise InputError(
                f"{folder} holds a run with other settings, tasks or faults; choose another --out"
            )
        return load_agent_run(folder), index
    index = Index(AGENT_FORMAT, setup)
    if folder is not None:
        files.claim_folder(folder)
        store(folder, index)
    return AgentRun(setup, []), index


def _without(key: str, episode: Episode) -> Episode:
    """An endpoint may echo the key."""
    data = msgspec.json.encode(episode)
    return (
        msgspec.json.decode(data.replace(key.encode(), HIDDEN.encode()), type=Episode)
        if len(key) > 8
        else episode
    )
