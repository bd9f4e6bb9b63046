"""Sends a request exactly once, exactly as it is given."""

import asyncio
import os
import ssl
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from urllib.parse import urlsplit

import h11

from irrevon_bench.drivers.wires.http.messages import (
    BROKEN,
    MAX_BODY_BYTES,
    Origin,
    Peer,
    Request,
    Response,
    TooLarge,
)
from irrevon_bench.support.errors import InputError

# A server may close an idle connection just as it is used, and the request could not then be sent again.
_REUSE_S = 0.2


class NoReply(Exception):
    """The service did not answer."""

    def __init__(self, what: str, *, may_have_arrived: bool = True) -> None:
        super().__init__(what)
        self.may_have_arrived = may_have_arrived


class Client:
    """One connection at a time, to one origin."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self._peer: Peer | None = None
        self._used_s = 0.0

    async def fetch(self, request: Request) -> Response:
        await self.send(request)
        response = await self.head()
        with self._failures():
            assert self._peer
            response.body = await self._peer.read_body()
        return response

    async def send(self, request: Request) -> None:
        with self._failures():
            peer, origin = self._peer, self.origin
            is_fresh = time.monotonic() - self._used_s < _REUSE_S
            if not (peer and is_fresh and not peer.reader.at_eof() and peer.go_on()):
                self.close()
                tls = _tls() if origin.scheme == "https" else None
                peer = Peer(h11.CLIENT, *await asyncio.open_connection(origin.host, origin.port, ssl=tls))
            self._peer = peer
            head = h11.Request(method=request.method, target=request.target, headers=request.headers)
            await peer.send(head, *([h11.Data(request.body)] if request.body else []), h11.EndOfMessage())

    async def head(self) -> Response:
        """The response without its body, which `next_chunk` then gives."""
        with self._failures():
            assert self._peer
            while isinstance(event := await self._peer.next_event(), h11.InformationalResponse):
                pass
            if not isinstance(event, h11.Response):
                raise ConnectionResetError
            self._used_s = time.monotonic()
            return Response(event.status_code, event.reason, headers=event.headers.raw_items())

    async def next_chunk(self) -> bytes | None:
        with self._failures():
            assert self._peer
            return await self._peer.next_chunk()

    def close(self) -> None:
        if self._peer:
            self._peer.close()
        self._peer = None

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (*BROKEN, TooLarge) as error:
            self.close()
            raise NoReply(
                f"{self.origin} {_what_it_did(error)}",
                may_have_arrived=not isinstance(error, ConnectionRefusedError),
            ) from None


async def fetch(origin: Origin, request: Request, timeout_s: float) -> Response:
    """One request, on a connection of its own."""
    client = Client(origin)
    try:
        async with asyncio.timeout(timeout_s):
            return await client.fetch(request)
    except TimeoutError:
        raise NoReply(f"{origin} did not answer within {timeout_s:g} s") from None
    finally:
        client.close()


def readiness(typed: str) -> Callable[[], Awaitable[bool]]:
    """Make a function that asks whether a port is open, or whether a URL gets an answer of its service."""
    origin = Origin.of(f"http://127.0.0.1:{typed}" if typed.isdecimal() else typed)
    if not origin.is_loopback:
        raise InputError("--ready must be a port or a URL on loopback, since --start runs on this machine")

    async def answers() -> bool:
        with suppress(NoReply, OSError):
            if typed.isdecimal():
                (await asyncio.open_connection(origin.host, origin.port))[1].close()
                return True
            target = urlsplit(typed)._replace(scheme="", netloc="").geturl() or "/"
            request = Request("GET", target, headers=[(b"Host", origin.authority.encode())])
            return (await fetch(origin, request, 2)).status not in (502, 503, 504)
        return False

    return answers


def _what_it_did(error: Exception) -> str:
    if isinstance(error, TooLarge):
        return f"sent a body over the limit of {MAX_BODY_BYTES // 2**20} MiB"
    if isinstance(error, ssl.SSLError):
        return f"failed the TLS handshake ({error.reason})"
    if isinstance(error, OSError) and not isinstance(error, ConnectionResetError | BrokenPipeError):
        reason = (
            os.strerror(error.errno or 0) if (error.errno or 0) > 0 else error.strerror or "no connection"
        )
        return f"could not be reached ({reason})"
    return "closed the connection without a whole HTTP reply"


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()
