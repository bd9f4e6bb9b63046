"""Where batches run: in this process, in processes that never outlive it, or on a cluster."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.context import SpawnContext, SpawnProcess
from typing import ParamSpec, TypeVar

from irrevon_bench.support.errors import CannotTell, InputError
from irrevon_bench.support.signals import Termination

P = ParamSpec("P")
T = TypeVar("T")
U = TypeVar("U")
_STOPS = signal.SIGINT, signal.SIGTERM


@dataclass(frozen=True, slots=True)
class Pool:
    executor: Executor
    width: int  # how many tasks it runs at once

    def map(self, work: Callable[[U], T], tasks: Iterable[U]) -> Iterator[T]:
        """As `Executor.map`, but only a few tasks ahead, so that memory does not grow with their number."""
        ahead: deque[Future[T]] = deque()
        for task in tasks:
            ahead.append(self.executor.submit(work, task))
            if len(ahead) >= 4 * self.width - 3:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


@contextmanager
def open_pool(
    jobs: int | None = None, scheduler: str | None = None, arms: tuple[str, ...] = ()
) -> Iterator[Pool]:
    """Open a pool, by default on all cores. A cluster must have the client's code, that of `arms` too."""
    if scheduler is not None:
        if jobs is not None:
            raise InputError("--jobs is for this machine and --scheduler for a cluster; give one of them")
        from irrevon_bench.bench.campaign.cluster import connected

        with connected(scheduler, arms) as (remote, width):
            yield Pool(remote, width)
        return
    jobs = jobs or (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
    local = _Inline() if jobs == 1 else _processes(jobs)
    try:
        yield Pool(local, jobs)
    except BrokenProcessPool:
        raise CannotTell("a worker process died, perhaps for lack of memory; run the command again") from None
    finally:
        local.shutdown(cancel_futures=True)


class _Inline(Executor):
    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        future.set_result(fn(*args, **kwargs))
        return future


INLINE = Pool(_Inline(), 1)


def _processes(jobs: int) -> Executor:
    # Spawned, not forked: a forked child would inherit the folder's lock and the open database.
    if hasattr(signal, "pthread_sigmask"):
        return _Processes(jobs, _KillingContext(), _start_worker)
    return ProcessPoolExecutor(jobs, SpawnContext(), _follow_parent)


class _Processes(ProcessPoolExecutor):
    """A pool whose processes heed a signal only inside a task, where it cannot tear a message in two."""

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        with _stops_blocked():  # processes start here, and inherit the mask
            return super().submit(_interruptible, partial(fn, *args, **kwargs))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Abandon what is still running. A second Ctrl-C waits, or it would strand the processes."""
        with _stops_blocked():
            for pid in list(self._processes or ()):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGTERM)
            super().shutdown(wait, cancel_futures=cancel_futures)


class _KilledProcess(SpawnProcess):
    def terminate(self) -> None:
        """Kill the process.

        A broken pool calls this on its other processes, which would outlast a SIGTERM.
        """
        self.kill()


class _KillingContext(SpawnContext):
    Process = _KilledProcess


@contextmanager
def _stops_blocked() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


# The rest runs in the pool's processes. Handlers shield them between tasks. A mask would not, because a
# thread that a task left behind, such as NumPy's, takes the signal in the main thread's place.
_termination = Termination(armed=False)
_inherited_ctrl_c = signal.getsignal(signal.SIGINT)


def _start_worker() -> None:
    _shield()
    signal.signal(signal.SIGTERM, _termination)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
    _follow_parent()


def _shield() -> None:
    _termination.armed = False
    signal.signal(signal.SIGINT, lambda *_: None)  # the parent hears Ctrl-C too, and sends SIGTERM


def _interruptible(task: Callable[[], T]) -> T:
    try:
        try:
            signal.signal(signal.SIGINT, _inherited_ctrl_c)
            _termination.armed = True
            if _termination.asked:
                raise KeyboardInterrupt
            return task()
        finally:
            _shield()
    except KeyboardInterrupt:
        _termination.asked = True  # which ends the next task too
        _shield()  # the signal may have struck the first call
        raise


def _follow_parent() -> None:
    def exit_with_parent() -> None:
        if (parent := multiprocessing.parent_process()) is not None:
            parent.join()
            os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
