"""One process a folder. The system drops the lock when its holder dies, so it is never stale."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from irrevon_bench.support.errors import InputError
from irrevon_bench.support.files import LOCK


def exclusive(folder: Path) -> AbstractContextManager[None]:
    refusal = f"another process is working in {folder}; wait for it, or choose another folder"
    return holding(folder / LOCK, refusal)


@contextmanager
def holding(path: Path, refusal: str) -> Iterator[None]:
    lock = FileLock(path, timeout=0)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(refusal) from None
    except OSError as error:
        raise InputError(f"cannot write to {path.parent}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()
