"""Witnesses say how many effects exist for an order. One loop waits for any of them to settle."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

import msgspec

from irrevon_bench.drivers.processes.child import Child
from irrevon_bench.drivers.processes.supervisor import Supervisor
from irrevon_bench.support.hidden import quoted

T = TypeVar("T")
Counts = dict[str, int]
Count = Callable[[str], Awaitable[Counts]]  # is given an order's token

LONGEST_LAG_S = 10
_POLL_S, _QUIET_S, _BRIEF_S = 0.05, 0.1, 0.5


class CountFailed(Exception):
    pass


class NeverMoved(CountFailed):
    pass


class Uneven(CountFailed):
    is_second_lost = False  # the count is each order's own, and a part of it moved only for the first


async def settled(
    read: Callable[[], Awaitable[T]], since_s: float, quiet_s: Callable[[T], float], poll_s: float = _POLL_S
) -> tuple[T, float]:
    """Read until the reading has stood for as long as `quiet_s` asks of it. Also say how late it last moved.

    Both times count from `since_s`, the last write.
    """
    reading, moved_s, lag_s = await read(), since_s, 0.0
    asked_s, deadline_s = since_s, time.monotonic() + 3 * LONGEST_LAG_S
    while asked_s - moved_s < (wanted_s := quiet_s(reading)):
        if asked_s > deadline_s + 2 * wanted_s:
            raise CountFailed("the count kept changing; count only what belongs to $IRREVON_RUN")
        await asyncio.sleep(
            min(max(poll_s, (asked_s - moved_s) / 5), max(0, moved_s + wanted_s - time.monotonic()))
        )
        asked_s = time.monotonic()
        if (latest := await read()) != reading:
            reading, moved_s = latest, time.monotonic()
            lag_s = moved_s - since_s
    return reading, lag_s


class Witness:
    """A count that is read before and after each order. It learns what one order does to it, and how late."""

    def __init__(self, count: Count, late_s: float) -> None:
        """`late_s` is the longest that an effect may take to show."""
        self.unit: Counts = {}  # how one fault-free order moves it
        self.is_shared = False  # all orders move the same numbers
        self.has_drifted = False  # it is shared, and has moved while no order was being counted
        self.lag_s = self.waited_s = 0.0
        self._count, self._late_s = count, late_s
        self._before: dict[str, Counts] = {}  # by order
        self._last: Counts | None = None  # the latest reading that was put down to an order
        self._open_until_s = 0.0  # an effect of an earlier order may show until then

    @property
    def patience_s(self) -> float:
        return max(self._late_s, 1.5 * self.lag_s)

    async def begin(self, run: str) -> None:
        self._before[run] = reading = await self._count(run)
        self.has_drifted |= (
            self.is_shared and self._last is not None and bool(self._in_unit(self._last, reading))
        )
        self._last = None

    async def resume(self, run: str) -> None:
        """Go on counting an order that has one effect, whatever other orders have done since."""
        await self.begin(run)
        self._before[run] = change_of(self.unit, self._before[run])

    async def change(self, run: str) -> Counts:
        """How it has moved since this order began."""
        return change_of(self._before[run], await self._count(run))

    async def learn(self, runs: list[str], since_s: float) -> None:
        """Wait until two fault-free orders have shown in full. Each must have moved it as the other did."""
        first, second = runs

        def quiet_s(moved: list[Counts]) -> float:
            return self._late_s if any(moved) else max(self._late_s, min(LONGEST_LAG_S, 2 * self._late_s))

        async def read() -> list[Counts]:
            return [await self.change(first), await self.change(second)]

        (both, own), self.lag_s = await self._settled(read, since_s, quiet_s)
        # A count that has moved for an order that nobody placed is moved by all.
        self.is_shared = bool(change_of(self._before[first], await self._count(first[:-6] + "000000")))
        if not both:
            raise NeverMoved("the count never moved after a write that succeeded; check it, or raise --late")
        self.unit = {name: by // 2 for name, by in both.items()} if self.is_shared else both
        if both != ({name: 2 * by for name, by in self.unit.items()} if self.is_shared else own):
            uneven = Uneven(
                "two fault-free orders did not move the count alike; count only what belongs to $IRREVON_RUN"
            )
            uneven.is_second_lost = not self.is_shared and own.items() < both.items()
            raise uneven

    async def moved(
        self, run: str, since_s: float, least: Counts | None, most: Counts | None, *, is_alone: bool = False
    ) -> Counts:
        """Say how an order has moved it, once that is at least `least` or the service has had its time.

        If less than `most` shows, more may still come. An order that `is_alone` waits for that too.
        """

        def quiet_s(moved: Counts) -> float:
            if reaches(moved, most):
                return 0
            return (
                min(_QUIET_S + 2 * self.lag_s, _BRIEF_S)
                if reaches(moved, least) and not is_alone
                else self.patience_s
            )

        moved, _ = await self._settled(lambda: self.change(run), since_s, quiet_s)
        if not reaches(moved, most):
            self._open_until_s = since_s + self.patience_s
        self._last = {
            name: self._before[run].get(name, 0) + moved.get(name, 0) for name in self._before[run] | moved
        }
        return moved

    async def step(
        self, run: str, forward: Callable[[], Awaitable[T]], *, is_settled: bool, may_be_several: bool = False
    ) -> tuple[T, Counts]:
        """Forward one write while the program waits, and see how that write alone moves the count.

        If it `may_be_several` effects, the first to show may not be the last.
        """
        quiet_s = _QUIET_S if is_settled else self.patience_s
        before, _ = await self._settled(lambda: self.change(run), time.monotonic(), lambda _: quiet_s)
        answer, since_s = await forward(), time.monotonic()

        def may_move_again(now: Counts) -> bool:
            return now == before or (may_be_several and not reaches(now, self.unit))

        after, lag_s = await self._settled(
            lambda: self.change(run),
            since_s,
            lambda now: self.patience_s if may_move_again(now) else _QUIET_S,
        )
        self.lag_s = max(self.lag_s, lag_s)
        return answer, change_of(before, after)

    async def rest(self) -> None:
        """Wait until no earlier order can move it any more."""
        self.waited_s += (wait_s := max(0, self._open_until_s - time.monotonic()))
        await asyncio.sleep(wait_s)

    def _in_unit(self, before: Counts, after: Counts) -> Counts:
        return {name: by for name, by in change_of(before, after).items() if name in self.unit}

    async def _settled(
        self, read: Callable[[], Awaitable[T]], since_s: float, quiet_s: Callable[[T], float]
    ) -> tuple[T, float]:
        began_s = time.monotonic()
        found = await settled(read, since_s, quiet_s)
        self.waited_s += time.monotonic() - began_s
        return found


def reaches(moved: Counts, target: Counts | None) -> bool:
    return target is not None and all(abs(moved.get(name, 0)) >= abs(by) for name, by in target.items())


def change_of(before: Counts, after: Counts) -> Counts:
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
            async with asyncio.timeout(timeout_s):
                await child.closed.wait()
        except TimeoutError:
            raise CountFailed(f"--count did not end within {timeout_s:g} s") from None
        finally:
            await supervisor.close()
        # `grep -c` prints 0 and exits 1. A failure before it in a pipe shows as a count that never moves.
        if child.status and (child.status, child.printed.strip(), bytes(child.log)) != (1, b"0", b""):
            said = child.output.strip().rpartition("\n")[2]
            raise CountFailed(
                f"--count exited with status {child.status}" + (said and f" and said {quoted(said)}")
            )
        try:
            counts = msgspec.json.decode(child.printed.decode("utf-8-sig"), type=int | Counts)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise CountFailed("--count printed neither an integer nor a JSON object of integers") from None
        return counts if isinstance(counts, dict) else {"count": counts}

    return count
