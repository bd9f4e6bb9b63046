"""Waits on processes by what they do, so that a busy machine changes no ordering.

A process is idle for as much of the time as it uses no CPU and waits for none.
"""

import asyncio
import re
import socket
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from irrevon_bench.drivers.processes.child import Child

NO_OVERLAP = "the other copy never got as far as the first one's request, so the two did not overlap"
SLEPT_OR_NO_OVERLAP = (
    f"{NO_OVERLAP}; if it sleeps until a lease ends, let it poll the lease or answer at once"
)
_TICK_S = 0.02
_NAP = 0.75  # of the idle time. One who polls with doubling pauses never sleeps for over half of it.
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
    rivals: Children,
    have_met: Condition,
    idle_s: float,
    longest_s: float,
    is_at_work: Condition = bool,
    *,
    may_nap: bool = False,
) -> bool:
    """The overlap barrier: wait, with one copy's request held, until the other copies have reacted.

    They have when `have_met` holds, when one of them is blocked on a file lock, or when they have been idle
    for `idle_s`, as on any other lock. False if none of that came about, so that the trial cannot tell.

    Copies that slept through it all on a timer were waiting for nobody, and may not have reached their lock
    yet. That is no reaction, unless `may_nap` is set.
    """
    free_s = woke_s = time.monotonic()
    wakings = 0

    def has_reacted() -> bool:
        nonlocal free_s, woke_s, wakings
        if wakings != (wakings := _wakings(rivals())):
            woke_s = time.monotonic()
        if not _is_blocked_on_a_lock(rivals()):
            free_s = time.monotonic()
        return bool(have_met()) or time.monotonic() - free_s > _LOCKED_S

    if not await wait_idle(rivals, idle_s, longest_s, has_reacted, is_at_work):
        return False
    return may_nap or has_reacted() or time.monotonic() - woke_s < _NAP * idle_s or not _on_a_timer(rivals())


def _members(children: Iterable[Child]) -> list[psutil.Process]:
    return [member for child in children for member in child.members()]


def _of_each_thread(process: psutil.Process, name: str) -> list[bytes]:
    """One file of /proc for each of its threads. There are none except on Linux."""
    found = []
    with suppress(OSError):
        for file in Path(f"/proc/{process.pid}/task").glob(f"*/{name}") if _IS_LINUX else ():
            with suppress(OSError):
                found.append(file.read_bytes())
    return found


def _wakings(children: Iterable[Child]) -> int:
    """How often their threads have gone to sleep so far."""
    texts = (text for process in _members(children) for text in _of_each_thread(process, "status"))
    return sum(int(count) for text in texts for count in re.findall(rb"\nvoluntary_ctxt\w+:\s*(\d+)", text))


def _on_a_timer(children: Iterable[Child]) -> bool:
    """Whether only the clock can wake them: they sleep, or run an event loop that has nobody to hear from."""
    has_timer = False
    for process in _members(children):
        waits = _of_each_thread(process, "wchan")
        if not all(b"nanosleep" in each for each in waits) and _has_a_peer(process):
            return False
        has_timer |= any(re.search(rb"nanosleep|poll|select", each) for each in waits)
    return has_timer


def _has_a_peer(process: psutil.Process) -> bool:
    """Whether it has a connection, such as to a database. An event loop's own sockets come in pairs."""
    with suppress(psutil.Error):
        sockets = [each for each in process.net_connections("all") if each.fd > 2]
        is_paired = sum(each.family == socket.AF_UNIX for each in sockets) % 2 == 0
        return not is_paired or any(each.status == psutil.CONN_ESTABLISHED for each in sockets)
    return False


def _usage(children: Iterable[Child]) -> tuple[dict[int, float], bool]:
    """The CPU time of each process so far, and whether any of them is running or would be if it could."""
    used_s, is_runnable = {}, False
    for process in _members(children):
        with suppress(psutil.Error):
            used_s[process.pid] = sum(process.cpu_times()[:2])
            for stat in _of_each_thread(process, "stat"):
                with suppress(IndexError):
                    is_runnable |= stat.rpartition(b")")[2].split()[0] in b"RD"
    return used_s, is_runnable


def _is_blocked_on_a_lock(children: Iterable[Child]) -> bool:
    locks = Path("/proc/locks")
    rows = [line.split() for line in locks.read_text().splitlines()] if locks.exists() else []
    waiting = {row[5] for row in rows if row[1] == "->"}
    return bool(waiting) and any(str(each.pid) in waiting for each in _members(children))
