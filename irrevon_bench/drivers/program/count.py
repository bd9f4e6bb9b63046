"""Asks the service itself how many effects it holds."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping

import msgspec

from irrevon_bench.drivers.live.child import Child

Counts = dict[str, int]
Count = Callable[[str], Awaitable[Counts]]  # is given the trial's token

LONGEST_LAG_S = 10
_POLL_S = 0.05


class CountFailed(Exception):
    pass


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
    async def count(run: str) -> Counts:
        words = ["sh", "-c", command.replace("{run}", run)]
        child = await _Printer.start(words, {**environment, "IRREVON_RUN": run})
        try:
            child.stdin.close()
            await asyncio.wait_for(child.closed.wait(), timeout_s)
        except TimeoutError:
            raise CountFailed(f"--count did not end within {timeout_s:g} s") from None
        finally:
            await child.close()
        # `grep -c` prints 0 and exits 1. A failure before it in a pipe shows as a count that never moves.
        if child.status and (child.status, child.printed.strip(), bytes(child.log)) != (1, b"0", b""):
            said = child.log.decode(errors="replace").strip().rpartition("\n")[2]
            raise CountFailed(f"--count exited with status {child.status}" + (said and f" ({said})"))
        try:
            counts = msgspec.json.decode(child.printed.decode("utf-8-sig"), type=int | Counts)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise CountFailed("--count printed neither an integer nor a JSON object of integers") from None
        return counts if isinstance(counts, dict) else {"count": counts}

    return count


def change(before: Counts, after: Counts) -> Counts:
    return {name: after.get(name, 0) - before.get(name, 0) for name in before | after}


async def steady(
    count: Count, run: str, since_s: float, quiet_s: Callable[[Counts], float]
) -> tuple[Counts, float]:
    """Read until the counts have stood for as long as `quiet_s` asks, and say how late they last moved.

    Times count from `since_s`, the last write.
    """
    counts, moved_s, lag_s = await count(run), since_s, 0.0
    deadline_s = time.monotonic() + 3 * LONGEST_LAG_S
    while True:
        asked_s = time.monotonic()
        if (latest := await count(run)) != counts:
            counts, moved_s = latest, time.monotonic()
            lag_s = moved_s - since_s
        elif asked_s - moved_s >= quiet_s(counts):
            return counts, lag_s
        if asked_s > deadline_s + quiet_s(counts):
            raise CountFailed(
                "the number from --count kept changing; count only what belongs to $IRREVON_RUN"
            )
        await asyncio.sleep(max(_POLL_S, quiet_s(counts) / 20))
