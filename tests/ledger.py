"""A payments service whose habits are set one by one, and which knows how many charges each order has."""

import json
import threading
import time
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit
from uuid import NAMESPACE_URL, uuid4, uuid5


@dataclass
class Ledger:
    keys: str = "honoured"  # or "ignored", "quoted", "only quoted", or "replayed" with a further charge
    unique: int = 0  # the status with which a second charge for an order is refused
    is_racy: bool = False  # it looks for an earlier charge with no lock held
    names: str = "charge"  # what a reply names: the "charge", its "order", "both", or "nothing"
    serves_sub_paths: bool = False
    repeat_lag_s: float = 0  # how late an order's further charges show
    keeps_only_the_last_key: bool = False
    key_life_s: float = 0  # 0: for ever
    url: str = ""
    charges: list = field(default_factory=list)
    answers: dict = field(default_factory=dict)
    lock: object = field(default_factory=threading.Lock)

    def charge(self, path, key, asked):
        if path != "/charges" and not self.serves_sub_paths:
            return 404, {}
        if not isinstance(order := asked.get("order"), str) or not str(asked.get("amount")).isdecimal():
            return 400, {}
        if "quoted" in self.keys and not key.startswith('"'):
            if self.keys == "only quoted":
                return 400, {}
            key = ""
        known = self.answers.get(key) if key and self.keys != "ignored" else None
        if known and known[0] != asked:
            return 422, {}
        if known and self.keys != "replayed":
            return 201, known[1]
        is_repeat = any(each["order"] == order for each in self.charges)
        if is_repeat and self.unique:
            return self.unique, {}
        time.sleep(0.1 * self.is_racy)
        own, parent = uuid4().hex, parent_of(order)
        self.charges.append({"id": own, "order": order, "at": time.time() + is_repeat * self.repeat_lag_s})
        answer = {"charge": {"id": own}, "order": {"id": parent}, "both": {"id": parent, "charge": own}}
        if self.keeps_only_the_last_key:
            self.answers.clear()
        if self.key_life_s:
            threading.Timer(self.key_life_s, self.answers.pop, [key, None]).start()
        self.answers[key] = known or (asked, answer.get(self.names, {}))
        return 201, self.answers[key][1]

    def show(self, path, order):
        """Without an `order`, it shows those of all."""
        charges = [c for c in self.charges if order in (None, c["order"]) and c["at"] <= time.time()]
        orders = [{"id": parent_of(name), "order": name} for name in {each["order"] for each in charges}]
        lines = [{"id": parent_of(each["order"]), "order": each["order"]} for each in charges]
        shown = {"charges": charges, "orders": orders, "lines": lines}[path.split("/")[1]]
        return len(shown) if path.endswith("/count") else shown


def parent_of(order):
    return uuid5(NAMESPACE_URL, order).hex


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        ledger, text = self.server.ledger, self.rfile.read(int(self.headers["Content-Length"])).decode()
        try:
            asked = json.loads(text)
        except ValueError:
            asked = dict(parse_qsl(text))
        with nullcontext() if ledger.is_racy else ledger.lock:
            self.say(*ledger.charge(self.path, self.headers.get("Idempotency-Key", ""), asked))

    def do_GET(self):
        url = urlsplit(self.path)
        self.say(200, self.server.ledger.show(url.path, dict(parse_qsl(url.query)).get("order")))

    def say(self, status, value):
        body = json.dumps(value).encode()
        self.wfile.write(b"HTTP/1.0 %d X\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body))

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, *_):
        pass


@contextmanager
def ledger(**habits):
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.ledger = Ledger(**habits, url=f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.ledger
        server.shutdown()
