"""One life of an arm's code, stepped by the scheduler.

However it ends, it ends once and by name. Throwing, hanging and overspending are results of the arm,
scored like any other, and never faults of the harness.
"""

from collections.abc import Callable, Coroutine
from typing import Any, ClassVar

from msgspec import Struct

from irrevon_bench.drivers.network import Send
from irrevon_bench.drivers.simulated.context import Shared
from irrevon_bench.drivers.simulated.thrown import tell_author
from irrevon_bench.drivers.simulated.watchdog import Spinning, watchdog
from irrevon_bench.drivers.upstream import Upstream
from irrevon_bench.model.events import StopReason
from irrevon_bench.ports import Outcome, Reply
from irrevon_bench.support.errors import IrrevonError

Code = Coroutine[Any, Any, Any]
_KILLED = StopReason.KILLED


class Dead(BaseException):
    """Thrown into a worker that was stopped, to unwind it."""


class Worker(Struct, eq=False):
    number: int
    _shared: Shared
    _upstream: Upstream
    _steps_left: int
    _deadline_ms: int
    _is_hook: bool
    alive: bool = True
    _code: Any = None
    _sent: list[str] = []
    # A wait during which nothing else is due need not pass through the queue. The order is the same.
    _skips_idle_waits: ClassVar[bool] = True

    def start(self, code: Callable[..., Code], arguments: tuple[object, ...]) -> None:
        try:
            self._code = code(*arguments)
        except Exception as error:  # such as a function that takes other arguments
            self._stop(StopReason.THREW, type(error).__name__)
        self.hear(None)

    def hear(self, reply: Reply | None) -> None:
        """Run the arm up to the next context call at which it must wait."""
        if not self.alive:
            return
        clock = self._shared.clock
        try:
            try:
                watchdog.ticks = 0
                asked = self._code.send(reply)
                if type(asked) is int and self._skips_idle_waits:
                    horizon_ms = clock.horizon_ms(self._deadline_ms)
                    while type(asked) is int and clock.now_ms + asked <= horizon_ms and self._steps_left:
                        clock.now_ms += asked
                        self._steps_left -= 1
                        watchdog.ticks = 0
                        asked = self._code.send(None)
            finally:
                watchdog.ticks = None
        except StopIteration as returned:
            self._answer(returned.value)
        except Spinning:
            self._stop(StopReason.HUNG, "no context call")
        except (IrrevonError, MemoryError, KeyboardInterrupt):
            raise  # no fault of the arm's, so it must not be scored
        except BaseException as error:
            tell_author(error)
            # The type alone: messages differ between Python versions, and would change the digest.
            self._stop(StopReason.THREW, type(error).__name__)
        else:
            self._perform(asked)

    def kill(self) -> None:
        self._stop(_KILLED, "")

    def terminate(self) -> None:
        """End the worker at once, since an arm has no signal handler."""
        self._stop(_KILLED, "SIGTERM")

    def _answer(self, returned: Any) -> None:
        if self._is_hook:
            returned = None
        elif type(returned) is not Outcome:
            try:
                returned = Outcome(returned)
            except ValueError:
                self._stop(StopReason.THREW, "ValueError")
                return
        self.alive = False
        self._upstream.answered(self.number, returned)

    def _perform(self, asked: object) -> None:
        shared = self._shared
        self._steps_left -= 1
        if self._steps_left < 0:
            self._stop(StopReason.OVER_BUDGET, "steps")
        elif type(asked) is Send:
            self._sent.append(name := shared.wire.name(asked.payload))
            if self._sent.count(name) > shared.budget.attempts:
                self._stop(StopReason.OVER_BUDGET, "sends")
            else:
                shared.wire.send(asked)
        elif type(asked) is not int:
            self._stop(StopReason.THREW, "awaited something other than the context")
        elif shared.clock.now_ms + asked <= self._deadline_ms:
            shared.clock.after(asked, self.hear, None)
        else:
            shared.clock.after(max(0, self._deadline_ms - shared.clock.now_ms), self._expire, None)

    def _expire(self, _: None) -> None:
        self._stop(StopReason.HUNG, "deadline")

    def _stop(self, reason: StopReason, detail: str) -> None:
        if not self.alive:
            return
        self.alive = False
        # Unwind now and in silence, not whenever the collector gets to it. Each `finally:` that awaits
        # halts the unwinding once, and what it asked for is dropped.
        watchdog.ticks = 0
        try:
            for _ in range(100):
                self._code.throw(Dead)
        except KeyboardInterrupt:
            raise
        except BaseException:
            pass
        watchdog.ticks = None
        self._upstream.stopped(self.number, reason, detail)
