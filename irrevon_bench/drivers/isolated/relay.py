"""Stands in for an isolated arm: it makes on the real context each call that the arm's process asks for.

Nothing that the process says is trusted beyond being one of an arm's possible moves.
"""

import atexit
import subprocess
import sys
import threading
from collections.abc import Generator, Mapping
from contextlib import suppress
from functools import partial
from itertools import count
from types import coroutine
from typing import Any

import msgspec

from irrevon_bench.drivers.isolated.messages import line, packed, unpacked
from irrevon_bench.drivers.simulated.watchdog import Spinning
from irrevon_bench.drivers.simulated.worker import Dead
from irrevon_bench.model.arm_sources import Code, code_of
from irrevon_bench.ports import Arm, Context, Delivery
from irrevon_bench.support.errors import CannotTell, CheckFailed, InputError

_HOST = "irrevon_bench.drivers.isolated.host"
_OF_THE_STORE = ("get", "put", "compare_and_set", "scan")
_OF_THE_CONTEXT = ("look_up", "list_effects", "compensate", "branch_cancelled", "report", "sleep")
_MAX_LINE_BYTES = 2**24


class _Process:
    def __init__(self, code: Code) -> None:
        self._name, self._workers = code.name, count()
        # In its own session, so that Ctrl-C reaches the driver alone. It ends when its pipe closes.
        pipe = subprocess.PIPE
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", _HOST], stdin=pipe, stdout=pipe, start_new_session=True
        )
        atexit.register(self.close)
        local = {name: (each.path, each.data) for name, each in code.local.items()}
        word, *said = self._exchange(
            code.name, code.module, code.attribute, sys.path, local, sorted(code.packages)
        )
        if word != "ready":
            self.close()
            raise InputError(str(said[0]))
        has_restart, has_end, detects, compensates = map(bool, said)
        self.arm = Arm(
            name=code.name,
            summary="",
            deliver=partial(self._work, "deliver"),
            on_restart=partial(self._work, "on_restart") if has_restart else None,
            on_end=partial(self._work, "on_end") if has_end else None,
            detects=detects,
            compensates=compensates,
        )

    @property
    def is_alive(self) -> bool:
        return self._child.returncode is None

    def close(self) -> None:
        self._child.kill()
        with suppress(BrokenPipeError), self._child:
            pass

    async def _work(self, job: str, ctx: Context, *delivery: Delivery) -> Any:
        worker = next(self._workers)
        order: tuple[object, ...] = "start", job, ctx.declaration, ctx.budget, packed(delivery)
        while True:
            match self._order(ctx, worker, *order):
                case ["return", outcome]:
                    return outcome
                case ["threw", str(name)] if name.isidentifier():
                    raise type(name[:100], (Exception,), {})
                case ["spinning"]:
                    raise Spinning
                case ["broken", reason]:
                    raise CannotTell(f"{self._name} cannot go on: {reason!s:.300}")
                case asked:
                    pass
            try:
                order = "resume", packed(await _do(ctx, asked))
            except (TypeError, ValueError, AttributeError, OSError) as error:
                order = "raise", type(error).__name__, str(error)
            except Dead:  # its `finally:` blocks run, and are halted, just as they would be in this process
                order = ("kill",)

    def _order(self, ctx: Context, worker: int, order: object, *details: object) -> list[Any]:
        said = self._exchange(order, worker, ctx.now_ms(), *details)
        while said == ["random"]:
            said = self._exchange(ctx.random())
        return said

    def _exchange(self, *parts: object) -> list[Any]:
        assert self._child.stdin
        assert self._child.stdout
        try:
            self._child.stdin.write(line(*parts))
            self._child.stdin.flush()
            return msgspec.json.decode(self._child.stdout.readline(_MAX_LINE_BYTES), type=list[Any])
        except (OSError, ValueError, msgspec.DecodeError):
            self.close()
            raise CannotTell(f"the process of {self._name} ended, or broke off its answer") from None
        except BaseException:  # it would answer the next question with this one's answer
            self.close()
            raise


_processes: dict[tuple[int, str], tuple[Mapping[str, str], _Process]] = {}  # by thread and arm


def isolated_arm(name: str, hashes: Mapping[str, str]) -> Arm:
    """An arm that relays to a process of its own. One process serves all the runs that this thread plays."""
    its = {key: value for key, value in hashes.items() if key.partition(" ")[0] == name}
    place = threading.get_ident(), name
    if place in _processes and (_processes[place][0] != its or not _processes[place][1].is_alive):
        _processes.pop(place)[1].close()
    if place not in _processes:
        found = (code := code_of(name)).hashes()
        if changed := [key for key in its if found.get(key) != its[key]]:
            raise CheckFailed(f"the code has changed while the campaign ran ({changed[0]}); restore it")
        _processes[place] = its, _Process(code)
    return _processes[place][1].arm


async def _do(ctx: Context, asked: list[Any]) -> object:
    match asked:
        case ["ask", "send", [payload, key, reference]]:
            return await ctx.send(unpacked(payload), key=key, reference=reference)
        case ["ask", method, arguments] if method in _OF_THE_STORE:
            return await getattr(ctx.store, method)(*arguments)
        case ["ask", method, arguments] if method in _OF_THE_CONTEXT:
            return await getattr(ctx, method)(*unpacked(arguments))
    return await _something_else()


@coroutine
def _something_else() -> Generator[None, None, object]:
    """Await what is no part of a context, as the arm did, so that the driver stops it."""
    return (yield)
