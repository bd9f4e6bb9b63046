"""The process in which an isolated arm runs. Each call on its context is a question to the driver."""

import builtins
import os
import sys
from collections.abc import Awaitable, Coroutine, Generator
from importlib.abc import SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from types import coroutine
from typing import Any, NamedTuple

import msgspec

from irrevon_bench.drivers.isolated.messages import line, packed, unpacked
from irrevon_bench.drivers.outside import import_arm
from irrevon_bench.drivers.simulated.thrown import tell_author
from irrevon_bench.drivers.simulated.watchdog import Spinning, watchdog
from irrevon_bench.ports import (
    Arm,
    Budget,
    Classification,
    Declaration,
    Outcome,
    Page,
    Payload,
    Record,
    Reply,
    StoreError,
)
from irrevon_bench.support.errors import IrrevonError

_ALWAYS = {"irrevon_bench", "msgspec", *sys.stdlib_module_names}


class NotHashed(ModuleNotFoundError):
    pass


class _Given(SourceLoader):
    """Loads the very text that was hashed. Neither a later edit nor a forged .pyc has any effect."""

    def __init__(self, path: str, data: bytes) -> None:
        self._path, self._data = path, data

    def get_filename(self, fullname: str) -> str:
        return self._path

    def get_data(self, path: str) -> bytes:
        return self._data


class Gate:
    """Lets an isolated arm import what was hashed, and nothing else."""

    def __init__(self, local: dict[str, tuple[str, bytes]], packages: list[str]) -> None:
        self._local, self._packages = local, _ALWAYS | set(packages)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name in self._local:
            origin, data = self._local[name]
            return (
                spec_from_file_location(name, origin, loader=_Given(origin, data))
                if origin.endswith(".py")
                else None
            )
        if name.partition(".")[0] in self._packages or name.startswith("_sysconfigdata"):
            return None
        raise NotHashed(f"no import statement of the arm names {name}, so it was not hashed", name=name)


class _Question(NamedTuple):
    method: str
    arguments: tuple[object, ...]


class _Dead(BaseException):
    pass


@coroutine
def _ask(method: str, *arguments: object) -> Generator[_Question, Any, Any]:
    for each in arguments:  # this raises inside the arm, as any other context would
        if not isinstance(each, Payload | Record | int | None):
            str.encode(each)  # type: ignore[arg-type]
    return (yield _Question(method, arguments))


class _Store:
    def get(self, key: str) -> Awaitable[str | None]:
        return _ask("get", key)

    def put(self, key: str, value: str) -> Awaitable[None]:
        return _ask("put", key, value)

    def compare_and_set(self, key: str, expected: str | None, value: str) -> Awaitable[bool]:
        return _ask("compare_and_set", key, expected, value)

    async def scan(self, prefix: str) -> list[tuple[str, str]]:
        return [(key, value) for key, value in await _ask("scan", prefix)]


class _Context:
    store = _Store()

    def __init__(self, host: "_Host", declaration: Declaration, budget: Budget) -> None:
        self._host, self.declaration, self.budget = host, declaration, budget

    def send(
        self, payload: Payload, *, key: str | None = None, reference: str | None = None
    ) -> Awaitable[Reply]:
        return _ask("send", payload, key, reference)

    def look_up(self, reference: str, cursor: str | None = None) -> Awaitable[Page]:
        return _ask("look_up", reference, cursor)

    def list_effects(self, cursor: str | None = None) -> Awaitable[Page]:
        return _ask("list_effects", cursor)

    def compensate(self, effect_id: str) -> Awaitable[Reply]:
        return _ask("compensate", effect_id)

    def branch_cancelled(self, branch: str) -> Awaitable[bool]:
        return _ask("branch_cancelled", branch)

    def report(self, classification: Classification, subject: Payload | Record) -> Awaitable[None]:
        return _ask("report", classification, subject)

    async def sleep(self, duration_ms: int) -> None:
        await _ask("sleep", int(duration_ms) if duration_ms > 0 else 0)

    def now_ms(self) -> int:
        return self._host.now_ms

    def random(self) -> float:
        self._host.say("random")
        return float(self._host.hear()[0])


class _Host:
    def __init__(self) -> None:
        self._in, self._out = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb", 0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)  # what an arm prints is no message
        self._workers: dict[int, Coroutine[Any, Any, Any]] = {}
        self.now_ms = 0

    def say(self, *parts: object) -> None:
        self._out.write(line(*parts))

    def hear(self) -> list[Any]:
        if not (heard := self._in.readline()):
            os._exit(0)
        return msgspec.json.decode(heard, type=list[Any])

    def load(self) -> Arm:
        name, module, attribute, sys.path[:], local, packages = self.hear()
        sys.meta_path.insert(0, Gate(msgspec.convert(local, dict[str, tuple[str, bytes]]), packages))
        try:
            arm = import_arm(name, module, attribute)
        except IrrevonError as error:
            self.say("unloadable", str(error))
            sys.exit()
        self.say("ready", bool(arm.on_restart), bool(arm.on_end), bool(arm.detects), bool(arm.compensates))
        return arm

    def serve(self, arm: Arm) -> None:
        while True:
            order, worker, self.now_ms, *details = self.hear()
            watchdog.ticks = 0
            answer = self._step(arm, order, worker, details)
            watchdog.ticks = None
            if answer[0] not in ("ask", "strange"):
                self._workers.pop(worker, None)
            self.say(*answer)

    def _step(self, arm: Arm, order: str, worker: int, details: list[Any]) -> tuple[object, ...]:
        try:
            if order == "start":
                job, declaration, budget, delivery = details
                ctx = _Context(self, msgspec.convert(declaration, Declaration), Budget(**budget))
                self._workers[worker] = getattr(arm, job)(ctx, *unpacked(delivery))
            if order == "raise":
                failure = (
                    StoreError if details[0] == "StoreError" else getattr(builtins, details[0], ValueError)
                )
                asked = self._workers[worker].throw(failure(details[1]))
            elif order == "kill":
                asked = self._workers[worker].throw(_Dead)
            else:
                asked = self._workers[worker].send(unpacked(details[0]) if order == "resume" else None)
            return (
                ("ask", asked.method, packed(asked.arguments)) if type(asked) is _Question else ("strange",)
            )
        except StopIteration as returned:
            return "return", next((each for each in Outcome if each == returned.value), None)
        except _Dead:
            return "return", None
        except Spinning:
            return ("spinning",)
        except (IrrevonError, MemoryError, NotHashed) as error:
            return "broken", str(error)
        except BaseException as error:
            tell_author(error)
            return "threw", type(error).__name__


if __name__ == "__main__":
    with watchdog.watching():
        (_host := _Host()).serve(_host.load())
