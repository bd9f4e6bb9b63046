"""Waits on processes by what they do, so that a busy machine changes no ordering.

A process is idle for as much of the time as it uses no CPU and waits for none.
"""

import asyncio
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from irrevon_bench.drivers.processes.child import Child

NO_OVERLAP = "the other copy never got as far as the first one's request, so the two did not overlap"
_TICK_S = 0.02
_LOCKED_S = 0.1  # a lock that its holder is about to give up is held for less
# Only Linux tells truly whether a process waits for a core, or for a lock on a file.
_IS_LINUX = sys.platform == "linux"

Children = Callable[[], Iterable[Child]]
Condition = Callable[[], object]


async def wait_idle(
    children: Children,
    idle_s: float,
    longest_s: float,
    until: Condition = bool,
    is_at_work: Condition = bool,
) -> bool:
    """Wait until `until` holds or the children have been idle for `idle_s`. False if neither came in time.

    While `is_at_work` holds, they count as busy whatever their use of the CPU.
    """
    began_s = last_s = time.monotonic()
    used_s, _ = _usage(children())
    while not until() and idle_s > 0:
        if last_s - began_s > longest_s:
            return False
        await asyncio.sleep(min(_TICK_S, idle_s))
        before_s, (used_s, is_runnable), now_s = used_s, _usage(children()), time.monotonic()
        if not (is_runnable or is_at_work()):
            idle_s -= now_s - last_s - sum(seconds - before_s.get(pid, 0) for pid, seconds in used_s.items())
        last_s = now_s
    return True


async def await_rivals(
    rivals: Children, have_met: Condition, idle_s: float, longest_s: float, is_at_work: Condition = bool
) -> bool:
    """The overlap barrier: wait, with one copy's request held, until the other copies have reacted.

    They have when `have_met` holds, when one of them is blocked on a file lock, or when they have been idle
    for `idle_s`, as on any other lock. False if none of that came about, so that the trial cannot tell.
    """
    free_s = time.monotonic()

    def has_reacted() -> bool:
        nonlocal free_s
        if not _is_blocked_on_a_lock(rivals()):
            free_s = time.monotonic()
        return bool(have_met()) or time.monotonic() - free_s > _LOCKED_S

    return await wait_idle(rivals, idle_s, longest_s, has_reacted, is_at_work)


def _usage(children: Iterable[Child]) -> tuple[dict[int, float], bool]:
    """The CPU time of each process so far, and whether any of them is running or would be if it could."""
    used_s, is_runnable = {}, False
    for process in (member for child in children for member in child.members()):
        with suppress(psutil.Error):
            used_s[process.pid] = sum(process.cpu_times()[:2])
            for thread in Path(f"/proc/{process.pid}/task").glob("*/stat") if _IS_LINUX else ():
                with suppress(OSError, IndexError):
                    is_runnable |= thread.read_bytes().rpartition(b")")[2].split()[0] in b"RD"
    return used_s, is_runnable


def _is_blocked_on_a_lock(children: Iterable[Child]) -> bool:
    locks = Path("/proc/locks")
    rows = [line.split() for line in locks.read_text().splitlines()] if locks.exists() else []
    waiting = {row[5] for row in rows if row[1] == "->"}
    return bool(waiting) and any(str(each.pid) in waiting for child in children for each in child.members())
