"""A child process at the head of a process group of its own: how it ended, and the end of what it printed."""

import asyncio
import os
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, Self, cast

import psutil

from irrevon_bench.drivers.processes.adopted import Adopted
from irrevon_bench.drivers.processes.lookout import Lookout
from irrevon_bench.model.events import StopReason
from irrevon_bench.model.trial import GRACE_S
from irrevon_bench.support.errors import InputError

KEPT_LOG_BYTES = 8192
# In the arguments of a process that only relays for its parent. MCP clients give it a group of its own.
RELAY_MARK = "--irrevon-relay"


class Failure(NamedTuple):
    reason: StopReason
    detail: str


class Child(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.log = bytearray()  # the end of it
        self.gone = False
        self.exited = asyncio.Event()
        self.failure: Failure | None = None  # None: it still runs, or it exited 0
        self.is_terminated = self.was_killed = False
        self._open_pipes = {1, 2}
        self.on_end: Callable[[Child], None] = lambda _: None  # called once, at its kill or its exit
        self._group_lives = True
        self._grace: asyncio.TimerHandle | None = None

    @classmethod
    async def start(
        cls, command: Sequence[str], environment: Mapping[str, str], lookout: Lookout | None = None
    ) -> Self:
        loop = asyncio.get_running_loop()
        try:
            if lookout:
                await Adopted(lookout.start(command, environment), process := cls()).connect()
            else:
                _, process = await loop.subprocess_exec(
                    cls, *command, env=environment, start_new_session=True
                )
        except OSError as error:
            hint = "; give the program and its arguments as separate words" if " " in command[0] else ""
            if "/" not in command[0] and os.access(command[0], os.F_OK):
                hint = f"; put its interpreter first, or write ./{command[0]}"
            raise InputError(f"cannot start {command[0]!r}: {error.strerror}{hint}") from None
        return process

    @property
    def status(self) -> int | None:
        return self._transport.get_returncode()

    @property
    def was_struck(self) -> bool:
        """Whether it ended, or is about to, by a signal of ours."""
        return self.is_terminated or self.was_killed

    @property
    def is_silent(self) -> bool:
        """Whether it, and all that inherited its output, have closed that."""
        return not self._open_pipes

    @property
    def stdin(self) -> asyncio.WriteTransport:
        return cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))

    @property
    def output(self) -> str:
        """Its last whole lines. Half a line could hold half a credential, which nothing would recognise."""
        text = self.log.decode(errors="replace")
        return text.partition("\n")[2] if len(self.log) >= KEPT_LOG_BYTES else text

    def members(self) -> list[psutil.Process]:
        """The processes that a signal to its group would strike."""
        found = []
        for pid in psutil.pids() if self._group_lives else ():
            with suppress(OSError, psutil.Error):
                if (
                    os.getpgid(pid) == self.pid
                    and (each := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE
                ):
                    found.append(each)
        return found

    def has_socket(self, port: int, *, beyond_its_group: bool = False) -> bool:
        """Whether a member of its group, or else any descendant, has a TCP socket on this local port."""
        members = self.members()
        return bool(
            socket_owner(members, port) or socket_owner(_descendants(members, beyond_its_group), port)
        )

    def signal(self, number: int) -> None:
        """Send a signal to its whole process group."""
        if self._group_lives:
            try:
                os.killpg(self.pid, number)
            except (ProcessLookupError, PermissionError):
                self._group_lives = False  # and from now on its number may be somebody else's

    def terminate(self) -> None:
        """Send SIGTERM now, and SIGKILL after the grace."""
        self.is_terminated = True
        self.signal(signal.SIGTERM)
        self._grace = asyncio.get_running_loop().call_later(GRACE_S, self.kill, f"{GRACE_S} s after SIGTERM")

    def kill(self, detail: str = "", reason: StopReason = StopReason.KILLED) -> None:
        Child.signal(self, signal.SIGKILL)
        self.was_killed = True
        self._group_lives = False
        self._end(Failure(reason, detail))

    async def close(self) -> None:
        """Kill whatever is left of it, which is no event of any trial."""
        self.on_end = lambda _: None
        if self._grace:
            self._grace.cancel()
        self.kill()
        await self.exited.wait()
        self._transport.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        self.pid = self._transport.get_pid()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._keep(data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._open_pipes.discard(fd)

    def process_exited(self) -> None:
        Child.signal(self, 0)
        if self.status and self.is_terminated:
            self.kill("by SIGTERM")
        self._end(Failure(StopReason.THREW, f"exit {self.status}") if self.status else None)
        self.exited.set()

    def _end(self, failure: Failure | None) -> None:
        if not self.gone:
            self.gone, self.failure = True, failure
            self.on_end(self)

    def _keep(self, data: bytes) -> None:
        self.log += data[-KEPT_LOG_BYTES:]
        del self.log[:-KEPT_LOG_BYTES]


def _descendants(parents: list[psutil.Process], every: bool) -> list[psutil.Process]:
    found = []
    for parent in parents:
        with suppress(psutil.Error):
            found += [each for each in parent.children(every) if every or RELAY_MARK in each.cmdline()]
    return found


def socket_owner(processes: list[psutil.Process], port: int) -> psutil.Process | None:
    """Find the one among these that has a TCP socket on this local port."""
    for process in processes:
        with suppress(psutil.Error):
            if any(each.laddr and each.laddr.port == port for each in process.net_connections("tcp")):
                return process
    return None
