"""The simulated `Context` and `Store`.

Every call yields to the scheduler *before* it does anything: a wait in milliseconds, or a request for
the wire. A killed worker is never resumed, so whatever its `finally:` blocks ask for never happens.

Text is encoded as it is handed in. That raises inside the arm that passes anything but UTF-8 text, and not
later, when the log is stored.
"""

from collections.abc import Awaitable, Generator, Iterator
from types import coroutine
from typing import Any, TypeVar

from msgspec import Struct

from irrevon_bench.drivers.log import Log
from irrevon_bench.drivers.network import Caller, Network, Send
from irrevon_bench.drivers.scheduler import Scheduler
from irrevon_bench.model.events import Reported
from irrevon_bench.ports import Budget, Classification, Declaration, Page, Payload, Record, Reply
from irrevon_bench.support.draws import worker_draw

T = TypeVar("T")
Step = Generator[int | Send, Any, T]
_require_text = str.encode


class Shared(Struct):
    """What all the workers of one trial share."""

    declaration: Declaration
    budget: Budget
    clock: Scheduler
    log: Log
    wire: Network
    stored: dict[str, str]
    store_ms: Iterator[int]
    query_ms: Iterator[int]
    seed: str


class SimulatedStore(Struct, eq=False):
    _shared: Shared
    _worker: int

    @coroutine
    def get(self, key: str) -> Step[str | None]:
        yield next(self._shared.store_ms)
        return self._shared.stored.get(key)

    @coroutine
    def put(self, key: str, value: str) -> Step[None]:
        yield next(self._shared.store_ms)
        self._write(key, value)

    @coroutine
    def compare_and_set(self, key: str, expected: str | None, value: str) -> Step[bool]:
        yield next(self._shared.store_ms)
        if self._shared.stored.get(key) != expected:
            return False
        self._write(key, value)
        return True

    @coroutine
    def scan(self, prefix: str) -> Step[list[tuple[str, str]]]:
        yield next(self._shared.store_ms)
        found = [item for item in self._shared.stored.items() if item[0].startswith(prefix)]
        found.sort()
        return found

    def _write(self, key: str, value: str) -> None:
        _require_text(key)
        _require_text(value)
        self._shared.stored[key] = value
        self._shared.log.stored(self._worker, key, value)

    def __repr__(self) -> str:
        return "<store>"


class SimulatedContext(Struct, eq=False):
    declaration: Declaration
    budget: Budget
    store: SimulatedStore
    _shared: Shared
    _caller: Caller
    _draws: int = 0

    @coroutine
    def send(self, payload: Payload, *, key: str | None = None, reference: str | None = None) -> Step[Reply]:
        if not isinstance(payload, Payload):
            raise TypeError("send() takes a Payload, such as delivery.payload")
        if key is not None:
            _require_text(key)
        if reference is not None:
            _require_text(reference)
        reply: Reply = yield Send(self._caller, payload, key, reference)
        return reply

    def look_up(self, reference: str, cursor: str | None = None) -> Awaitable[Page]:
        _require_text(reference)
        return self._query(reference, cursor)

    def list_effects(self, cursor: str | None = None) -> Awaitable[Page]:
        return self._query(None, cursor)

    @coroutine
    def compensate(self, effect_id: str) -> Step[Reply]:
        _require_text(effect_id)
        yield next(self._shared.query_ms)
        reply = self._shared.wire.compensate(self._caller.number, effect_id)
        yield next(self._shared.query_ms)
        return reply

    @coroutine
    def branch_cancelled(self, branch: str) -> Step[bool]:
        yield next(self._shared.query_ms)
        return self._shared.wire.branch_cancelled(self._caller.number, branch)

    @coroutine
    def report(self, classification: Classification, subject: Payload | Record) -> Step[None]:
        yield 0
        payload, effect = (
            (subject.payload, subject.effect_id) if isinstance(subject, Record) else (subject, None)
        )
        _require_text(payload.fingerprint + ("" if effect is None else effect))
        finding = Classification(classification), self._shared.wire.name(payload), effect
        self._shared.log.events.append(Reported(self._shared.clock.now_ms, self._caller.number, *finding))

    @coroutine
    def sleep(self, duration_ms: int) -> Step[None]:
        yield int(duration_ms) if duration_ms > 0 else 0

    def now_ms(self) -> int:
        return self._shared.clock.now_ms

    def random(self) -> float:
        self._draws += 1
        return worker_draw(self._shared.seed, self._caller.number, self._draws - 1)

    @coroutine
    def _query(self, reference: str | None, cursor: str | None) -> Step[Page]:
        # The page is already old when it gets back, which is what lets two workers both find nothing.
        yield next(self._shared.query_ms)
        page = self._shared.wire.query(self._caller.number, reference, cursor)
        yield next(self._shared.query_ms)
        return page

    def __repr__(self) -> str:
        return "<context>"
