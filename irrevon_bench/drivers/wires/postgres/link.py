"""The two sockets of one connection. The server's messages flow to the client, unless they are kept back."""

import asyncio
import re
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress

from irrevon_bench.drivers.wires.postgres.framing import FLUSH, Frame, Framer
from irrevon_bench.drivers.wires.postgres.session import PostgresSession, Round
from irrevon_bench.drivers.wires.streams import HUNG_UP, MAX_MESSAGE_BYTES, Stream
from irrevon_bench.support.errors import InputError

CHUNK_BYTES = 2**18
_WANTS_TLS = re.compile(r"no encryption|\b(SSL|TLS|sslmode)\b")


class PostgresLink:
    def __init__(self, caller: Stream, server: Stream) -> None:
        self.caller, self._server, self.session = caller, server, PostgresSession()
        self.is_dead = False  # the server's side
        self.is_read_only = False
        self.has_heard = False  # anything from the server
        self.is_mid_request = False  # the server has had part of an extended query, and may owe answers to it
        self.may_spill = False  # no fault will strike the reply that is kept, so a long one need not wait
        self._kept: list[Frame] | None = None
        self._kept_bytes = 0
        self._inbox, self._framer = deque[Frame](), Framer("the program")
        self._progress = asyncio.Event()

    async def next_message(self) -> Frame | None:
        """The client's next message, or None once it has gone or was dropped."""
        while not self._inbox:
            if not (data := await self.caller.reader.read(CHUNK_BYTES)):
                return None
            self._inbox += self._framer.feed(data)
        return None if self.caller.writer.is_closing() else self._inbox.popleft()

    async def caller_leaves(self) -> None:
        """Wait for the client's EOF. What it sends meanwhile waits for its turn."""
        waiting_bytes = 0
        with suppress(*HUNG_UP):
            while data := await self.caller.reader.read(CHUNK_BYTES):
                self._inbox += self._framer.feed(data)
                if (waiting_bytes := waiting_bytes + len(data)) > MAX_MESSAGE_BYTES:
                    await asyncio.shield(self.caller.writer.wait_closed())

    def tell(self, messages: Iterable[Frame]) -> None:
        if not self.caller.writer.is_closing():
            self.caller.writer.write(b"".join([each.raw for each in messages]))

    async def send(self, requests: Sequence[Round]) -> None:
        for each in requests:
            self.session.sent(each)
            self.is_mid_request = each.message.kind in "PBDEC"
        if not self._server.writer.is_closing():
            self._server.writer.write(b"".join([each.message.raw for each in requests]))
            with suppress(*HUNG_UP):
                await self._server.writer.drain()

    async def settle(self) -> None:
        """Wait until the server has answered all that it was sent, or waits for data, or has gone."""
        session = self.session
        if session.pending and session.pending[-1].message.kind == "E" and not session.is_copying:
            await self.send([Round(FLUSH)])
        while session.pending and not (session.is_copying or self.is_dead):
            self._progress.clear()
            await self._progress.wait()

    def keep(self) -> None:
        """Keep the server's messages from the client, until they are taken."""
        self._kept, self._kept_bytes, self.may_spill = [], 0, False

    def take(self) -> list[Frame]:
        kept, self._kept = self._kept or [], None
        return kept

    async def pump(self) -> None:
        """Read the server's messages until it hangs up."""
        framer = Framer("the upstream")
        try:
            with suppress(*HUNG_UP):
                while data := await self._server.reader.read(CHUNK_BYTES):
                    self.has_heard = True
                    await self._pass_on(framer.feed(data), len(data))
        finally:
            self.is_dead = True
            self._progress.set()
            if self._kept is None:
                self.caller.writer.close()

    async def _pass_on(self, messages: list[Frame], size_bytes: int) -> None:
        session = self.session
        if self._kept and self.may_spill and self._kept_bytes > CHUNK_BYTES:
            self.tell(self._kept)
            self._kept, self._kept_bytes = [], 0
        for each in messages:
            session.heard(each)
        if self._kept is None:
            self.tell(messages)
        else:
            self._kept += messages
            self._kept_bytes += size_bytes
            if self._kept_bytes > MAX_MESSAGE_BYTES and not self.may_spill:
                raise InputError(f"a write's reply is over {MAX_MESSAGE_BYTES >> 20} MiB, which is the limit")
        if not session.has_started and session.problem and _WANTS_TLS.search(session.problem.text):
            raise InputError(
                "the PostgreSQL server turned down a connection without TLS; allow one in its pg_hba.conf"
            )
        self._progress.set()
        with suppress(*HUNG_UP):  # a commit goes on after its client has died
            await self.caller.writer.drain()
