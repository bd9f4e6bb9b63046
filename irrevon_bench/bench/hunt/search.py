"""The order of a hunt. It depends on the seed alone, never on the number of processes.

1. Every schedule with one fault, on every workload.
2. In turns, as far as the budget goes: every ordering of two workers with two pauses; every schedule with two
   faults; and random schedules with more.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, count, islice, zip_longest
from typing import NamedTuple

from irrevon_bench.bench.campaign.pool import Pool
from irrevon_bench.bench.hunt.shrink import shrink
from irrevon_bench.bench.hunt.space import KINDS, MOVES, PlayedSchedule, Schedule, Space
from irrevon_bench.bench.replay import counts_of
from irrevon_bench.drivers.simulated.watchdog import watchdog
from irrevon_bench.fixtures.scenarios.model import Scenario
from irrevon_bench.support.draws import Draws

MAX_FAULTS = 6
STAGES = {
    "one": "one fault",
    "orderings": "two workers, two pauses",
    "two": "two faults",
    "random": f"3 to {MAX_FAULTS} faults, at random",
}
_TASK_SIZE = 120


class _Task(NamedTuple):
    stage: str
    parents: tuple[Schedule, ...] = ()
    seed: str = ""
    last: bool = False  # of its stage


class _Tried(NamedTuple):
    excluded: bool
    failing: Schedule | None


@dataclass(slots=True)
class Coverage:
    schedules: Counter[str] = field(default_factory=Counter)  # by stage
    complete: set[str] = field(default_factory=set)  # the stages that were run to their end
    workloads: int = 0  # how many were reached
    excluded: int = 0  # of the schedules, those that defeat every client
    failing: Schedule | None = None


@dataclass(frozen=True)
class Hunt:
    space: Space
    coverage: Coverage

    @cached_property
    def find(self) -> PlayedSchedule | None:
        """The failing schedule at its smallest, if the search met one."""
        with watchdog.watching():
            return None if self.coverage.failing is None else shrink(self.space, self.coverage.failing)

    def scenario(self, find: PlayedSchedule) -> Scenario:
        """A find as a scenario, which expects the hunted arm to fail in the same way again."""
        expected = {name: count for name, count in counts_of(find.history).items() if count}
        return replace(self.space.scenario(find.schedule), expected_of={self.space.arm: expected})

    @property
    def workloads_reached(self) -> list[str]:
        return [trial.variant for trial in self.space.workloads[: self.coverage.workloads]]

    @property
    def left_out(self) -> list[str]:
        return [kind for kind in KINDS if kind in self.space.without]


def search(space: Space, budget: int, seed: int, pool: Pool, progress: Callable[[int], None]) -> Coverage:
    """Try schedules until the budget is spent or one causes a violation."""
    coverage, singles = Coverage(), []

    def goes_on(stage: str, tried: _Tried) -> bool:
        if coverage.schedules.total() >= budget:
            return False
        coverage.schedules[stage] += 1
        coverage.excluded += tried.excluded
        coverage.failing = tried.failing
        return tried.failing is None

    # In this process, since most faulty arms fail here, sooner than a pool could start.
    with watchdog.watching():
        for workload in range(len(space.workloads)):
            root = space.run_twice(Schedule(workload))
            coverage.workloads += coverage.schedules.total() < budget
            for run in chain([root], space.children(root)):
                if not goes_on("one", _tried(run)):
                    return coverage
                if run.schedule.moves:
                    singles.append(run.schedule)
    coverage.complete.add("one")
    portable = replace(space)  # without what it has cached
    empty_tasks = 0  # tasks in a row without a schedule. With few kinds of fault, there may be none left.
    for task, results in pool.map(partial(_perform, portable), _tasks(space, singles, seed)):
        empty_tasks = 0 if results or task.parents else empty_tasks + 1
        if empty_tasks > 3 or not all(goes_on(task.stage, tried) for tried in results):
            break
        coverage.complete |= {task.stage} if task.last else set()
        progress(coverage.schedules.total())
    return coverage


def _tasks(space: Space, singles: list[Schedule], seed: int) -> Iterator[_Task]:
    def systematic(stage: str, parents: list[Schedule]) -> Iterator[_Task]:
        for start in range(0, len(parents), 2):
            yield _Task(stage, tuple(parents[start : start + 2]), last=start + 2 >= len(parents))

    draws = Draws(str(seed), "order")
    pairs = systematic("two", sorted(singles, key=lambda _: draws.below(2**32)))
    orderings = systematic("orderings", [each for each in singles if _is_ordering(space, each)])
    walks = (_Task("random", seed=f"{seed}/{number}") for number in count())
    if not singles:
        return iter(())
    return filter(None, chain.from_iterable(zip_longest(orderings, pairs, walks)))


def _is_ordering(space: Space, schedule: Schedule) -> bool:
    return space.workloads[schedule.workload].variant == "two workers" and schedule.moves[0].kind == "pause"


def _perform(space: Space, task: _Task) -> tuple[_Task, list[_Tried]]:
    results = []
    with watchdog.watching():
        for run in _runs(space, task):
            results.append(_tried(run))
            if run.violations:
                break
    return task, results


def _runs(space: Space, task: _Task) -> Iterator[PlayedSchedule]:
    for parent in task.parents:
        kinds: tuple[str, ...] = MOVES
        if _is_ordering(space, parent):
            kinds = tuple(kind for kind in MOVES if (kind == "pause") == (task.stage == "orderings"))
        yield from space.children(space.run(parent), kinds)
    if task.stage == "random":
        draws = Draws(task.seed, "walk")
        yield from islice((run for _ in range(_TASK_SIZE) for run in _walk(space, draws)), _TASK_SIZE)


def _walk(space: Space, draws: Draws) -> Iterator[PlayedSchedule]:
    """Adds faults one by one. Schedules with fewer than three belong to the other stages."""
    run = space.run(Schedule(draws.below(len(space.workloads))))
    while len(run.schedule.moves) < MAX_FAULTS and (moves := space.moves(run)):
        kind = draws.choice([*sorted({move.kind for move in moves}), moves[0].kind])
        # An early fault leaves more of the run for the next one to strike.
        alike = [move for move in moves if move.kind == kind]
        run = space.run(
            run.schedule.then(min(draws.choice(alike), draws.choice(alike), key=lambda m: m.at_ms))
        )
        if not run.violations and (shorter := space.shorter_pauses(run)) and draws.below(4):
            run = space.run(draws.choice(shorter))
        if run.violations or len(run.schedule.moves) > 2:
            yield run


def _tried(run: PlayedSchedule) -> _Tried:
    return _Tried(run.excluded, run.schedule if run.violations else None)
