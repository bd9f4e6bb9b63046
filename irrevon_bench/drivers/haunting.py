"""The faults that reach into a simulated worker, and a record of its steps for a search to aim at."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from irrevon_bench.drivers.context import SimulatedContext, SimulatedStore, Surroundings
from irrevon_bench.drivers.upstream import Upstream
from irrevon_bench.drivers.wire import Request
from irrevon_bench.drivers.worker import Job, Worker
from irrevon_bench.ports import Context, Outcome, StoreError
from irrevon_bench.scenario import ClockSkew, Crash, Pause, StoreOutage, Trial
from irrevon_bench.world import World


class Moment(NamedTuple):
    """One step of one worker."""

    worker: int
    step: int
    asked_ms: int
    wait_ms: int  # until it takes effect, if nothing pauses it
    sends: bool


class Haunting:
    """One trial's inner faults. Pass `new_worker` to `simulate`."""

    def __init__(self, trial: Trial) -> None:
        faults = list(enumerate(trial.faults))
        self.at_step = {(f.worker, f.step): (n, f) for n, f in faults if isinstance(f, Crash | Pause)}
        self.skews = {f.worker: (n, f) for n, f in faults if isinstance(f, ClockSkew)}
        self.outages = [(n, f) for n, f in faults if isinstance(f, StoreOutage)]
        self.moments: list[Moment] = []
        self.new_worker = partial(_HauntedWorker, self)


class _HauntedWorker(Worker):
    def __init__(
        self,
        haunting: Haunting,
        number: int,
        job: Job,
        around: Surroundings,
        upstream: Upstream,
        world: World,
    ) -> None:
        self._haunting, self._step = haunting, 0
        super().__init__(number, job, around, upstream, world)

    def _context(self) -> Context:
        ctx = _SkewedContext(self._around, self)
        ctx.store = _FailingStore(self._around, self.number, self._haunting.outages)
        if skew := self._haunting.skews.get(self.number):
            self._around.log.fired(skew[0], self.number)
            ctx.skew_ms = skew[1].by_ms
        return ctx

    def _answer(self, outcome: Outcome | None) -> None:
        self._take(partial(super()._answer, outcome), 0, sends=False)

    def _grant(self, wish: object) -> None:
        wait_ms = wish if type(wish) is int else 0
        self._take(partial(super()._grant, wish), wait_ms, sends=type(wish) is Request)

    def _take(self, step: Callable[[], None], wait_ms: int, *, sends: bool) -> None:
        clock, place = self._around.clock, (self.number, self._step)
        self._step += 1
        self._haunting.moments.append(Moment(*place, clock.now_ms, wait_ms, sends))
        if place not in self._haunting.at_step:
            step()
            return
        index, fault = self._haunting.at_step[place]
        self._around.log.fired(index, self.number)
        if isinstance(fault, Crash):
            self.kill()
        else:
            clock.after(fault.for_ms, lambda _: step() if self.alive else None, None)


class _SkewedContext(SimulatedContext):
    skew_ms = 0

    def now_ms(self) -> int:
        return super().now_ms() + self.skew_ms


class _FailingStore(SimulatedStore):
    def __init__(self, around: Surroundings, worker: int, outages: list[tuple[int, StoreOutage]]) -> None:
        super().__init__(around, worker)
        self._outages = outages

    def _write(self, key: str, value: str) -> None:
        for index, outage in self._outages:
            if outage.start_ms <= self._around.clock.now_ms < outage.end_ms:
                self._around.log.fired(index, self._worker)
                raise StoreError("the store is read-only")
        super()._write(key, value)
