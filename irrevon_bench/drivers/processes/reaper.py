"""No worker outlives the command, even one that left its process group, and even if the command is killed.

Every worker inherits a random mark in its environment. A process of its own waits for the command's end of a
pipe to close, and then kills whatever bears that mark, and its descendants.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from irrevon_bench.support.errors import InputError

_MARK = "IRREVON_OWNER"


class Workspace(NamedTuple):
    """The temporary folder and the marked environment that workers are started with."""

    folder: Path  # removed at the end
    environment: dict[str, str]


@contextmanager
def reaped() -> Iterator[Workspace]:
    if os.name != "posix":
        raise InputError("real workers need POSIX signals; use Linux, macOS or WSL")
    folder = tempfile.mkdtemp(prefix="irrevon-")
    # Loopback must not go through a proxy, which would hide closed sockets or send requests again.
    bypass = {
        name: ",".join(filter(None, ("127.0.0.1", os.getenv(name)))) for name in ("no_proxy", "NO_PROXY")
    }
    command = [sys.executable, "-P", "-m", __name__, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True):
        yield Workspace(Path(folder), {**os.environ, **bypass, _MARK: folder})


def folder_of(environment: Mapping[str, str]) -> Path:
    """The temporary folder of the workspace that this environment came from."""
    return Path(environment[_MARK])


def marked(name: str, value: str) -> list[psutil.Process]:
    """Find every process with this in its environment."""
    return [p for p in psutil.process_iter(["environ"]) if (p.info["environ"] or {}).get(name) == value]


def kill_marked(name: str, value: str) -> int:
    """Kill every process with this in its environment, and return how many there were."""
    killed: set[int] = set()
    for _ in range(100):  # they may fork while they are being counted
        found = marked(name, value)
        for process in list(found):
            with suppress(psutil.Error):
                found += process.children(recursive=True)
        for process in found:
            with suppress(psutil.Error):
                process.kill()
        if not found:
            break
        killed.update(process.pid for process in found)
    return len(killed)


if __name__ == "__main__":
    sys.stdin.read()
    kill_marked(_MARK, sys.argv[1])
    shutil.rmtree(sys.argv[1], ignore_errors=True)
