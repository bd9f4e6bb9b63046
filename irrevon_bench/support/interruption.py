"""Turns SIGINT, SIGTERM and SIGHUP into an early end of the trials, after which a result is made as usual.

A KeyboardInterrupt can strike between any two lines, also while a result is being written. So the handler
only notes the signal, and cancels the one block that plays trials.
"""

import asyncio
import os
import signal
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

_STOPS = ("SIGINT", "SIGTERM", "SIGHUP")
_ECHO_S = 0.5  # `timeout` signals a process and then its group, which is one request
_CANCEL_AGAIN_S = 1  # a library may swallow a cancellation that comes with its result
_SHOW_CURSOR = b"\x1b[?25h\n"


class Interrupted(Exception):
    """A signal ended the trials early."""


class Listener:
    """Notes the first signal. A second one ends the process, and the reaper then ends its workers."""

    def __init__(self) -> None:
        self.heard: signal.Signals | None = None
        self.on_signal: Callable[[], object] = lambda: None
        self._heard_s = 0.0

    def __call__(self, number: int, _: object) -> None:
        if self.heard is None:
            self.heard, self._heard_s = signal.Signals(number), time.monotonic()
            self.on_signal()
        # A terminal that closes hangs up more than once, and nobody is there to insist.
        elif number != signal.SIGHUP and time.monotonic() - self._heard_s > _ECHO_S:
            with suppress(OSError):
                os.write(2, _SHOW_CURSOR if os.isatty(2) else b"")  # a progress bar hides it
            os._exit(128 + number)


_listener = Listener()  # signals belong to the process


@contextmanager
def listening() -> Iterator[Listener]:
    """Handle the signals for as long as a result is at stake. An ignored one, as under `nohup`, stays so."""
    numbers = [each for each in signal.Signals if each.name in _STOPS]
    before = {n: signal.signal(n, _listener) for n in numbers if signal.getsignal(n) is not signal.SIG_IGN}
    try:
        yield _listener
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_IGN if _listener.heard else handler)


@asynccontextmanager
async def interruptible() -> AsyncIterator[None]:
    """Cancel the block at a signal, and raise `Interrupted` once it has cleaned up."""
    loop, task, asked = asyncio.get_running_loop(), asyncio.current_task(), asyncio.Event()
    assert task

    async def cancel() -> None:
        await asked.wait()
        while task.cancel():
            await asyncio.sleep(_CANCEL_AGAIN_S)

    _listener.on_signal = lambda: loop.call_soon_threadsafe(asked.set)
    if _listener.heard:
        asked.set()
    cancelling = asyncio.create_task(cancel())
    try:
        yield
    except asyncio.CancelledError:
        if _listener.heard is None:
            raise
        while task.uncancel():
            pass
        raise Interrupted(f"it was interrupted by {_listener.heard.name}") from None
    finally:
        _listener.on_signal = lambda: None
        cancelling.cancel()


async def side_by_side(work: Callable[[], Coroutine[Any, Any, None]], jobs: int) -> None:
    """Run `work` this many times at once. Unlike `gather`, it ends only when each has cleaned up."""
    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(jobs):
                group.create_task(work())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
