"""Starts a program's processes so that each connection of theirs is seen and, behind a fence, can be stopped.

One thread of ours bears a seccomp filter and starts them all, so a start costs nothing more. Another answers
their calls, so a busy event loop delays none. A fence guards against careless programs and not against
attackers: a program could change an address after it was read, or ask a local daemon to connect for it.
"""

import asyncio
import errno
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ipaddress import ip_address
from typing import Any

import psutil

from irrevon_bench.drivers.processes import held_calls
from irrevon_bench.drivers.processes.perimeter import Address, Perimeter
from irrevon_bench.drivers.processes.seccomp import Notifier, Syscall, SyscallKind, Unavailable
from irrevon_bench.support.errors import InputError

_POLL_S = 0.1


class Hindered(Exception):
    """The filter got in the program's way, so nothing that was played under it counts. It says how."""


class Lookout:
    """`fail` is given what must end the whole run. With `lacks`, no filter is tried, for that reason."""

    def __init__(self, perimeter: Perimeter, fail: Callable[[Exception], None], lacks: str = "") -> None:
        self.perimeter, self.lacks = perimeter, lacks
        self.has_blind_spot = False  # some process could not be looked into
        self.has_cut_in = False  # a signal interrupted a call that waited for the fence
        self.is_preparing = False  # what is started now is fenced in, but is not the program
        self._sessions: set[int] = set()  # of the program
        self._loop, self._fail = asyncio.get_running_loop(), fail
        self._starter = ThreadPoolExecutor(1, "starter")
        self._listener: Notifier | None = None
        self._started: list[psutil.Process] = []
        self._closing, self._has_ended = threading.Event(), False

    @property
    def is_fenced(self) -> bool:
        return bool(self.perimeter.intercepted and not self.lacks)

    def open(self, *, allow_remote: bool) -> None:
        if not self.lacks:
            try:
                self._listener = self._starter.submit(Notifier, is_strict=self.is_fenced).result()
            except Unavailable as reason:
                self.lacks = str(reason)
                self._starter.shutdown()  # that thread may have given up privileges for nothing
                self._starter = ThreadPoolExecutor(1, "starter")
        if self.lacks and self.perimeter.intercepted and not allow_remote:
            raise InputError(
                f"--intercept cannot fence the program in, as {self.lacks}. A client that ignores the proxy "
                "would write to the real host; if that can do no harm, add --allow-remote"
            )
        threading.Thread(target=self._answer_all if self._listener else self._poll, daemon=True).start()

    def close(self) -> None:
        self._closing.set()
        if self._listener:
            self._starter.submit(self._listener.wake)
        self._starter.shutdown()

    def start(self, command: Sequence[str], environment: Mapping[str, str]) -> "subprocess.Popen[bytes]":
        """Start a process at the head of a new session, with three pipes."""
        options: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        if self._listener and sys.version_info < (3, 11, 7):
            # These may hold the GIL from vfork to exec, which waits for our answer. A group makes them fork.
            options["group"] = os.getegid()
        process = self._starter.submit(
            lambda: subprocess.Popen(command, 0, env=environment, start_new_session=True, **options)
        ).result()
        if not self.is_preparing:
            self._sessions.add(process.pid)
        if self.lacks:
            with suppress(psutil.Error):
                self._started.append(psutil.Process(process.pid))
        return process

    def _answer_all(self) -> None:
        assert self._listener
        try:
            while not self._closing.is_set():
                if call := self._listener.receive():
                    self._listener.answer(call, 0 if self._admits(call) else errno.EACCES)
                elif self.is_fenced:
                    self.has_cut_in = True
                else:  # it may have failed with EINTR, which Python takes for a connection under way
                    self._give_up("a signal interrupted the program while probe looked at a call of it")
        except Exception as error:
            self._give_up(f"its system calls could not be followed ({error})")
        finally:
            self._listener.close()

    def _admits(self, call: Syscall) -> bool:
        if call.kind is SyscallKind.EXECVE:
            if name := held_calls.privileged_program(call):
                self._give_up(f"the program runs {name}, which gains no privileges under a seccomp filter")
        elif call.kind is SyscallKind.SECCOMP:
            self._give_up("the program listens to system calls itself, and Linux allows one listener")
        elif call.kind is SyscallKind.FOREIGN:
            self._give_up("the program is built for another architecture")
            return not self.is_fenced
        else:
            try:
                is_sent, is_listed = call.kind is not SyscallKind.CONNECT, self._is_of_the_program(call)
                return all(
                    self.perimeter.admits(
                        peer, is_fenced=self.is_fenced, is_sent=is_sent, is_listed=is_listed
                    )
                    for peer in held_calls.peers(call)
                )
            except OSError:
                self.has_blind_spot = True
                if self.is_fenced:
                    self._give_up("the system does not let probe read the addresses that the program uses")
                return not self.is_fenced
        return True

    def _is_of_the_program(self, call: Syscall) -> bool:
        with suppress(OSError):
            return not self.is_preparing or os.getsid(call.thread) in self._sessions
        return True

    def _give_up(self, reason: str) -> None:
        if not (self._has_ended or self._closing.is_set()):
            self._has_ended = True
            self._loop.call_soon_threadsafe(self._fail, Hindered(reason))

    def _poll(self) -> None:
        """Look at the open connections now and then, which misses short ones."""
        while not self._closing.wait(_POLL_S):
            sockets = []
            for head in list(self._started):
                if not head.is_running():
                    self._started.remove(head)
                with suppress(psutil.Error):
                    for process in (head, *head.children(recursive=True)):
                        with suppress(psutil.Error):
                            sockets += process.net_connections("tcp")
            served = {each.laddr.port for each in sockets if each.laddr and each.status == psutil.CONN_LISTEN}
            for each in sockets:
                if each.raddr and each.laddr and each.laddr.port not in served:
                    self.perimeter.admits(
                        Address.at(ip_address(each.raddr.ip), each.raddr.port), is_fenced=False
                    )
