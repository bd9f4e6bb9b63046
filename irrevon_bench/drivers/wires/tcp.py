"""The wire for any protocol on TCP. A step is a turn of the client, since it cannot know what commits."""

import time
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property

from irrevon_bench.drivers.wires.base import SILENCE, Answer, Asked, Front
from irrevon_bench.drivers.wires.links import Conduit, LinkExchange, printable
from irrevon_bench.drivers.wires.streams import Remote, Stream, StreamWire
from irrevon_bench.model.calls import Acceptance
from irrevon_bench.model.faults.blows import Meets
from irrevon_bench.support.errors import InputError

PAUSE_S = 0.002  # of the client, which ends its turn
QUIET_S = 0.2  # of the server, after which a turn counts as unanswered
MAX_TURN_BYTES = 2**20  # more is the next turn
NOTE = "the TCP wire does not know which turn commits, so only a witness can say what was done"


@dataclass
class TcpWire(StreamWire):
    async def open(self, name: str, url: str, port: int) -> Front:
        if "://" not in url:
            raise InputError("write that upstream with a host and a port, like tcp://127.0.0.1:3306")
        self.notes[NOTE] = None
        return await self.listen(name, url, port, None)

    async def converse(self, upstream: Remote, caller: Stream) -> None:
        with closing(_TcpLink(upstream, caller)) as link:
            await link.connect()  # at once, since the server may speak first
            number = 0
            while data := await link.next_turn():
                await self.handle(turn := _Turn(link, data, number := number + 1))
                if link.is_dropped or not turn.was_answered:
                    return
            await link.finish()


class _TcpLink(Conduit):
    is_withholding = False
    heard_bytes = 0  # from the server

    def take(self, data: bytes) -> None:
        self.heard_bytes += len(data)
        if self.is_withholding:
            self.withheld += data
        else:
            self.tell(data)

    def release(self) -> None:
        self.is_withholding = False
        super().release()

    async def next_turn(self) -> bytes:
        """What the caller sends until it pauses or the server speaks. Nothing, once either has left."""
        await self.until(lambda: self.unread or self.caller_left or self.server_left)
        data, heard_bytes, deadline_s = bytearray(), self.heard_bytes, time.monotonic() + QUIET_S
        while self.unread and len(data) < MAX_TURN_BYTES:
            data += self.read(MAX_TURN_BYTES - len(data))
            await self.until(lambda: self.unread or self.caller_left, PAUSE_S)
            if self.heard_bytes > heard_bytes or time.monotonic() > deadline_s:
                break
        return b"" if self.server_left else bytes(data)


class _Turn(LinkExchange):
    _link: _TcpLink

    def __init__(self, link: _TcpLink, data: bytes, number: int) -> None:
        super().__init__(link)
        self._data, self._number = data, number

    @cached_property
    def asked(self) -> Asked:
        name, fields = self._link.upstream.name, {"bytes": printable(self._data)}
        return Asked(name, "turn", (), fields, operation=str(self._number), is_bookkeeping=True)

    async def forward(self) -> Answer:
        link = self._link
        if not link.is_withholding:
            link.is_withholding = True
            return await self._send()
        # Only a silence tells the answer to a copy from the first one.
        await self._await_silence()
        first_bytes = len(link.withheld)
        answer = await self._send()
        await self._await_silence()
        del link.withheld[first_bytes:]
        return answer

    async def spoil(self, meets: Meets) -> Answer:
        self.drop()
        return SILENCE

    async def _send(self) -> Answer:
        link, heard_bytes = self._link, self._link.heard_bytes
        if link.server_left:
            return Answer(Acceptance.REFUSED, trouble=f"{link.upstream.origin} had closed the connection")
        await link.send(self._data)
        # A caller that goes on sending does not wait for an answer, so neither do we.
        await link.until(lambda: link.heard_bytes > heard_bytes or link.server_left or link.unread, QUIET_S)
        return Answer(Acceptance.ACCEPTED, "an answer" if link.heard_bytes > heard_bytes else "no answer")

    async def _await_silence(self) -> None:
        await self._link.until(lambda: self._link.server_left, QUIET_S)
