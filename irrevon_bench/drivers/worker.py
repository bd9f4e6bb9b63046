"""One life of an arm's code, stepped by the scheduler.

However it ends, it ends once and by name. Throwing, hanging and overspending are results of the arm,
scored like any other, and never faults of the harness.
"""

from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from irrevon_bench.drivers.context import SimulatedContext, Surroundings
from irrevon_bench.drivers.upstream import Upstream
from irrevon_bench.drivers.watchdog import Spinning, watchdog
from irrevon_bench.drivers.wire import Request
from irrevon_bench.errors import IrrevonError
from irrevon_bench.events import StopReason
from irrevon_bench.ports import Context, Outcome, Reply
from irrevon_bench.world import World

Job = Callable[[Context], Coroutine[Any, Any, Outcome | None]]


class _Dead(BaseException):
    pass


class Worker:
    __slots__ = ("_around", "_code", "_deadline_ms", "_sends", "_steps_left", "_upstream", "alive", "number")

    def __init__(self, number: int, job: Job, around: Surroundings, upstream: Upstream, world: World) -> None:
        self.number = number
        self.alive = True
        self._around = around
        self._upstream = upstream
        self._steps_left = world.max_steps
        self._deadline_ms = around.clock.now_ms + world.deadline_ms
        self._sends: dict[str, int] = {}
        self._code = job(self._context())

    def hear(self, reply: Reply | None) -> None:
        """Run the arm up to its next context call."""
        if not self.alive:
            return
        try:
            watchdog.ticks = 0
            try:
                wish = self._code.send(reply)
            finally:
                watchdog.ticks = None
        except StopIteration as returned:
            self._answer(returned.value)
        except Spinning:
            self._stop(StopReason.HUNG, "no context call")
        except (IrrevonError, MemoryError):
            raise  # this machine lacks something: no fault of the arm's, so it must not be scored
        except (Exception, SystemExit) as error:
            # The type alone: messages differ between Python versions, and would change the digest.
            self._stop(StopReason.THREW, type(error).__name__)
        else:
            self._grant(wish)

    def kill(self) -> None:
        self._stop(StopReason.KILLED, "")

    def _context(self) -> Context:
        return SimulatedContext(self._around, self)

    def _answer(self, outcome: Outcome | None) -> None:
        self.alive = False
        self._upstream.answered(self.number, outcome)

    def _grant(self, wish: object) -> None:
        clock = self._around.clock
        self._steps_left -= 1
        if self._steps_left < 0:
            self._stop(StopReason.OVER_BUDGET, "steps")
        elif type(wish) is int:
            if clock.now_ms + wish <= self._deadline_ms:
                clock.after(wish, self.hear, None)
            else:
                clock.after(max(0, self._deadline_ms - clock.now_ms), self._expire, None)
        elif type(wish) is Request:
            sends = self._sends[wish.payload.fingerprint] = self._sends.get(wish.payload.fingerprint, 0) + 1
            if sends > self._around.budget.attempts:
                self._stop(StopReason.OVER_BUDGET, "sends")
            else:
                self._around.wire.send(wish)
        else:
            self._stop(StopReason.THREW, "awaited something other than the context")

    def _expire(self, _: None) -> None:
        self._stop(StopReason.HUNG, "deadline")

    def _stop(self, reason: StopReason, detail: str) -> None:
        if not self.alive:
            return
        self.alive = False
        # Unwind now and in silence, not whenever the collector gets to it. Each `finally:` that awaits
        # halts the unwinding once, and what it asked for is dropped.
        watchdog.ticks = 0
        with suppress(_Dead, Spinning, Exception, SystemExit):
            for _ in range(100):
                self._code.throw(_Dead)
        watchdog.ticks = None
        self._upstream.stopped(self.number, reason, detail)
