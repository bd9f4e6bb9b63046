"""The workflow or agent above the arm: it hands intents over, and again after a crash or a `retry`."""

from collections.abc import Callable
from itertools import count, cycle
from typing import NamedTuple

from irrevon_bench.drivers.log import Log
from irrevon_bench.drivers.scheduler import Clock
from irrevon_bench.events import Answered, Delivered, HookRan, Stopped, StopReason
from irrevon_bench.ports import Delivery, Outcome
from irrevon_bench.scenario import KillAtHandover, Trial


class Turn(NamedTuple):
    handover: int
    attempt: int


class Upstream:
    """Numbers the workers and logs the start and the end of each."""

    def __init__(
        self,
        trial: Trial,
        clock: Clock,
        log: Log,
        max_deliveries: int,
        start_worker: Callable[[int, Delivery], None],
        restart: Callable[[None], None],
        kill_idle: Callable[[], None] = lambda: None,
    ) -> None:
        self._handovers = trial.handovers
        self._clock = clock
        self._log = log
        self.max_deliveries = max_deliveries
        self._start_worker = start_worker
        self._restart = restart
        self._kill_idle = kill_idle
        self._restart_ms = cycle(trial.timing.restart_ms)
        self._redelivery_ms = cycle(trial.timing.redelivery_ms)
        self._workers = count()
        self._deliveries = count()
        self._turns: dict[int, Turn] = {}
        self._kills = {f.nth: index for index, f in enumerate(trial.faults) if isinstance(f, KillAtHandover)}
        self._start_after(None)

    def hook_started(self, hook: str) -> int:
        worker = next(self._workers)
        self._log.add(HookRan(self._clock.now_ms, worker, hook))
        return worker

    def answered(self, worker: int, outcome: Outcome | None) -> None:
        self._log.add(Answered(self._clock.now_ms, worker, outcome))
        self._go_on(worker, again=outcome is Outcome.RETRY)

    def stopped(self, worker: int, reason: StopReason, detail: str = "") -> None:
        self._log.add(Stopped(self._clock.now_ms, worker, reason, detail))
        # A hook that fails by itself is not restarted, or it would fail for ever.
        if reason is StopReason.KILLED or worker in self._turns:
            self._clock.after(next(self._restart_ms), self._restart, None)
        self._go_on(worker, again=True)

    def _deliver(self, turn: Turn) -> None:
        handover = self._handovers[turn.handover]
        delivery = handover.deliveries[min(turn.attempt, len(handover.deliveries) - 1)]
        worker = next(self._workers)
        self._turns[worker] = turn
        ids = delivery.payload.fingerprint, delivery.operation_id, delivery.agent_key
        self._log.add(Delivered(self._clock.now_ms, worker, handover.intent, *ids))
        if (fault := self._kills.get(next(self._deliveries))) is None:
            self._start_worker(worker, delivery)
        else:
            self._log.fired(fault, worker)
            self._kill_idle()
            self.stopped(worker, StopReason.KILLED)

    def _go_on(self, worker: int, *, again: bool) -> None:
        if (turn := self._turns.pop(worker, None)) is None:
            return
        if again and turn.attempt + 1 < self.max_deliveries:
            self._clock.after(next(self._redelivery_ms), self._deliver, Turn(turn.handover, turn.attempt + 1))
        else:
            self._start_after(turn.handover)

    def _start_after(self, ended: int | None) -> None:
        for index, handover in enumerate(self._handovers):
            if handover.follows == ended:
                self._clock.after(handover.delay_ms, self._deliver, Turn(index, 0))
