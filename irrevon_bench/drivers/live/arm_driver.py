"""A trial of the benchmark's own arms, each worker a real process.

Time is real while any worker is busy. While all of them wait, the clock jumps to what is due next, so a
key that lasts a day can expire in a live trial too.
"""

import asyncio
import signal
import sys
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from secrets import token_hex
from typing import Any

import msgspec
import psutil

from irrevon_bench.destinations.http.base import EffectRequest, HttpRequest, HttpResponse
from irrevon_bench.drivers.arms import load_arm
from irrevon_bench.drivers.live import arm_worker, sql_store
from irrevon_bench.drivers.live.arm_worker import DATABASE, DRIVER, NOW, WORKER
from irrevon_bench.drivers.live.driver import Conditions, LiveDriver, LiveWorker, WorkerCall
from irrevon_bench.drivers.live.process import WorkerPool, WorkerProcess
from irrevon_bench.drivers.processes.child import Failure
from irrevon_bench.drivers.processes.reaper import reaped
from irrevon_bench.model.events import Reported, StopReason
from irrevon_bench.model.trial import Trial
from irrevon_bench.ports import Classification, Delivery, Outcome, Payload, Reply, Status
from irrevon_bench.support.errors import CannotTell

TIMEOUT_S = 60


class _Supervised(WorkerProcess):
    """The worker is the child of this process, and only the child is killed."""

    _starting = True

    async def ready(self) -> None:
        if self._starting and await self._await_answer(TIMEOUT_S) is not Outcome.DONE:
            raise CannotTell(f"a live worker did not start: {self.log[-200:].decode(errors='replace')}")
        self._starting = False

    def signal(self, number: int) -> None:
        with suppress(psutil.Error):
            for child in psutil.Process(self.pid).children():
                child.send_signal(number)

    def crash(self) -> None:
        if not self._starting:
            self._starting, self._answer = True, asyncio.get_running_loop().create_future()
            self.signal(signal.SIGKILL)


@asynccontextmanager
async def arm_pool(database: str | None) -> AsyncIterator[WorkerPool]:
    with reaped() as workspace:
        if database is None:
            sql_store.prepare(database := f"sqlite:///{workspace.folder / 'store.sqlite'}")
        command = [sys.executable, "-m", arm_worker.__name__]
        pool = WorkerPool(command, {**workspace.environment, DATABASE: database}, _Supervised)
        try:
            yield pool
        finally:
            await pool.close()


class ArmDriver(LiveDriver):
    patient = False

    def __init__(self, arm: str, trial: Trial, conditions: Conditions, pool: WorkerPool) -> None:
        super().__init__(trial, conditions, pool)
        self._name, self._arm = arm, load_arm(arm, conditions.isolated)
        self._space = token_hex(16)
        self._sends: Counter[tuple[int, str]] = Counter()
        self._deadlines_ms: dict[int, int] = {}

    async def run_until_idle(self) -> None:
        await super().run_until_idle()
        if self._arm.on_end:
            self._begin(LiveWorker(self.upstream.hook_started("end"), is_hook=True), hook="end")
            await super().run_until_idle()

    def residue(self) -> int:
        return sql_store.count_entries(self.pool.environment[DATABASE], self._space)

    def may_skip(self) -> bool:
        return all(worker.waiting for worker in self.running.values())

    def deliver(self, number: int, delivery: Delivery) -> None:
        fields = {**msgspec.structs.asdict(delivery), "payload": delivery.payload.json}
        self._begin(LiveWorker(number, is_hook=False), delivery=fields)

    def restart(self, _: None) -> None:
        if self._arm.on_restart:
            self._begin(LiveWorker(self.upstream.hook_started("restart"), is_hook=True), hook="restart")

    async def take_process(self) -> WorkerProcess:
        with self.service.clock.paused():  # the plan, not Python's start, says how long a restart takes
            process = await self.pool.take()
            await process.ready()
        return process

    def stamped(self, line: dict[str, Any]) -> dict[str, Any]:
        return {**line, "now_ms": self.service.clock.now_ms}

    def sender(self, request: HttpRequest, port: int) -> LiveWorker | None:
        number = request.headers.get(WORKER, "")
        return self.running.get(int(number)) if number.isdecimal() else None

    async def serve(self, request: HttpRequest, worker: LiveWorker) -> HttpResponse | None:
        if request.path.startswith(DRIVER):
            await self._hear(worker, request.path.removeprefix(DRIVER), msgspec.json.decode(request.body))
            return self.stamped_response(HttpResponse(200), worker)
        return self.stamped_response(await super().serve(request, worker), worker)

    def stamped_response(self, response: HttpResponse | None, worker: LiveWorker) -> HttpResponse | None:
        if response is None or not worker.alive:
            return None
        return replace(response, headers={**response.headers, NOW: str(self.service.clock.now_ms)})

    async def send(self, wanted: EffectRequest, worker: LiveWorker) -> HttpResponse | None:
        self._sends[worker.number, wanted.payload.fingerprint] += 1
        if self._sends[worker.number, wanted.payload.fingerprint] > self.conditions.world.attempts:
            self.end(worker, Failure(StopReason.OVER_BUDGET, "sends"))
            return None
        return await super().send(wanted, worker)

    def _begin(self, worker: LiveWorker, **work: object) -> None:
        world = self.conditions.world
        self._deadlines_ms[worker.number] = self.service.clock.now_ms + world.deadline_ms
        where = {
            "origin": self.api.origin,
            "space": self._space,
            "seed": self.trial.seed,
            "worker": worker.number,
        }
        terms = {"declaration": self.conditions.declaration, "budget": world.budget()}
        code = {"arm": self._name, "isolated": self.conditions.isolated}
        self.start(worker, {**code, **where, **terms, **work})

    async def _hear(self, worker: LiveWorker, what: str, details: list[Any]) -> None:
        clock, log = self.service.clock, self.service.log
        if what == "stored":
            log.stored(worker.number, *details)
        elif what == "report":
            payload = self.service.script.name(Payload.from_json(details[1]))
            log.events.append(
                Reported(clock.now_ms, worker.number, Classification(details[0]), payload, details[2])
            )
        elif what == "threw":
            self.end(worker, Failure(StopReason.THREW, details[0]))
        elif what == "broken":
            self.end(worker, Failure(StopReason.THREW, ""))
            raise CannotTell(f"a live worker could not go on, through no fault of its arm: {details[0]}")
        elif clock.now_ms + details[0] > self._deadlines_ms[worker.number]:
            self.end(worker, Failure(StopReason.HUNG, "deadline"))
        else:
            call = WorkerCall(worker, lambda: None)
            clock.after(details[0], call.hear, Reply(Status.OK))
            await self.awaited(call)
