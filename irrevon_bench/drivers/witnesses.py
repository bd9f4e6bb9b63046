"""Witnesses say how many effects exist for an order. One loop waits for any of them to settle."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

import msgspec

from irrevon_bench.drivers.processes.child import Child
from irrevon_bench.drivers.processes.supervisor import Supervisor

T = TypeVar("T")
Counts = dict[str, int]
Count = Callable[[str], Awaitable[Counts]]  # is given an order's token

LONGEST_LAG_S = 10
_POLL_S, _QUIET_S = 0.05, 0.1


class CountFailed(Exception):
    pass


class NeverMoved(CountFailed):
    pass


async def settled(
    read: Callable[[], Awaitable[T]], since_s: float, quiet_s: Callable[[T], float], poll_s: float = _POLL_S
) -> tuple[T, float]:
    """Read until the reading has stood for as long as `quiet_s` asks of it. Also say how late it last moved.

    Both times count from `since_s`, the last write.
    """
    reading, moved_s, lag_s = await read(), since_s, 0.0
    asked_s, deadline_s = since_s, time.monotonic() + 3 * LONGEST_LAG_S
    while asked_s - moved_s < (wanted_s := quiet_s(reading)):
        if asked_s > deadline_s + wanted_s:
            raise CountFailed("the count kept changing; count only what belongs to $IRREVON_RUN")
        await asyncio.sleep(min(max(poll_s, lag_s / 20), max(0, moved_s + wanted_s - time.monotonic())))
        asked_s = time.monotonic()
        if (latest := await read()) != reading:
            reading, moved_s = latest, time.monotonic()
            lag_s = moved_s - since_s
    return reading, lag_s


class Witness:
    """A count that is read before and after each order. It learns what one order does to it, and how late."""

    def __init__(self, count: Count, least_quiet_s: float = 0, *, is_exact: bool = False) -> None:
        """A simulator's count `is_exact`: it does not lag."""
        self.unit: Counts = {}  # how one fault-free order moves it
        self.waited_s = 0.0
        self._count, self._least_quiet_s, self._is_exact = count, least_quiet_s, is_exact
        self._lag_s = 0.0
        self._before: dict[str, Counts] = {}  # by order, oldest first

    @property
    def quiet_s(self) -> float:
        """How long a reading must usually stand."""
        return max(_QUIET_S + 2 * self._lag_s, self._least_quiet_s)

    async def begin(self, run: str) -> None:
        self._before[run] = await self._count(run)

    async def learn(self, run: str, since_s: float) -> None:
        """Read after a fault-free order: its change is the unit, and its lag sets how long to wait."""

        def quiet_s(moved: Counts) -> float:
            return max(self.quiet_s, LONGEST_LAG_S if not moved else 0 if moved == self.unit else 0.4)

        moved, lag_s = await self._settled(run, since_s, quiet_s)
        if not moved:
            raise NeverMoved(
                "the count never moved after a write that succeeded; check it, and make each write "
                "new with {run}"
            )
        if self.unit and moved != self.unit:
            raise CountFailed(f"the count moved by {self.unit} for one order, and by {moved} for the next")
        self.unit, self._lag_s = moved, max(self._lag_s, lag_s)

    async def moved(
        self, run: str, since_s: float, is_whole: Callable[[Counts], bool], more_s: float = 0
    ) -> Counts:
        """How an order has moved it. It waits longer while `is_whole` suggests that more is to come."""
        usual_s = self.quiet_s + more_s
        return (await self._settled(run, since_s, lambda c: usual_s if is_whole(c) else 1 + 2 * usual_s))[0]

    async def recounted(self, runs: list[str]) -> dict[str, Counts]:
        """The changes as they stand now, which shows an effect that came later than any wait."""
        befores = list(self._before.values())
        if self._is_exact or not runs:
            return {}
        if all(each == befores[0] for each in befores):  # each order has a count of its own
            return {run: _change(self._before[run], await self._count(run)) for run in runs}
        afters = dict(zip(self._before, [*befores[1:], await self._count(runs[-1])], strict=True))
        return {run: _change(self._before[run], afters[run]) for run in runs}

    async def _settled(
        self, run: str, since_s: float, quiet_s: Callable[[Counts], float]
    ) -> tuple[Counts, float]:
        async def read() -> Counts:
            return _change(self._before[run], await self._count(run))

        began_s = time.monotonic()
        found = await settled(read, since_s, (lambda _: 0) if self._is_exact else quiet_s)
        self.waited_s += time.monotonic() - began_s
        return found


def _change(before: Counts, after: Counts) -> Counts:
    moved = {name: after.get(name, 0) - before.get(name, 0) for name in before | after}
    return {name: by for name, by in moved.items() if by}


class _Printer(Child):
    def __init__(self) -> None:
        super().__init__()
        self.printed, self.closed = b"", asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1:
            self.printed = (self.printed + data)[: 2**16]
        else:
            self._keep(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


def by_command(command: str, environment: Mapping[str, str], timeout_s: float) -> Count:
    """The count that the shell command of --count prints."""

    async def count(run: str) -> Counts:
        supervisor = Supervisor({**environment, "IRREVON_RUN": run})
        try:
            child = await supervisor.start(_Printer, ["sh", "-c", command.replace("{run}", run)])
            child.stdin.close()
            await asyncio.wait_for(child.closed.wait(), timeout_s)
        except TimeoutError:
            raise CountFailed(f"--count did not end within {timeout_s:g} s") from None
        finally:
            await supervisor.close()
        # `grep -c` prints 0 and exits 1. A failure before it in a pipe shows as a count that never moves.
        if child.status and (child.status, child.printed.strip(), bytes(child.log)) != (1, b"0", b""):
            said = child.output.strip().rpartition("\n")[2]
            raise CountFailed(f"--count exited with status {child.status}" + (said and f" ({said})"))
        try:
            counts = msgspec.json.decode(child.printed.decode("utf-8-sig"), type=int | Counts)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise CountFailed("--count printed neither an integer nor a JSON object of integers") from None
        return counts if isinstance(counts, dict) else {"count": counts}

    return count
