"""Joins a process that another thread started to the event loop, which can only adopt those it starts."""

import asyncio
import subprocess
import threading
from contextlib import suppress
from functools import partial


class Adopted(asyncio.SubprocessTransport):
    def __init__(self, process: "subprocess.Popen[bytes]", protocol: asyncio.SubprocessProtocol) -> None:
        super().__init__()
        self._process, self._protocol = process, protocol
        self._pipes: dict[int, asyncio.BaseTransport] = {}
        self._status: int | None = None

    async def connect(self) -> None:
        loop, process = asyncio.get_running_loop(), self._process

        def wait() -> None:
            status = process.wait()
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self._exited, status)

        self._protocol.connection_made(self)
        try:
            self._pipes[0], _ = await loop.connect_write_pipe(asyncio.Protocol, process.stdin)
            for fd, pipe in ((1, process.stdout), (2, process.stderr)):
                self._pipes[fd], _ = await loop.connect_read_pipe(partial(_Output, self._protocol, fd), pipe)
        except BaseException:
            process.kill()
            self.close()
            raise
        finally:  # only now, so that whoever started it hears of it before its end
            threading.Thread(target=wait, daemon=True).start()

    def get_pid(self) -> int:
        return self._process.pid

    def get_returncode(self) -> int | None:
        return self._status

    def get_pipe_transport(self, fd: int) -> asyncio.BaseTransport | None:
        return self._pipes.get(fd)

    def close(self) -> None:
        for pipe in self._pipes.values():
            pipe.close()

    def _exited(self, status: int) -> None:
        self._status = status
        self._protocol.process_exited()


class _Output(asyncio.Protocol):
    def __init__(self, protocol: asyncio.SubprocessProtocol, fd: int) -> None:
        self._protocol, self._fd = protocol, fd

    def data_received(self, data: bytes) -> None:
        self._protocol.pipe_data_received(self._fd, data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._protocol.pipe_connection_lost(self._fd, exc)
