"""The messages of PostgreSQL's protocol, version 3, to and from bytes. Nothing here touches a socket."""

import re
import struct
from typing import NamedTuple

from irrevon_bench.drivers.wires.streams import MAX_MESSAGE_BYTES
from irrevon_bench.support.errors import InputError

MAX_VALUES, MAX_VALUE_BYTES = 100, 4096  # that are kept of one statement
_TEXT = re.compile(r"[^\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ufffd]+")


class Frame(NamedTuple):
    kind: str  # one letter, whose meaning depends on who sent it
    raw: bytes

    @classmethod
    def of(cls, kind: str, body: bytes = b"") -> "Frame":
        return cls(kind, kind.encode() + (len(body) + 4).to_bytes(4) + body)

    def strings(self, count: int, start: int = 0) -> list[str]:
        """The strings that follow each other in its body, from this offset."""
        found = self.raw[5 + start :].split(b"\0", count)
        if len(found) <= count:
            raise _malformed()
        return [each.decode(errors="replace") for each in found[:count]]


SYNC, FLUSH, IDLE = Frame.of("S"), Frame.of("H"), Frame.of("Z", b"I")


class Framer:
    """Cuts one direction of a connection into messages."""

    def __init__(self, sender: str) -> None:
        self._sender, self._buffer = sender, bytearray()

    def feed(self, data: bytes) -> list[Frame]:
        """The messages that these bytes complete."""
        buffer, start, found = self._buffer, 0, []
        buffer += data
        while len(buffer) - start >= 5:
            kind, length = struct.unpack_from("!BI", buffer, start)
            if length < 4 or not chr(kind).isalnum():
                raise InputError(f"{self._sender} does not speak PostgreSQL's protocol; try tcp://HOST:PORT")
            if length > MAX_MESSAGE_BYTES:
                raise InputError(
                    f"{self._sender} sent a message of over {MAX_MESSAGE_BYTES >> 20} MiB, which is the "
                    "limit, or does not speak PostgreSQL's protocol"
                )
            if (end := start + 1 + length) > len(buffer):
                break
            found.append(Frame(chr(kind), bytes(buffer[start:end])))
            start = end
        del buffer[:start]
        return found


class Problem(NamedTuple):
    """An ErrorResponse."""

    severity: str
    code: str
    text: str  # may quote a value, so it is never shown

    @classmethod
    def read(cls, message: Frame) -> "Problem":
        parts = {each[:1]: each[1:] for each in message.raw[5:].decode(errors="replace").split("\0")}
        return cls(parts.get("V") or parts.get("S", ""), parts.get("C", ""), parts.get("M", ""))

    @property
    def is_fatal(self) -> bool:
        return self.severity in ("FATAL", "PANIC")

    @property
    def said(self) -> str:
        return f"{self.severity} {self.code}"

    @property
    def message(self) -> Frame:
        return Frame.of("E", f"S{self.severity}\0V{self.severity}\0C{self.code}\0M{self.text}\0\0".encode())


def parameters(bind: Frame) -> list[str]:
    """The first values of a Bind. One that is null, or binary and no text, is empty."""
    raw = bind.raw
    try:
        start = raw.index(0, raw.index(0, 5) + 1) + 1
        (count,) = struct.unpack_from("!H", raw, start)
        is_binary = struct.unpack_from(f"!{count}H", raw, start + 2)
        return [
            _printable(value) if is_binary and is_binary[place % count] else value.decode(errors="replace")
            for place, value in enumerate(_values(raw, start + 2 + 2 * count))
        ]
    except (ValueError, struct.error):
        raise _malformed() from None


def columns(row: Frame) -> list[str]:
    """The first values of a DataRow. A binary one is most often an id, so it is written as a number."""
    return [
        _printable(value) or (str(int.from_bytes(value)) if len(value) in (2, 4, 8) else value.hex())
        for value in _values(row.raw, 5)
    ]


def copied(data: Frame) -> list[str]:
    """The first runs of text in a CopyData, whatever its format."""
    runs = re.findall(r"[^\x00-\x1f\ufffd]+", data.raw[5 : 5 + MAX_VALUE_BYTES].decode(errors="replace"))
    return runs[:MAX_VALUES]


_OWN_NAME = b"irrevon\0"
CLOSE_OWN = Frame.of("C", b"S" + _OWN_NAME)


def own_statement(sql: str) -> list[Frame]:
    """Messages that run a statement. Unlike a Query, they spare the client's unnamed statement."""
    return [
        Frame.of("P", _OWN_NAME + sql.encode() + bytes(3)),
        Frame.of("B", b"\0" + _OWN_NAME + bytes(6)),
        Frame.of("E", bytes(5)),
        CLOSE_OWN,
        SYNC,
    ]


def _values(raw: bytes, start: int) -> list[bytes]:
    (count,), start, found = struct.unpack_from("!H", raw, start), start + 2, []
    for _ in range(min(count, MAX_VALUES)):
        length, start = max(0, struct.unpack_from("!i", raw, start)[0]), start + 4
        found.append(raw[start : start + min(length, MAX_VALUE_BYTES)])
        start += length
    return found


def _printable(value: bytes) -> str:
    text = value.decode(errors="replace")
    text = text.rstrip("\ufffd") if len(value) == MAX_VALUE_BYTES else text  # the cut may split a character
    text = text[1:] if text.startswith(("\1{", "\1[", '\1"')) else text  # jsonb begins with its version
    return text if _TEXT.fullmatch(text) else ""


def _malformed() -> InputError:
    return InputError("a malformed PostgreSQL message came; for another protocol, write tcp://HOST:PORT")
