"""SMTP as a wire, in front of a real server or a simulated one. A message commits at its final dot.

The login and the envelope go to the server as they come, so that the program hears its true answers. DATA
and the message wait here. So a server has nothing to deliver until the message is forwarded.
"""

import asyncio
import re
import ssl
from base64 import b64decode
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from irrevon_bench.drivers.processes.reaper import folder_of
from irrevon_bench.drivers.wires.authority import authority_of
from irrevon_bench.drivers.wires.base import SILENCE, Answer, Asked, Exchange, Front
from irrevon_bench.drivers.wires.mail import content_of, decoded
from irrevon_bench.drivers.wires.streams import HUNG_UP, MAX_MESSAGE_BYTES, Remote, Stream, StreamWire
from irrevon_bench.model.calls import Acceptance
from irrevon_bench.model.faults.blows import Meets
from irrevon_bench.support.errors import InputError

MAX_RECIPIENTS = 1000
GREETING_S, REPLY_S = 15, 120
_MAX_LINE_BYTES, _MAX_REPLY_LINES, _CHUNK_BYTES = 16_384, 100, 2**16
_TIER = "c3"  # a mail server keeps no keys, and has no lookup
_END = b"\r\n.\r\n"
_VERBS = re.compile(rb"EHLO|HELO|STARTTLS|AUTH|MAIL|RCPT|DATA|RSET|NOOP|VRFY|EXPN|HELP|QUIT|")
_REPLY_LINE = re.compile(rb"([2-5]\d\d)(?:([ -])(.*))?", re.DOTALL)
_PATH = re.compile(rb'[^:]*:\s*(?:<((?:"(?:[^"\\]|\\.)*"|[^">])*)>|(\S*))')
_PASSED_ON = (b"8BITMIME", b"SMTPUTF8", b"DSN")  # extensions that need nothing of the wire
_PROMPTS = {b"PLAIN": [b""], b"LOGIN": [b"VXNlcm5hbWU6", b"UGFzc3dvcmQ6"]}  # "Username:" and "Password:"
_NO_TLS = "TLS from the first byte (smtps) is not supported; use smtp://, with STARTTLS or without"


class SmtpReply(NamedTuple):
    code: int
    text: bytes  # its lines, joined by line feeds

    @property
    def ok(self) -> bool:
        return self.code < 300

    @property
    def answer(self) -> Answer:
        return Answer(Acceptance.ACCEPTED if self.ok else Acceptance.REFUSED, str(self.code), made=self.ok)

    def __bytes__(self) -> bytes:
        *first, last = self.text.split(b"\n")
        return b"".join(
            [*(b"%d-%s\r\n" % (self.code, each) for each in first), b"%d %s\r\n" % (self.code, last)]
        )


_OK, _OUT_OF_TURN = SmtpReply(250, b"OK"), SmtpReply(503, b"Bad sequence of commands")
_ERRORS = {
    Meets.ERROR: SmtpReply(451, b"4.3.0 Local error in processing"),
    Meets.THROTTLING: SmtpReply(450, b"4.7.1 Too many messages, try again later"),
    Meets.OUTAGE: SmtpReply(421, b"4.3.2 Service not available, closing the connection"),
}


class _Peer:
    """One connection. It has a buffer of its own, so that waiting for its end loses no pipelined command."""

    def __init__(self, stream: Stream) -> None:
        self.stream, self.port, self.has_tls = stream, stream.peer_port, False
        self._buffer, self._socket = bytearray(), stream.writer.transport

    async def first_byte(self) -> bytes:
        if not self._buffer:
            await self._fill()
        return bytes(self._buffer[:1])

    async def line(self) -> bytes:
        while (end := self._buffer.find(b"\n", 0, _MAX_LINE_BYTES)) < 0:
            if len(self._buffer) >= _MAX_LINE_BYTES:
                raise InputError(f"an SMTP command or reply was over the limit of {_MAX_LINE_BYTES:,} bytes")
            await self._fill()
        return self._take(end + 1).rstrip(b"\r\n")

    async def message(self) -> bytes | None:
        """Read to the final dot, and keep it and the stuffed ones. None: the message was over the limit."""
        self._buffer[:0] = b"\r\n"  # so an empty message ends as any other does
        searched = skipped = 0
        while (end := self._buffer.find(_END, searched)) < 0:
            searched = max(0, len(self._buffer) - len(_END))
            if skipped + searched > MAX_MESSAGE_BYTES:
                del self._buffer[:searched]
                skipped, searched = skipped + searched, 0
            await self._fill()
        self._take(2)
        message = self._take(end + len(_END) - 2)
        return message if skipped + end <= MAX_MESSAGE_BYTES else None

    async def leaves(self) -> None:
        with suppress(*HUNG_UP):
            while len(self._buffer) < MAX_MESSAGE_BYTES:
                await self._fill()
            await self.stream.writer.wait_closed()

    async def send(self, data: bytes) -> None:
        if self._socket.is_closing():
            raise ConnectionResetError
        self.stream.writer.write(data)
        await self.stream.writer.drain()

    async def start_tls(self, tls: ssl.SSLContext, host: str | None = None) -> None:
        self._buffer.clear()  # what came before the handshake must not count after it
        await self.stream.writer.start_tls(tls, server_hostname=host)
        self.has_tls = True

    @property
    def is_closed(self) -> bool:
        return self._socket.is_closing()

    def close(self) -> None:
        self.stream.writer.close()
        self._socket.close()  # TLS alone would wait for the other side to agree

    async def _fill(self) -> None:
        if not (data := await self.stream.reader.read(_CHUNK_BYTES)):
            raise EOFError
        self._buffer += data

    def _take(self, length: int) -> bytes:
        taken = bytes(memoryview(self._buffer)[:length])
        del self._buffer[:length]
        return taken


@dataclass
class _Mail:
    sender: bytes  # the MAIL command
    recipients: list[bytes] = field(default_factory=list)  # each RCPT command that the server accepted
    message: bytes = b""


class _Unreachable(Exception):
    """The server got no message, for this reason."""


class _Server:
    """The simulated server, which accepts everything."""

    may_offer_tls = True

    async def greet(self) -> SmtpReply:
        return SmtpReply(220, b"localhost ESMTP")

    async def hello(self, command: bytes) -> SmtpReply:
        return SmtpReply(250, b"localhost\n8BITMIME\nSMTPUTF8\nAUTH PLAIN LOGIN")

    async def log_in(self, lines: Sequence[bytes]) -> SmtpReply:
        return SmtpReply(235, b"Authenticated")

    async def ask(self, command: bytes) -> SmtpReply:
        return _OK

    async def deliver(self, mail: _Mail) -> SmtpReply | None:
        """None: the message was sent, and no reply came."""
        return _OK

    async def close(self) -> None:
        pass


class _RealServer(_Server):
    """One caller's connection to a real server, which is renewed if a message needs that.

    Until the server is reached, the simulated one answers for it as far as the message. That fails, and so
    the trial learns why.
    """

    def __init__(self, upstream: Remote) -> None:
        assert upstream.origin
        self._upstream, self._origin = upstream, upstream.origin
        self._peer: _Peer | None = None
        self._hello, self._login = b"EHLO localhost", list[bytes]()
        self._has_envelope = False  # the server has a sender, and has had no message for it yet

    async def greet(self) -> SmtpReply:
        with suppress(*HUNG_UP):
            return await self._connect()
        self._hang_up()
        return await super().greet()

    async def hello(self, command: bytes) -> SmtpReply:
        self._hello, self._has_envelope = command, False
        if self._peer:
            with suppress(ssl.SSLError):
                return await self._introduce()
            self._hang_up()
        return await super().hello(command)

    async def log_in(self, lines: Sequence[bytes]) -> SmtpReply:
        reply = await (self._log_in(lines) if self._peer else super().log_in(lines))
        self._login = list(lines) if reply.ok else self._login
        return reply

    async def ask(self, command: bytes) -> SmtpReply:
        if not self._peer:
            return await super().ask(command)
        verb = command[:4].upper()
        if verb == b"MAIL" and self._has_envelope:  # the last message was never forwarded
            await self.ask(b"RSET")
        reply = await self._say(command)
        if reply.ok and verb in (b"MAIL", b"RSET"):
            self._has_envelope = verb == b"MAIL"
        return reply

    async def deliver(self, mail: _Mail) -> SmtpReply | None:
        if (reply := await self._make_ready(mail)).code != 354:
            return reply
        self._has_envelope = False
        with suppress(*HUNG_UP):
            return await self._say(mail.message, b"")
        self._hang_up()
        return None

    async def close(self) -> None:
        with suppress(*HUNG_UP):
            if self._peer and not self._peer.is_closed:
                self._peer.stream.writer.write(b"QUIT\r\n")
        self._hang_up()

    async def _make_ready(self, mail: _Mail) -> SmtpReply:
        """Bring the server to wait for the message. It may have tired of a connection that was held."""
        with suppress(*HUNG_UP):
            if self._peer and (reply := await self._begin(mail)).code != 421:
                return reply
        self._hang_up()
        try:
            if (reply := await self._connect()).ok and (reply := await self._introduce()).ok and self._login:
                reply = await self._log_in(self._login)
            return await self._begin(mail) if reply.ok else reply
        except HUNG_UP as error:
            self._hang_up()
            why = "failed the TLS handshake" if isinstance(error, ssl.SSLError) else "could not be reached"
            raise _Unreachable(f"{self._origin} {why}") from None

    async def _begin(self, mail: _Mail) -> SmtpReply:
        for command in () if self._has_envelope else (mail.sender, *mail.recipients):
            if not (reply := await self.ask(command)).ok:
                return reply
        if (reply := await self._say(b"DATA")).ok:
            raise InputError(f"{self._origin} answered DATA with {reply.code}, which SMTP does not allow")
        return reply

    async def _connect(self) -> SmtpReply:
        async with asyncio.timeout(GREETING_S):
            self._peer = _Peer(await self._upstream.connect())
        try:
            async with asyncio.timeout(GREETING_S):
                return await self._hear()
        except TimeoutError:
            raise InputError(f"{self._origin} sent no SMTP greeting in {GREETING_S} s; {_NO_TLS}") from None

    async def _introduce(self) -> SmtpReply:
        assert self._peer
        reply = await self._say(b"EHLO" + self._hello[4:])
        if not reply.ok and self._hello[:4].upper() == b"HELO":
            return await self._say(self._hello)
        if b"STARTTLS" in _extensions(reply) and not self._peer.has_tls and (await self._say(b"STARTTLS")).ok:
            await self._peer.start_tls(self._tls(), self._origin.host)
            return await self._introduce()
        # Or a program that insists on TLS would have its password sent over a network in the clear.
        self.may_offer_tls = self._origin.is_loopback or self._peer.has_tls
        return reply

    def _tls(self) -> ssl.SSLContext:
        """A server on loopback seldom has a certificate that anybody has signed, so it needs none."""
        if not self._origin.is_loopback:
            return ssl.create_default_context()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        return tls

    async def _log_in(self, lines: Sequence[bytes]) -> SmtpReply:
        for line in (*lines, b"*"):  # the star gives up, if the server wants more
            if (reply := await self._say(line)).code != 334:
                break
        return reply

    async def _say(self, data: bytes, end: bytes = b"\r\n") -> SmtpReply:
        assert self._peer
        async with asyncio.timeout(REPLY_S):
            await self._peer.send(data + end)
            return await self._hear()

    async def _hear(self) -> SmtpReply:
        assert self._peer
        lines = list[bytes]()
        while len(lines) < _MAX_REPLY_LINES and (await self._peer.first_byte()).isdigit():
            if not (found := _REPLY_LINE.fullmatch(await self._peer.line())):
                break
            lines.append(found[3] or b"")
            if found[2] != b"-":
                return SmtpReply(int(found[1]), b"\n".join(lines))
        raise InputError(f"{self._origin} does not speak SMTP; for another protocol, write tcp://HOST:PORT")

    def _hang_up(self) -> None:
        if self._peer:
            self._peer.close()
        self._peer, self._has_envelope = None, False


class _Conversation:
    """One connection of the program. Commands are answered in turn, which is all that PIPELINING needs."""

    def __init__(self, wire: "SmtpWire", name: str, caller: _Peer, server: _Server) -> None:
        self.name, self.caller, self.server, self._wire = name, caller, server, wire
        self.credentials: dict[str, str] = {}
        self._mail: _Mail | None = None

    async def run(self) -> None:
        await self.tell(await self.server.greet())
        if (first := await self.caller.first_byte()) == b"\x16":
            raise InputError(f"the program began with a TLS hello, but {_NO_TLS}")
        line = await self.caller.line() if first.isalpha() or first.isspace() else first
        if not _VERBS.fullmatch(_verb(line)):
            raise InputError("the program sent something else than SMTP to an smtp upstream")
        while True:
            if reply := await self._obey(line):
                await self.tell(reply)
            if self.caller.is_closed:
                return
            line = await self.caller.line()

    async def tell(self, reply: SmtpReply) -> None:
        with suppress(*HUNG_UP):
            await self.caller.send(bytes(reply))
        if reply.code in (221, 421):
            self.caller.close()

    async def _obey(self, line: bytes) -> SmtpReply | None:
        match _verb(line):
            case b"EHLO" | b"HELO":
                return await self._hello(line)
            case b"STARTTLS":
                return await self._start_tls()
            case b"AUTH":
                return await self._log_in(*line.split()[1:3])
            case b"MAIL" | b"RCPT" | b"RSET":
                return await self._address(line)
            case b"DATA":
                return await self._take_message()
            case b"NOOP" | b"VRFY" | b"EXPN" | b"HELP":
                return await self.server.ask(line)
            case b"QUIT":
                return SmtpReply(221, b"Bye")
        return SmtpReply(502, b"Command not implemented")  # so no message passes unseen, as one by BDAT would

    async def _hello(self, line: bytes) -> SmtpReply:
        self._mail = None
        if not (reply := await self.server.hello(line)).ok:
            return reply
        name, theirs = reply.text.partition(b"\n")[0], _extensions(reply)
        if _verb(line) == b"HELO":
            return SmtpReply(250, name)
        sizes = [int(each) for each in theirs.get(b"SIZE", ()) if each.isdigit() and int(each)]
        ours = [b"PIPELINING", b"SIZE %d" % min([MAX_MESSAGE_BYTES, *sizes])]
        ours += [each for each in _PASSED_ON if each in theirs]
        ours += [b"STARTTLS"] if self._offers_tls else []
        if logins := [each for each in _PROMPTS if each in theirs.get(b"AUTH", ())]:
            ours.append(b" ".join([b"AUTH", *logins]))
        return SmtpReply(250, b"\n".join([name, *ours]))

    @property
    def _offers_tls(self) -> bool:
        return self.server.may_offer_tls and not self.caller.has_tls

    async def _start_tls(self) -> SmtpReply | None:
        if not self._offers_tls:
            return _OUT_OF_TURN
        self._mail = None
        await self.tell(SmtpReply(220, b"Ready to start TLS"))
        try:
            await self.caller.start_tls(self._wire.tls)
        except HUNG_UP:
            self._wire.notes["the program broke off STARTTLS; let it trust the file in SSL_CERT_FILE"] = None
            raise
        return None

    async def _log_in(self, mechanism: bytes = b"", *given: bytes) -> SmtpReply:
        if (prompts := _PROMPTS.get(mechanism.upper())) is None:
            return SmtpReply(504, b"Only PLAIN and LOGIN are supported")
        responses = list(given)
        for prompt in prompts[len(given) :]:
            await self.tell(SmtpReply(334, prompt))
            responses.append(await self.caller.line())
            if responses[-1] == b"*":
                return SmtpReply(501, b"Cancelled")
        try:
            plain = [part for each in responses for part in b64decode(each).split(b"\0")]
        except ValueError:
            return SmtpReply(501, b"Cannot decode that")
        # A program's debugging output shows them encoded.
        self.credentials = {f"login_{n}": decoded(each) for n, each in enumerate([*plain, *responses])}
        return await self.server.log_in([b"AUTH " + mechanism, *responses])

    async def _address(self, line: bytes) -> SmtpReply:
        verb, mail = _verb(line), self._mail
        if (verb == b"MAIL" and mail) or (verb == b"RCPT" and not mail):
            return _OUT_OF_TURN
        if verb != b"RSET" and not _PATH.match(line):
            return SmtpReply(501, b"Syntax error")
        if verb == b"RCPT" and mail and len(mail.recipients) >= MAX_RECIPIENTS:
            return SmtpReply(452, b"Too many recipients")
        if (reply := await self.server.ask(line)).ok:
            if verb == b"RCPT" and mail:
                mail.recipients.append(line)
            else:
                self._mail = _Mail(line) if verb == b"MAIL" else None
        return reply

    async def _take_message(self) -> SmtpReply | None:
        if not ((mail := self._mail) and mail.recipients):
            return SmtpReply(554, b"No valid recipients") if mail else _OUT_OF_TURN
        await self.tell(SmtpReply(354, b"End with <CRLF>.<CRLF>"))
        self._mail, message = None, await self.caller.message()
        if message is None:
            self._wire.notes[f"a mail over the limit of {MAX_MESSAGE_BYTES // 2**20} MiB was refused"] = None
            return SmtpReply(552, b"Message too large")
        await self._wire.handle(exchange := _MailExchange(self, replace(mail, message=message)))
        if not exchange.was_answered:
            exchange.drop()
        return None


class _MailExchange(Exchange):
    def __init__(self, conversation: _Conversation, mail: _Mail) -> None:
        self.port, self.was_answered = conversation.caller.port, False
        self._conversation, self._mail = conversation, mail
        self._first: SmtpReply | None = None

    @cached_property
    def asked(self) -> Asked:
        recipients = dict.fromkeys(map(_path, self._mail.recipients))
        fields = {"from": _path(self._mail.sender), **content_of(self._mail.message)}
        fields |= {f"to.{number}": each for number, each in enumerate(recipients)}
        name, login = self._conversation.name, self._conversation.credentials
        # One recipient is a batch too: the same mail to somebody else is no resend.
        return Asked(name, "MAIL", (), fields, spellable=tuple(_ERRORS), is_batch=True, credentials=login)

    async def forward(self) -> Answer:
        try:
            reply = await self._conversation.server.deliver(self._mail)
        except _Unreachable as why:
            return Answer(Acceptance.REFUSED, made=False, trouble=str(why))
        self._first = self._first or reply
        return reply.answer if reply else SILENCE

    async def reply(self) -> None:
        if self._first:
            await self._tell(self._first)

    async def spoil(self, meets: Meets) -> Answer:
        await self._tell(_ERRORS[meets])
        return _ERRORS[meets].answer

    async def turn_away(self, reason: str) -> None:
        await self._tell(SmtpReply(554, reason.encode()))

    def drop(self) -> None:
        self._conversation.caller.close()

    async def caller_leaves(self) -> None:
        await self._conversation.caller.leaves()

    async def _tell(self, reply: SmtpReply) -> None:
        self.was_answered = True
        await self._conversation.tell(reply)


@dataclass
class SmtpWire(StreamWire):
    tls: ssl.SSLContext = field(init=False)

    async def open(self, name: str, url: str, port: int) -> Front:
        if url.lower().startswith("smtps"):
            raise InputError(_NO_TLS)
        is_real = "://" in url
        if not is_real and url.lower() != "smtp":
            raise InputError("write smtp for a simulated mail server, or smtp://HOST:PORT for a real one")
        authority = authority_of(folder_of(self.supervisor.environment))
        self.tls = authority.server_for("127.0.0.1", "localhost")
        front = (await self.listen(name, url, port, 25))._replace(variables=authority.trusted_as_well())
        return front._replace(tier=_TIER) if is_real else front._replace(simulates=_TIER)

    async def converse(self, upstream: Remote, caller: Stream) -> None:
        peer, server = _Peer(caller), _RealServer(upstream) if upstream.origin else _Server()
        try:
            await _Conversation(self, upstream.name, peer, server).run()
        finally:
            await server.close()
            peer.close()


def _verb(line: bytes) -> bytes:
    return line.partition(b" ")[0].upper()


def _path(command: bytes) -> str:
    found = _PATH.match(command)
    assert found
    return decoded(found[1] or found[2] or b"")


def _extensions(hello: SmtpReply) -> dict[bytes, list[bytes]]:
    lines = (each.split() for each in hello.text.upper().split(b"\n")[1:])
    return {words[0]: words[1:] for words in lines if words}
