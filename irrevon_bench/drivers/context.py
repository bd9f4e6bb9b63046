"""The simulated `Context` and `Store`.

Every call yields to the scheduler *before* it does anything: a wait in milliseconds, or a request for
the wire. A killed worker is never resumed, so whatever its `finally:` blocks ask for never happens.
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from types import coroutine
from typing import Any, TypeVar

from irrevon_bench.draws import Draws, worker_draws
from irrevon_bench.drivers.log import Log
from irrevon_bench.drivers.scheduler import Clock
from irrevon_bench.drivers.wire import Caller, Request, Wire
from irrevon_bench.events import Reported
from irrevon_bench.ports import Budget, Classification, Declaration, Page, Payload, Record, Reply

T = TypeVar("T")
Step = Generator[int | Request, Any, T]


@dataclass(slots=True)
class Surroundings:
    """What all the workers of one trial share."""

    declaration: Declaration
    budget: Budget
    clock: Clock
    log: Log
    wire: Wire
    stored: dict[str, str]
    store_ms: Iterator[int]
    query_ms: Iterator[int]
    seed: str


class SimulatedStore:
    __slots__ = ("_around", "_worker")

    def __init__(self, around: Surroundings, worker: int) -> None:
        self._around = around
        self._worker = worker

    @coroutine
    def get(self, key: str) -> Step[str | None]:
        yield next(self._around.store_ms)
        return self._around.stored.get(key)

    @coroutine
    def put(self, key: str, value: str) -> Step[None]:
        yield next(self._around.store_ms)
        self._write(key, value)

    @coroutine
    def compare_and_set(self, key: str, expected: str | None, value: str) -> Step[bool]:
        yield next(self._around.store_ms)
        if self._around.stored.get(key) != expected:
            return False
        self._write(key, value)
        return True

    @coroutine
    def scan(self, prefix: str) -> Step[list[tuple[str, str]]]:
        yield next(self._around.store_ms)
        return sorted([item for item in self._around.stored.items() if item[0].startswith(prefix)])

    def _write(self, key: str, value: str) -> None:
        _require_text(key, value)
        around = self._around
        around.stored[key] = value
        around.log.stored(self._worker, key, value)


class SimulatedContext:
    __slots__ = ("_around", "_caller", "_draws", "budget", "declaration", "store")

    def __init__(self, around: Surroundings, caller: Caller) -> None:
        self._around = around
        self._caller = caller
        self._draws: Draws | None = None
        self.declaration = around.declaration
        self.budget = around.budget
        self.store = SimulatedStore(around, caller.number)

    @coroutine
    def send(self, payload: Payload, *, key: str | None = None, reference: str | None = None) -> Step[Reply]:
        if not isinstance(payload, Payload):
            raise TypeError("send() takes a Payload, such as delivery.payload")
        _require_text("" if key is None else key, "" if reference is None else reference)
        reply: Reply = yield Request(self._caller, payload, key, reference)
        return reply

    @coroutine
    def look_up(self, reference: str, cursor: str | None = None) -> Step[Page]:
        _require_text(reference)
        return (yield from self._query(reference, cursor))

    @coroutine
    def list_effects(self, cursor: str | None = None) -> Step[Page]:
        return (yield from self._query(None, cursor))

    @coroutine
    def compensate(self, effect_id: str) -> Step[Reply]:
        _require_text(effect_id)
        yield next(self._around.query_ms)
        reply = self._around.wire.compensate(self._caller.number, effect_id)
        yield next(self._around.query_ms)
        return reply

    @coroutine
    def branch_cancelled(self, branch: str) -> Step[bool]:
        yield next(self._around.query_ms)
        return self._around.wire.branch_cancelled(self._caller.number, branch)

    @coroutine
    def report(self, classification: Classification, subject: Payload | Record) -> Step[None]:
        yield 0
        payload, effect = (
            (subject.payload, subject.effect_id) if isinstance(subject, Record) else (subject, None)
        )
        _require_text(payload.fingerprint, "" if effect is None else effect)
        finding = Classification(classification), payload.fingerprint, effect
        self._around.log.add(Reported(self._around.clock.now_ms, self._caller.number, *finding))

    @coroutine
    def sleep(self, duration_ms: int) -> Step[None]:
        yield max(0, int(duration_ms))

    def now_ms(self) -> int:
        return self._around.clock.now_ms

    def random(self) -> float:
        self._draws = self._draws or worker_draws(self._around.seed, self._caller.number)
        return self._draws.fraction()

    def _query(self, reference: str | None, cursor: str | None) -> Step[Page]:
        # The page is already old when it gets back, which is what lets two workers both find nothing.
        yield next(self._around.query_ms)
        page = self._around.wire.query(self._caller.number, reference, cursor)
        yield next(self._around.query_ms)
        return page


def _require_text(*values: str) -> None:
    """Raise inside the arm that passes anything but UTF-8 text, not later when the log is stored."""
    for value in values:
        str.encode(value)
