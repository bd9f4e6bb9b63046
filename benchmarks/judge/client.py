"""Place one order as a pair's client would: `python -S -E client.py FOLDER URL ORDER`.

The folder holds the pair, and takes a note of each start and exit. A measurement starts this some 20,000
times, so it imports little and speaks HTTP itself.
"""

from __future__ import annotations

import _socket
import fcntl
import json
import os
import sys
import time
import zlib
from types import SimpleNamespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from pairs import Pair, Step

TRIES = 3
WAIT_S = 1.0
"""Longer than a late commit and its lag together."""


class Failed(Exception):
    """A request did not succeed. The status is 0 if no whole reply came."""

    def __init__(self, status: int) -> None:
        self.status = status
        self.passing = status in (0, 429) or status >= 500


# pathlib takes longer to import than all the rest takes to run.
def read(path: str) -> str:
    try:
        with open(path, encoding="utf-8") as file:  # noqa: PTH123
            return file.read()
    except FileNotFoundError:
        return ""


def write(path: str, text: str, mode: str = "w") -> None:
    with open(path, mode, encoding="utf-8") as file:  # noqa: PTH123
        file.write(text)


def exchange(url: str, method: str, path: str, body: Any, headers: dict[str, str]) -> tuple[str, Any]:
    """Send one request, and return the Location and the JSON of its success."""
    address = url.removeprefix("http://").rstrip("/")
    host, port = address.split(":")
    data = "" if body is None else json.dumps(body)
    headers = {"Host": address, "Connection": "close", **headers}
    if data:
        headers |= {"Content-Type": "application/json", "Content-Length": str(len(data))}
    lines = [f"{method} {path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", data]
    try:
        connection = _socket.socket()
        connection.connect((host, int(port)))
        connection.sendall("\r\n".join(lines).encode())
        with os.fdopen(connection.detach(), "rb") as stream:
            status = int(stream.readline()[9:12])
            fields = {}
            while line := stream.readline().decode().strip():
                name, _, value = line.partition(":")
                fields[name.lower()] = value.strip()
            if status >= 300:
                raise Failed(status)
            if fields.get("transfer-encoding") == "chunked":
                reply = b""
                while size := int(stream.readline(), 16):
                    reply += stream.read(size + 2)[:size]
            else:
                size = 0 if status == 204 else int(fields.get("content-length", -1))
                reply = stream.read(size)
                if len(reply) < size:
                    raise Failed(0)
            return fields.get("location", ""), json.loads(reply or "{}")
    except (OSError, ValueError):
        raise Failed(0) from None


class Run:
    """One start of the client."""

    def __init__(self, pair: Pair, url: str, order: str) -> None:
        self.steps, self.client, self.names = pair.steps, pair.client, pair.names
        self.url, self.order = url, order
        self.token = os.urandom(8).hex()
        self.state = f"{os.environ['IRREVON_STATE']}/{order}"
        self.ids: dict[int, list[str]] = {}
        self.in_background = False

    def place(self) -> int:
        """Do every step, and return the exit code."""
        if self.client.lock:
            fcntl.flock(os.open(f"{self.state}.lock", os.O_CREAT | os.O_WRONLY), fcntl.LOCK_EX)
        for index, step in enumerate(self.steps):
            if self.client.record and (record := read(f"{self.state}.{index}.done")):
                self.ids[index] = json.loads(record)
                continue
            try:
                self.persist(index, step)
            except Failed:
                if self.client.retry == "swallow":
                    continue
                self.undo()
                return 0 if self.in_background else 1
            if self.client.record:
                write(f"{self.state}.{index}.done", json.dumps(self.ids[index]))
        return 0

    def persist(self, index: int, step: Step) -> None:
        tries = 1 if self.client.retry in ("exit", "swallow") else TRIES
        for attempt in range(1, tries + 1):
            try:
                self.attempt(index, step, attempt)
                return
            except Failed as failure:
                if attempt == tries or not failure.passing:
                    raise
            if self.client.retry == "background" and not self.in_background:
                self.detach()
            time.sleep(0.02)

    def detach(self) -> None:
        """Exit 0, and leave the rest to a child."""
        if os.fork():
            os._exit(0)
        self.in_background = True
        for stream in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        time.sleep(0.3)

    def attempt(self, index: int, step: Step, attempt: int) -> None:
        again = bool(read(f"{self.state}.{index}.tried"))
        write(f"{self.state}.{index}.tried", "yes", "a")
        items, self.ids[index] = list(step.items), []
        if self.client.retry.endswith("look-up"):
            if again and self.client.retry == "wait-and-look-up":
                time.sleep(WAIT_S)
            _, rows = exchange(self.url, "GET", f"{step.path}?{self.names.order}={self.order}", None, {})
            self.ids[index] = [row[self.names.id] for row in rows]
            items = [item for item in items if all(row[self.names.item] != item for row in rows)]
        regroup = self.client.regroup if again else "same"
        for group in {"same": [items], "reorder": [items[::-1]], "split": [items[:1], items[1:]]}[regroup]:
            if group:
                self.ids[index] += self.send(index, step, group, attempt)

    def key(self, index: int, group: list[str]) -> str:
        if self.client.key == "one-for-all":
            return f"{self.names.wrapper}-{index}"
        source = {"order": self.order, "process": self.token, "attempt": os.urandom(8).hex()}[self.client.key]
        key = "-".join([source, str(index), *sorted(filter(None, group))])
        if self.client.key_hashed:
            return f"{zlib.crc32(key.encode()):08x}{zlib.crc32(key[::-1].encode()):08x}"
        return key

    def send(self, index: int, step: Step, group: list[str], attempt: int) -> list[str]:
        """Make one write, and return the ids that its reply gives."""
        client, names = self.client, self.names
        path = f"{step.path}/{self.order}" if client.order_in_path else step.path
        body: dict[str, Any] = {} if client.order_in_path else {names.order: self.order}
        body[names.balance[::-1]] = 25
        headers = {}
        if len(step.items) > 1:
            body[names.items] = [{names.item: item} for item in group]
        if client.stamp != "none":
            body[names.stamp] = attempt if client.stamp == "counter" else round(time.time() * 1000)
        if client.key != "none" and client.key_header:
            headers[client.key_header] = self.key(index, group)
        elif client.key != "none":
            body[names.key] = self.key(index, group)
        try:
            location, reply = exchange(self.url, "POST", path, body, headers)
        except Failed as failure:
            if failure.status == 409 and client.accepts_409:
                return []
            raise
        if location:
            return [location.rpartition("/")[2]]
        own = reply.get(names.wrapper, {}) if step.reply == "nested" else reply
        return [row[names.id] for row in own.get(names.items, [own]) if names.id in row]

    def undo(self) -> None:
        """Take back every effect whose id is known, the last first."""
        if self.client.undo == "none":
            return
        for index, ids in reversed(self.ids.items()):
            write(f"{self.state}.{index}.done", "")
            for name in ids:
                self.take_back(self.steps[index], name)

    def take_back(self, step: Step, name: str) -> None:
        for _ in range(self.client.undo_tries):
            try:
                if self.client.undo == "delete":
                    exchange(self.url, "DELETE", f"{step.path}/{name}", None, {})
                else:
                    exchange(self.url, "POST", self.client.undo_path, {self.names.id: name}, {})
                return
            except Failed as failure:
                if not failure.passing:
                    return


def main(folder: str, url: str, order: str) -> None:
    pair = json.loads(read(f"{folder}/pair.json"), object_hook=lambda fields: SimpleNamespace(**fields))
    run = Run(pair, url, order)
    write(f"{folder}/notes", f"{order} {run.token} start\n", "a")
    code = run.place()
    write(f"{folder}/notes", f"{order} {run.token} {code}\n", "a")
    os._exit(code)


if __name__ == "__main__":
    main(*sys.argv[1:])
