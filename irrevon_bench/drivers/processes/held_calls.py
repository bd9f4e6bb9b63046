"""Reads, through /proc, what a system call that waits for our answer is about to do."""

import errno
import os
import socket
import stat
import struct
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from irrevon_bench.drivers.processes.perimeter import Address
from irrevon_bench.drivers.processes.seccomp import Syscall, SyscallKind

_MAX_ADDRESS_BYTES, _MAX_PATH_BYTES, _MAX_MESSAGES = 128, 4096, 1024
_MESSAGE = struct.Struct("=QI")  # a message's header begins with its address and that one's length
_MESSAGE_BYTES = 64  # of each in a vector


def peers(call: Syscall) -> Iterator[Address]:
    """Whom it connects or sends to. Raises PermissionError if the process may not be looked into."""
    fd, first, second, _, fifth, sixth = call.arguments
    if call.kind is SyscallKind.CONNECT:
        places = [(first, second)]
    elif call.kind is SyscallKind.SENDTO:
        places = [(fifth, sixth)]
    else:
        count = min(second & 0xFFFFFFFF, _MAX_MESSAGES) if call.kind is SyscallKind.SENDMMSG else 1
        headers = (_read(call, first + n * _MESSAGE_BYTES, _MESSAGE.size) for n in range(count))
        places = [_MESSAGE.unpack(each) for each in headers if len(each) == _MESSAGE.size]
    for pointer, length in places:
        raw = _read(call, pointer, min(length & 0xFFFFFFFF, _MAX_ADDRESS_BYTES)) if pointer else b""
        family, port = int.from_bytes(raw[:2], "little"), int.from_bytes(raw[2:4], "big")
        if family == socket.AF_UNIX and (path := raw[2:].partition(b"\0")[0]):
            if os.access(_seen_by(call, path), os.F_OK):
                yield Address(path.decode(errors="replace"))
        elif family == socket.AF_UNIX and raw[2:]:  # an abstract name, spelt as `ss` does
            yield Address("@" + raw[3:].rstrip(b"\0").replace(b"\0", b"@").decode(errors="replace"))
        elif family == socket.AF_INET and len(raw) >= 8:
            yield Address.at(ip_address(raw[4:8]), port, is_datagram=_is_datagram(call, fd))
        elif family == socket.AF_INET6 and len(raw) >= 24:
            yield Address.at(ip_address(raw[8:24]), port, is_datagram=_is_datagram(call, fd))


def privileged_program(call: Syscall) -> str | None:
    """The name of the program that it starts, if that would have gained privileges but for our filter."""
    with suppress(OSError):
        typed = _read(call, call.arguments[0], _MAX_PATH_BYTES).partition(b"\0")[0]
        file, caller = (path := _seen_by(call, typed)).stat(), Path(f"/proc/{call.thread}").stat()
        if stat.S_ISREG(file.st_mode) and (
            (file.st_mode & stat.S_ISUID and file.st_uid != caller.st_uid)
            or (file.st_mode & stat.S_ISGID and file.st_gid != caller.st_gid)
            or (caller.st_uid and "security.capability" in os.listxattr(path))
        ):
            return path.name
    return None


def _seen_by(call: Syscall, path: bytes) -> Path:
    return Path(f"/proc/{call.thread}/{'root' if path.startswith(b'/') else 'cwd'}/{os.fsdecode(path)}")


def _is_datagram(call: Syscall, fd: int) -> bool:
    with suppress(OSError):
        name = os.getxattr(f"/proc/{call.thread}/fd/{fd & 0xFFFFFFFF}", "system.sockprotoname")
        return name.startswith(b"UDP")
    return False


def _read(call: Syscall, pointer: int, length: int) -> bytes:
    """Nothing, if the pointer is bad or the thread has died. The kernel will not act on that call either."""
    try:
        fd = os.open(f"/proc/{call.thread}/mem", os.O_RDONLY)
        try:
            return os.pread(fd, length, pointer & (2**56 - 1))  # ARM64 may keep a tag in the top byte
        finally:
            os.close(fd)
    except OSError as error:
        if error.errno in (errno.EIO, errno.ESRCH) or _has_died(call):
            return b""
        raise


def _has_died(call: Syscall) -> bool:
    try:
        return b"VmSize" not in Path(f"/proc/{call.thread}/status").read_bytes()
    except (FileNotFoundError, ProcessLookupError):
        return Path("/proc/self").exists()
