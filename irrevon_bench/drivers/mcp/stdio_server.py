"""Somebody's MCP server on stdio, behind an HTTP handler. One process serves every client."""

import asyncio
from itertools import count

import msgspec

from irrevon_bench.destinations.http.base import HttpRequest, HttpResponse
from irrevon_bench.drivers.mcp import Message, message_in
from irrevon_bench.drivers.processes.child import Child

_MAX_LINE_BYTES = 2**24


class StdioServer(Child):
    def __init__(self) -> None:
        super().__init__()
        self._ids, self._line = count(), b""
        self._awaited: dict[int, asyncio.Future[Message | None]] = {}
        self._greeting: Message | None = None

    async def handle(self, request: HttpRequest, port: int) -> HttpResponse | None:
        """Clients number their requests alike, so each gets a number of ours on its way."""
        message = message_in(request.body)
        if "id" not in message or "method" not in message:
            if message.get("method") == "notifications/initialized" and not self.gone:
                self.stdin.write(request.body.strip() + b"\n")
            return HttpResponse(202 if message else 400)
        is_greeting = message["method"] == "initialize"
        answer = (is_greeting and self._greeting) or await self._ask(message)
        if is_greeting:
            self._greeting = answer
        return HttpResponse(200, answer | {"id": message["id"]}) if answer else None

    async def _ask(self, message: Message) -> Message | None:
        if self.gone:
            return None
        number = next(self._ids)
        self._awaited[number] = asyncio.get_running_loop().create_future()
        self.stdin.write(msgspec.json.encode(message | {"id": number}) + b"\n")
        try:
            return await self._awaited[number]
        finally:
            del self._awaited[number]

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd != 1:
            self._keep(data)
            return
        *lines, rest = (self._line + data).split(b"\n")
        self._line = rest[-_MAX_LINE_BYTES:]
        for answer in map(message_in, lines):
            if "method" not in answer and isinstance(answer.get("id"), int):
                self._settle(answer["id"], answer)

    def connection_lost(self, exc: Exception | None) -> None:
        for number in self._awaited:
            self._settle(number, None)

    def _settle(self, number: int, answer: Message | None) -> None:
        if number in self._awaited and not self._awaited[number].done():
            self._awaited[number].set_result(answer)
