"""Makes a failing schedule smaller for as long as it fails in the same way."""

from collections.abc import Iterator

from msgspec.structs import replace

from irrevon_bench.bench.hunt.space import Move, PlayedSchedule, Schedule, Space
from irrevon_bench.model.trial import Fate, Pause, SendFault


def shrink(space: Space, schedule: Schedule) -> PlayedSchedule:
    """Shrink a failing schedule until no fault can be dropped, and no simpler workload fails under it."""
    if not (run := space.run_twice(schedule)).violations:
        raise space.unrepeatable()
    kind = run.violations[0].kind
    while True:
        smaller = map(space.run, _smaller(run.schedule))
        better = next((each for each in smaller if each.violations and each.violations[0].kind == kind), None)
        if better is None:
            return run
        run = better


def _smaller(schedule: Schedule) -> Iterator[Schedule]:
    workload, moves = schedule
    for place, move in enumerate(moves):
        before, after = moves[:place], moves[place + 1 :]
        yield Schedule(workload, before + after)
        if isinstance(dropped := move.fault, SendFault):
            # Without the send that failed, each later one comes a place sooner.
            yield Schedule(workload, before + tuple(_sooner(each, dropped.nth) for each in after))
    for simpler in range(workload):
        yield Schedule(simpler, moves)
    for place, move in enumerate(moves):
        for fault in _plainer(move):
            yield Schedule(workload, (*moves[:place], move._replace(fault=fault), *moves[place + 1 :]))


def _sooner(move: Move, dropped: int) -> Move:
    if isinstance(fault := move.fault, SendFault) and fault.nth > dropped:
        return move._replace(fault=replace(fault, nth=fault.nth - 1))
    return move


def _plainer(move: Move) -> Iterator[SendFault | Pause]:
    fault = move.fault
    if isinstance(fault, SendFault) and fault != SendFault(fault.nth, fault.fate):
        yield SendFault(fault.nth, Fate.REPLY_LOST if fault.fate is Fate.ANSWERED else fault.fate)
    elif isinstance(fault, Pause):
        rounder = (fault.for_ms // 2, *(fault.for_ms // unit * unit for unit in (1000, 100, 10)))
        yield from (replace(fault, for_ms=ms) for ms in rounder if 0 < ms < fault.for_ms)
