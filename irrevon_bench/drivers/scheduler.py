"""Virtual time. Actions run in order of their time, and in order of scheduling within one instant."""

from collections.abc import Callable
from heapq import heappop, heappush
from typing import Any, TypeVar

T = TypeVar("T")


class Scheduler:
    __slots__ = ("_queue", "_scheduled", "now_ms")

    def __init__(self) -> None:
        self.now_ms = 0
        self._scheduled = 0
        self._queue: list[tuple[int, int, Callable[[Any], object], Any]] = []

    def after(self, delay_ms: int, action: Callable[[T], object], argument: T) -> None:
        self._scheduled += 1
        heappush(self._queue, (self.now_ms + delay_ms, self._scheduled, action, argument))

    def horizon_ms(self, limit_ms: int) -> int:
        """How far the running action may move `now_ms` by itself, since nothing else is due until then."""
        queue = self._queue
        return queue[0][0] - 1 if queue and queue[0][0] <= limit_ms else limit_ms

    def run_until_idle(self) -> None:
        queue = self._queue
        while queue:
            self.now_ms, _, action, argument = heappop(queue)
            action(argument)

    def run_until(self, until_ms: int) -> None:
        """Run the actions that are due. Each sees the time at which it was due, however late it is run."""
        while self._queue and self._queue[0][0] <= until_ms:
            self.now_ms, _, action, argument = heappop(self._queue)
            action(argument)
        self.now_ms = max(self.now_ms, until_ms)

    @property
    def next_due_ms(self) -> int | None:
        return self._queue[0][0] if self._queue else None
