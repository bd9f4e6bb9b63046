"""Strikes a program whose effects pass no wire. Only a witness shows how far it has come."""

import asyncio
import signal
from collections.abc import Awaitable, Callable, Iterable

from irrevon_bench.drivers.processes.child import Child
from irrevon_bench.drivers.witnesses import Counts

_SLICE_S, _MAX_SLICES = 0.002, 500
_BLOCKED_S = 0.1  # a witness that takes longer may be waiting for a lock of the stopped program


async def stop_at_change(
    nth: int, read: Callable[[], Awaitable[Counts]], children: Callable[[], Iterable[Child]], run_s: float
) -> None:
    """Let the children run in short slices, and return once the witness has moved `nth` times.

    They stand still while it is read, and they are left so. A kill then lands just after the effect.
    """
    last: Counts = {}
    slice_s = max(_SLICE_S, run_s / _MAX_SLICES)
    stopped: list[Child] = []
    try:
        while nth:
            _signal(stopped, signal.SIGCONT)
            await asyncio.sleep(slice_s)
            _signal(stopped := list(children()), signal.SIGSTOP)
            reading = asyncio.ensure_future(read())
            try:
                while not (await asyncio.wait([reading], timeout=_BLOCKED_S))[0]:
                    _signal(stopped, signal.SIGCONT)
                    await asyncio.sleep(_SLICE_S)
                    _signal(stopped, signal.SIGSTOP)
            finally:
                reading.cancel()
            nth, last = nth - (reading.result() != last), reading.result()
    except BaseException:
        _signal(stopped, signal.SIGCONT)
        raise


def _signal(children: Iterable[Child], number: int) -> None:
    for child in children:
        child.signal(number)
