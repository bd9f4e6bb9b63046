"""Starts a process with its clock a day ahead, through libfaketime if that is installed."""

import mmap
import os
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

_DAY_S = 86_400
_FOLDERS = ("/usr/lib", "/usr/lib64", "/usr/local/lib", f"{sys.prefix}/lib")


@cache
def library() -> Path | None:
    """Find a libfaketime that is seen to move a clock."""
    patterns = ("faketime/libfaketimeMT.so.1", "*/faketime/libfaketimeMT.so.1")
    for found in (each for folder in _FOLDERS for pattern in patterns for each in Path(folder).glob(pattern)):
        said = subprocess.run(
            ["date", "+%s"], env=os.environ | _variables(found, {}), capture_output=True
        ).stdout
        if said.strip().isdigit() and int(said) - time.time() > _DAY_S / 2:
            return found
    return None


def tomorrow(like: psutil.Process, environment: Mapping[str, str]) -> dict[str, str] | None:
    """The variables that move the clock of a program like this one. None if they cannot."""
    found, loaded = library(), _loaded(like)
    with (
        suppress(OSError, psutil.Error),
        Path(like.exe()).open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as program,
    ):
        # Go and static programs ask the kernel for the time, and not the C library.
        if found and "/libc" in loaded and program.find(b"\xff Go buildinf:") < 0:
            for_java = {"FAKETIME_DONT_FAKE_MONOTONIC": "1", "FAKETIME_FORCE_MONOTONIC_FIX": "0"}
            return _variables(found, environment) | (for_java if "libjvm" in loaded else {})
    return None


def has_moved(process: psutil.Process) -> bool:
    """Whether a process got the library, and the variable that it reads."""
    with suppress(psutil.Error):
        return "libfaketime" in _loaded(process) and "FAKETIME" in process.environ()
    return False


def _variables(found: Path, environment: Mapping[str, str]) -> dict[str, str]:
    preload = f"{found} {environment.get('LD_PRELOAD', '')}".strip()
    return {"LD_PRELOAD": preload, "FAKETIME": "+1d", "FAKETIME_DISABLE_SHM": "1", "NO_FAKE_STAT": "1"}


def _loaded(process: psutil.Process) -> str:
    with suppress(psutil.Error):
        return " ".join(each.path for each in process.memory_maps())
    return ""
