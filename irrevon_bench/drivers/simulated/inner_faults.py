"""The faults that reach into a simulated worker, and a record of its steps for a search to aim at."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple

from msgspec import field
from msgspec.structs import astuple

from irrevon_bench.drivers.network import Send
from irrevon_bench.drivers.script import script_of
from irrevon_bench.drivers.simulated.context import SimulatedContext, SimulatedStore
from irrevon_bench.drivers.simulated.simulation import Simulation, Terms
from irrevon_bench.drivers.simulated.worker import Worker
from irrevon_bench.fixtures.scenarios.model import Scenario
from irrevon_bench.model.events import History, Sent
from irrevon_bench.model.trial import ClockSkew, Crash, Pause, StoreOutage, Trial
from irrevon_bench.ports import Arm, StoreError


class WorkerStep(NamedTuple):
    """One step of one worker."""

    worker: int
    step: int
    asked_ms: int
    wait_ms: int  # until it takes effect, if nothing pauses it
    sends: bool


class InnerFaultSimulation(Simulation):
    """A simulation that can crash, pause and skew its workers. It plays one trial once."""

    def __init__(self, trial: Trial) -> None:
        faults = list(enumerate(trial.faults))
        self._at_step = {(f.worker, f.step): (n, f) for n, f in faults if isinstance(f, Crash | Pause)}
        self._skews = {f.worker: (n, f) for n, f in faults if isinstance(f, ClockSkew)}
        self._outages = [(n, f) for n, f in faults if isinstance(f, StoreOutage)]
        self.steps: list[WorkerStep] = []

    def _new_worker(self, number: int, is_hook: bool) -> tuple[Worker, SimulatedContext]:
        plain, _ = super()._new_worker(number, is_hook)
        shared, worker = self._shared, _InterruptibleWorker(*astuple(plain))
        worker.faults, worker.steps = self._at_step, self.steps
        store = _FailingStore(shared, number, self._outages)
        ctx = _SkewedContext(shared.declaration, shared.budget, store, shared, worker)
        if number in self._skews:
            index, skew = self._skews[number]
            shared.log.fired(index, number)
            ctx._skew_ms = skew.by_ms
        return worker, ctx


class _InterruptibleWorker(Worker):
    faults: dict[tuple[int, int], tuple[int, Crash | Pause]] = field(default_factory=dict)
    steps: list[WorkerStep] = field(default_factory=list)
    _step: int = 0
    _skips_idle_waits: ClassVar[bool] = False

    def _answer(self, returned: Any) -> None:
        self._take(partial(Worker._answer, self, returned), 0, sends=False)

    def _perform(self, asked: object) -> None:
        wait_ms = asked if type(asked) is int else 0
        self._take(partial(Worker._perform, self, asked), wait_ms, sends=type(asked) is Send)

    def _take(self, step: Callable[[], None], wait_ms: int, *, sends: bool) -> None:
        clock, place = self._shared.clock, (self.number, self._step)
        self._step += 1
        self.steps.append(WorkerStep(*place, clock.now_ms, wait_ms, sends))
        if place not in self.faults:
            step()
            return
        index, fault = self.faults[place]
        self._shared.log.fired(index, self.number)
        if isinstance(fault, Crash):
            self.kill()
        else:
            clock.after(fault.for_ms, lambda _: step() if self.alive else None, None)


class _SkewedContext(SimulatedContext):
    _skew_ms: int = 0

    def now_ms(self) -> int:
        return self._shared.clock.now_ms + self._skew_ms


class _FailingStore(SimulatedStore):
    _outages: list[tuple[int, StoreOutage]]

    def _write(self, key: str, value: str) -> None:
        now_ms = self._shared.clock.now_ms
        for index, outage in self._outages:
            origin_ms = self._first_send_ms() if outage.from_send else 0
            if origin_ms is not None and outage.start_ms <= now_ms - origin_ms < outage.end_ms:
                self._shared.log.fired(index, self._worker)
                raise StoreError("the store is read-only")
        SimulatedStore._write(self, key, value)

    def _first_send_ms(self) -> int | None:
        return next((event.at_ms for event in self._shared.log.events if isinstance(event, Sent)), None)


def play_scenario(scenario: Scenario, arm: Arm) -> tuple[History, list[WorkerStep]]:
    """Play a scenario. Returns its history, and the workers' steps, at which a hunt can aim a fault."""
    simulation = InnerFaultSimulation(scenario.trial)
    terms = Terms.of(scenario.world, scenario.profile, scenario.declaration)
    return simulation.play(arm, script_of(scenario.trial), terms), simulation.steps
