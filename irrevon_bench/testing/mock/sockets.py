"""Diverts one host's connections to a server on loopback, and stops those that cannot be diverted.

The clients keep their own pools, retries and errors, because only the making of a connection is replaced.
"""

import asyncio
import http.client
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, contextmanager, suppress
from functools import cache
from importlib import import_module
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from irrevon_bench.destinations.http.base import Handler
from irrevon_bench.drivers.wires.http.proxy import serving

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@contextmanager
def diverted(url: str, handle: Handler, stray: Callable[[str], None]) -> Iterator[None]:
    """`stray` is told of any other attempt to reach the host, which then fails."""
    parts = urlsplit(url)
    host, port = parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
    with ExitStack() as stack:
        server = cache(lambda: stack.enter_context(_server_thread(handle)))
        starting = threading.Lock()

        def server_port() -> int:
            with starting:
                return server()

        def connect(original: Callable[..., None]) -> Callable[..., None]:
            def replacement(connection: Any) -> None:
                tunnel = connection._tunnel_host, connection._tunnel_port
                if (host, port) not in ((connection.host, connection.port), tunnel):
                    return original(connection)
                connection.sock, connection.is_verified = socket.socket(), True
                connection.sock.connect(("127.0.0.1", server_port()))
                if isinstance(connection.timeout, int | float):
                    connection.sock.settimeout(connection.timeout)
                return None

            return replacement

        def connect_aiohttp(original: Callable[..., Any]) -> Callable[..., Any]:
            async def replacement(connector: Any, request: Any, *rest: Any, **named: Any) -> Any:
                if (request.url.host, request.url.port) != (host, port):
                    return await original(connector, request, *rest, **named)
                loop = asyncio.get_running_loop()
                return (await loop.create_connection(connector._factory, "127.0.0.1", server_port()))[1]

            return replacement

        def refuse(address: tuple[Any, ...]) -> None:
            name = address[0].decode() if isinstance(address[0], bytes) else str(address[0])
            # Other programs share a loopback address, so there only the port is ours.
            if name.lower() == host and (host not in _LOOPBACK or address[1:2] == (port,)):
                stray(f"a client that the fixture does not cover tried to reach {host}")
                raise ConnectionRefusedError(f"{host} is mocked")

        def guard_lookup(original: Callable[..., Any]) -> Callable[..., Any]:
            def replacement(host: Any, *rest: Any, **named: Any) -> Any:
                refuse((host, *rest[:1], named.get("port")))
                return original(host, *rest, **named)

            return replacement

        def guard_socket(original: Callable[..., Any]) -> Callable[..., Any]:
            def replacement(sock: socket.socket, address: Any) -> Any:
                if isinstance(address, tuple):
                    refuse(address)
                return original(sock, address)

            return replacement

        patches: list[tuple[object, str, Callable[[Any], Any]]] = [
            *((kind, "connect", connect) for kind in _connection_kinds()),
            *((socket, name, guard_lookup) for name in ("getaddrinfo", "gethostbyname", "gethostbyname_ex")),
            *((socket.socket, name, guard_socket) for name in ("connect", "connect_ex")),
        ]
        with suppress(ImportError):
            patches.append((import_module("aiohttp").TCPConnector, "_create_connection", connect_aiohttp))
        for owner, name, wrap in patches:
            stack.enter_context(patch.object(owner, name, wrap(getattr(owner, name))))
        bypass = {name: f"{host},{os.getenv(name, '')}" for name in ("no_proxy", "NO_PROXY")}
        stack.enter_context(patch.dict(os.environ, bypass))  # or a proxy would reach the host for them
        yield


def _connection_kinds() -> list[type]:
    """urllib is built on the first two. requests, and most SDKs, are built on urllib3."""
    kinds: list[type] = [http.client.HTTPConnection, http.client.HTTPSConnection]
    with suppress(ImportError):
        urllib3 = import_module("urllib3.connection")
        kinds += [urllib3.HTTPConnection, urllib3.HTTPSConnection]
    return kinds


@contextmanager
def _server_thread(handle: Handler) -> Iterator[int]:
    """Yields the port of a server that runs in a thread of its own."""
    loop, opened = asyncio.new_event_loop(), AsyncExitStack()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        origin = asyncio.run_coroutine_threadsafe(opened.enter_async_context(serving(handle)), loop).result()
        yield int(origin.rpartition(":")[2])
    finally:
        asyncio.run_coroutine_threadsafe(opened.aclose(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
