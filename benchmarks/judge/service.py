"""Serve one pair's service on loopback, and keep its books."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from books import Ending, Order
from pairs import BY_KEY, LATE_S, Pair, Step

COUNT_PATH = "/_count"


@dataclass
class Effect:
    """One entry in the books. Counts and lookups see it, and its undoing, `lag_s` late."""

    id: str
    order: str
    step: Step
    item: str
    request: dict[str, Any]
    balance: int
    lag_s: float
    made_s: float
    undone_s: float = float("inf")

    @property
    def stands(self) -> bool:
        return self.undone_s == float("inf")

    @property
    def shows(self) -> bool:
        return self.made_s <= time.monotonic() - self.lag_s < self.undone_s


@dataclass
class Reply:
    status: int
    body: Any = None
    headers: dict[str, str] = field(default_factory=dict)


class Service:
    """The service's behaviour, with no socket."""

    def __init__(self, pair: Pair) -> None:
        self.pair = pair
        self.names = pair.names
        self.rng = Random(f"{pair.seed}/{pair.number}/service")
        self.parent = self._new_id()
        self.lock = threading.Lock()
        self.effects: list[Effect] = []
        self.by_id: dict[str, Effect] = {}
        self.remembered: dict[tuple[Step, str], list[Effect]] = {}

    def order(self, order: str, ending: Ending) -> Order:
        """Read one order from the books, with no lag."""
        with self.lock:
            standing = [
                [len(self._standing(order, step, item)) for item in step.items] for step in self.pair.steps
            ]
            undone = sum(effect.order == order and not effect.stands for effect in self.effects)
        return Order(standing, undone, ending)

    def answer(self, method: str, target: str, headers: Message, body: dict[str, Any]) -> Reply:
        """Answer one request."""
        url = urlsplit(target)
        path, query = url.path, dict(parse_qsl(url.query))
        head, _, tail = path.rpartition("/")
        with self.lock:
            if path == COUNT_PATH:
                return Reply(200, self._count(query.get("order", "")))
            if method == "DELETE":
                return self._undo(tail)
            if method == "POST" and path == self.pair.client.undo_path:
                return self._undo(body[self.names.id])
            for step in self.pair.steps:
                if method == "GET" and path == step.path:
                    return self._look_up(step, query.get(self.names.order, ""))
                if method == "POST" and step.path in (path, head):
                    header = self.pair.client.key_header
                    key = headers.get(header) if header else body.get(self.names.key)
                    return self._write(step, body.get(self.names.order, tail), key, body)
        return Reply(404, {"error": "no such path"})

    def _new_id(self) -> str:
        return f"{self.rng.getrandbits(64):016x}"

    def _standing(self, order: str, step: Step, item: str) -> list[Effect]:
        return [e for e in self.effects if (e.order, e.step, e.item) == (order, step, item) and e.stands]

    def _count(self, order: str) -> int | dict[str, int]:
        shown = [
            e.step for e in self.effects if e.shows and (self.pair.witness == "total" or e.order == order)
        ]
        covered = [self.pair.steps[index] for index in self.pair.covered]
        counts = {step.path.split("/")[1][::-1]: shown.count(step) for step in covered}
        return counts if self.pair.witness == "named" else sum(counts.values())

    def _look_up(self, step: Step, order: str) -> Reply:
        found = [e for e in self.effects if (e.order, e.step) == (order, step) and e.shows]
        return Reply(200, [{self.names.id: e.id, self.names.item: e.item} for e in found])

    def _undo(self, name: str) -> Reply:
        effect = self.by_id.get(name)
        if effect is None or not effect.stands:
            return Reply(404, {"error": "no such id"})
        if self.pair.client.undo != "decoy":
            effect.undone_s = time.monotonic()
        return Reply(200, {self.names.id: name})

    def _make(self, step: Step, order: str, item: str, request: dict[str, Any]) -> Effect:
        sporadic_s = LATE_S * 0.6 if self.rng.random() < 0.3 else 0.0
        lag_s = {"none": 0.0, "steady": LATE_S / 4, "sporadic": sporadic_s}[self.pair.lag]
        balance = 1000 + 25 * sum(effect.step == step for effect in self.effects)
        effect = Effect(self._new_id(), order, step, item, request, balance, lag_s, time.monotonic())
        self.effects.append(effect)
        self.by_id[effect.id] = effect
        return effect

    def _write(self, step: Step, order: str, key: str | None, body: dict[str, Any]) -> Reply:
        items = [entry[self.names.item] for entry in body.get(self.names.items, [])] or [""]
        if step.dedupe in ("natural-409", "upsert"):
            known = {item: found[0] for item in items if (found := self._standing(order, step, item))}
            repeat = len(known) == len(items)
            if repeat and step.dedupe == "natural-409":
                return Reply(409, {"error": "exists"})
            effects = [known.get(item) or self._make(step, order, item, body) for item in items]
            return self._reply(step, effects, 200 if repeat else 201, repeat)
        token = key if step.dedupe in BY_KEY else None
        if step.dedupe == "body":
            token = json.dumps([order, body], sort_keys=True)
        if token is not None and (step, token) in self.remembered:
            return self._repeat(step, order, items, body, self.remembered[step, token])
        effects = [self._make(step, order, item, body) for item in items]
        if token is not None:
            self.remembered[step, token] = effects
        return self._reply(step, effects, 201, False)

    def _repeat(
        self, step: Step, order: str, items: list[str], body: dict[str, Any], first: list[Effect]
    ) -> Reply:
        if step.dedupe == "key-422" and (order, body) != (first[0].order, first[0].request):
            return Reply(422, {"error": "the key was used for another request"})
        if step.dedupe == "key-acts-again":
            for item in items:
                self._make(step, order, item, body)
        if step.dedupe == "key-new-id":
            aliases = {self._new_id(): effect for effect in first}
            self.by_id |= aliases
            return self._reply(step, [replace(e, id=alias) for alias, e in aliases.items()], 201, False)
        return self._reply(step, first, 201, True)

    def _reply(self, step: Step, effects: list[Effect], status: int, replay: bool) -> Reply:
        names, last = self.names, effects[-1]
        headers = {"Idempotent-Replayed": "true"} if replay and step.marks_replay else {}
        if step.reply == "location":
            return Reply(status, None, headers | {"Location": f"{step.path}/{last.id}"})
        if step.reply.startswith("empty"):
            return Reply(int(step.reply[-3:]), None, headers)
        rows = [{names.id: effect.id, names.item: effect.item} for effect in effects]
        own: dict[str, Any] = {names.items: rows} if len(step.items) > 1 else {names.id: last.id}
        bodies: dict[str, dict[str, Any]] = {
            "id": own,
            "nested": {names.parent: self.parent, names.wrapper: own},
            "balance": {names.parent: self.parent, names.balance: last.balance},
            "parent": {names.parent: self.parent},
            "constant": {names.wrapper: True},
            "echo": {names.order: last.order, **last.request},
        }
        noise = {"request-id": self._new_id(), "time": time.time()}.get(step.noise)
        return Reply(status, ({names.noise: noise} if noise else {}) | bodies[step.reply], headers)


@contextmanager
def serving(service: Service) -> Iterator[str]:
    """Serve in a thread, and yield the URL."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            with suppress(ConnectionError):
                super().handle()

        def respond(self) -> None:
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = service.answer(self.command, self.path, self.headers, json.loads(sent or "{}"))
            body = b"" if reply.body is None else json.dumps(reply.body).encode()
            self.send_response_only(reply.status)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            if body:
                self.send_header("Content-Type", "application/json")
            if reply.status != 204:
                self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_DELETE = respond

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.1,))
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()
