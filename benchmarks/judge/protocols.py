"""The least of PostgreSQL, SQLite, Redis and SMTP that an application needs.

Real client libraries take longer to import than a whole order takes to place.
"""

from __future__ import annotations

import _socket
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Refused(Exception):
    """The server answered with an error."""


class Conflict(Refused):
    """A unique constraint turned a row down."""


class Connection:
    def __init__(self, url: str) -> None:
        host, port = url.split("/")[2].rpartition("@")[2].split(":")
        self.socket = _socket.socket()
        self.socket.connect((host, int(port)))
        self.stream = os.fdopen(os.dup(self.socket.fileno()), "rb")

    def read(self, size: int) -> bytes:
        if len(data := self.stream.read(size)) < size:
            raise ConnectionError
        return data

    def line(self) -> str:
        if not (data := self.stream.readline()).endswith(b"\n"):
            raise ConnectionError
        return data.decode().rstrip()

    def close(self) -> None:
        self.stream.close()
        self.socket.close()


def _framed(kind: bytes, body: bytes) -> bytes:
    return kind + (len(body) + 4).to_bytes(4) + body


class Postgres(Connection):
    def __init__(self, url: str, extended: bool = False) -> None:
        super().__init__(url)
        self.extended = extended
        login = f"user\0app\0database\0{url.rpartition('/')[2]}\0\0"
        self._ask(_framed(b"", b"\0\3\0\0" + login.encode()))

    def sql(self, statement: str, value: str = "") -> list[str]:
        """Run a statement in which `?` stands for the value, and return the first column of its rows."""
        if not (self.extended and "?" in statement):
            return self._ask(_framed(b"Q", statement.replace("?", f"'{value}'").encode() + b"\0"))
        return self._ask(
            _framed(b"P", f"\0{statement.replace('?', '$1')}\0\0\1\0\0\0\x19".encode())  # 0x19 is text
            + _framed(b"B", b"\0\0\0\0\0\1" + len(value).to_bytes(4) + value.encode() + b"\0\0")
            + _framed(b"E", bytes(5))
            + _framed(b"S", b"")
        )

    def _ask(self, request: bytes) -> list[str]:
        self.socket.sendall(request)
        rows, error = [], b""
        while True:
            kind = self.read(1)
            body = self.read(int.from_bytes(self.read(4)) - 4)
            if kind == b"D":
                rows.append(body[6 : 6 + int.from_bytes(body[2:6])].decode())
            elif kind == b"E":
                error = body
            elif kind == b"Z" and error:
                raise (Conflict if b"\0C23505\0" in error else Refused)(error)
            elif kind == b"Z":
                return rows


class Sqlite:
    def __init__(self, url: str) -> None:
        import sqlite3

        self.module = sqlite3
        self.connection = sqlite3.connect(url.removeprefix("sqlite:///"), timeout=20, isolation_level=None)
        self.connection.execute("PRAGMA synchronous = OFF")

    def sql(self, statement: str, value: str = "") -> list[str]:
        try:
            return [str(row[0]) for row in self.connection.execute(statement, [value] * statement.count("?"))]
        except self.module.IntegrityError as error:
            raise Conflict(error) from None
        except self.module.OperationalError as error:
            raise Refused(error) from None

    def close(self) -> None:
        self.connection.close()


class Redis(Connection):
    def call(self, *words: str) -> Any:
        lines = [f"*{len(words)}", *(f"${len(word)}\r\n{word}" for word in words), ""]
        self.socket.sendall("\r\n".join(lines).encode())
        return self._reply()

    def _reply(self) -> Any:
        line = self.line()
        kind, rest = line[0], line[1:]
        if kind == "-":
            raise Refused(rest)
        if kind == "+":
            return rest
        if kind == ":":
            return int(rest)
        if rest == "-1":
            return None
        if kind == "$":
            return self.read(int(rest) + 2)[:-2].decode()
        return [self._reply() for _ in range(int(rest))]


class Smtp(Connection):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._reply()
        self._say("EHLO shop.test")

    def send(self, recipients: list[str], lines: list[str]) -> None:
        self._say("MAIL FROM:<shop@shop.test>")
        for recipient in recipients:
            self._say(f"RCPT TO:<{recipient}>")
        self._say("DATA")
        self._say("\r\n".join([*lines, "."]))

    def _say(self, text: str) -> None:
        self.socket.sendall(f"{text}\r\n".encode())
        self._reply()

    def _reply(self) -> None:
        while (line := self.line())[3:4] == "-":
            pass
        if line[0] not in "23":
            raise Refused(line)
