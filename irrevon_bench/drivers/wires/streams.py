"""The listener of a wire that stands on plain TCP. A subclass says only how one connection goes."""

import asyncio
from abc import abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from irrevon_bench.drivers.wires.base import Front, Wire
from irrevon_bench.drivers.wires.http.messages import Origin, refuse_raw_password
from irrevon_bench.support.errors import InputError

MAX_MESSAGE_BYTES = 64 * 2**20
HUNG_UP = (OSError, EOFError)  # asyncio.IncompleteReadError is the second


class Stream(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    @property
    def peer_port(self) -> int:
        return int((self.writer.get_extra_info("peername") or ("", 0))[1])


class Remote(NamedTuple):
    name: str
    url: str  # as it was typed
    origin: Origin | None  # None: it is simulated

    async def connect(self) -> Stream:
        assert self.origin
        return Stream(*await asyncio.open_connection(self.origin.host, self.origin.port))


@dataclass
class StreamWire(Wire):
    _servers: list[asyncio.Server] = field(default_factory=list)
    _conversations: set[asyncio.Task[None]] = field(default_factory=set)

    @abstractmethod
    async def converse(self, upstream: Remote, caller: Stream) -> None:
        """Serve one connection of the program until either side ends it. The caller's is closed after."""

    async def listen(self, name: str, url: str, port: int, usual_port: int | None) -> Front:
        """Listen in front of a URL, or of a simulated service if `url` is a bare scheme."""
        origin = _origin(url, usual_port) if "://" in url else None
        if origin:
            origin.require_allowed(allow_remote=self.allow_remote)
            if origin.is_loopback and origin.port == port:
                raise InputError(f"--port {port} is the upstream's own; the proxy needs another")
        try:
            server = await asyncio.start_server(self._served(Remote(name, url, origin)), "127.0.0.1", port)
        except OSError as error:
            raise InputError(f"cannot listen on port {port}: {error.strerror}") from None
        self._servers.append(server)
        self.perimeter.own_ports.add(port := server.sockets[0].getsockname()[1])
        parts = urlsplit(url if origin else f"{url}://")
        # No character in it means anything to a shell, except in a query that the user typed.
        user = quote(parts.netloc[: parts.netloc.rfind("@") + 1], safe="%:@")
        public = parts._replace(netloc=f"{user}127.0.0.1:{port}", path=quote(parts.path, safe="/%:@"))
        return Front(public.geturl(), port=origin.port if origin and origin.is_loopback else 0)

    async def close(self) -> None:
        for server in self._servers:
            server.close()
        for task in (tasks := list(self._conversations)):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _served(
        self, upstream: Remote
    ) -> Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]:
        async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            task = asyncio.current_task()
            assert task
            self._conversations.add(task)
            try:
                with suppress(*HUNG_UP, asyncio.CancelledError):
                    await self.converse(upstream, Stream(reader, writer))
            except Exception as error:
                self.fail(error)
            finally:
                self._conversations.discard(task)
                writer.close()

        return serve


def _origin(url: str, usual_port: int | None) -> Origin:
    scheme = url.partition(":")[0].lower()
    with suppress(ValueError):
        if (parts := urlsplit(url)).hostname and (port := parts.port or usual_port):
            return Origin(scheme, parts.hostname, port)
    refuse_raw_password(url)
    raise InputError(
        f"write that upstream with a host and a port, like {scheme}://127.0.0.1:{usual_port or 3306}"
    )
