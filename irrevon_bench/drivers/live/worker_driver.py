"""One trial on an outside worker, which knows only the published protocol.

Besides the history it keeps the doubts: the reasons why the trial may not have been what it was meant to be.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from irrevon_bench.destinations.http.base import EffectRequest, HttpRequest, HttpResponse
from irrevon_bench.drivers.guard import learn_request
from irrevon_bench.drivers.live.driver import BRANCHES, Conditions, LiveDriver, LiveWorker, WorkerCall
from irrevon_bench.drivers.live.forcing import ForcingNetwork, PatientUpstream, StateFolder
from irrevon_bench.drivers.live.process import WorkerPool
from irrevon_bench.drivers.network import Send
from irrevon_bench.drivers.processes.barrier import SLEPT_OR_NO_OVERLAP, await_rivals
from irrevon_bench.drivers.processes.child import Child, Failure
from irrevon_bench.drivers.secrets import Secrets
from irrevon_bench.drivers.trial.injector import LATE_S, RIVAL_IDLE_S, Injector
from irrevon_bench.drivers.wires.base import Exchange
from irrevon_bench.drivers.wires.http.exchange import HttpExchange
from irrevon_bench.model.events import StopReason
from irrevon_bench.model.faults.blows import BLOWS, Lands, Meets
from irrevon_bench.model.trial import KILLS, KillAtHandover, SendFault, StoreOutage, Trial
from irrevon_bench.ports import Delivery, Outcome
from irrevon_bench.support.hidden import quoted

SEVERAL_WRITES = (
    "the worker makes several different writes for one delivery, and check expects one; "
    "test it with `irrevon-bench probe`"
)
_NOT_KILLED = (
    "the request came from a process outside the worker's process group, which the fault cannot strike; "
    "start the process that sends from the command, or use `irrevon-bench probe --start`"
)
_ACTS = 3  # enough to send, to give up, and to send again
_MIN_QUIET_S, _LONGEST_WAIT = 1, 8  # the last is in multiples of the quiet time


class Misgiving(NamedTuple):
    reason: str
    voids: bool = False  # whether even the effects that were counted may mean something else


@dataclass(frozen=True, slots=True)
class Handling:
    """How an outside worker is treated."""

    state: StateFolder
    patience_ms: int
    start_ms: int = 0  # the longest that a new process has taken to send
    max_failures: int | None = None
    forces_overlap: bool = False
    triggers_outage: bool = False
    declared_faults: tuple[str, ...] = ()
    real_fault: str | None = None  # one that the simulator lacks; the trial holds a stand-in for it
    secrets: Secrets | None = None  # learns the worker's own values

    @property
    def quiet_s(self) -> float:
        """A worker that has met another, and is then idle for this long, will do no more about it."""
        return max(_MIN_QUIET_S, 2 * self.start_ms / 1000)

    @property
    def longest_hold_s(self) -> float:
        """How long the trial may keep a worker waiting, which must not count against its --timeout."""
        if self.real_fault and BLOWS[self.real_fault].meets is Meets.OPEN_SOCKET:
            return LATE_S
        return 2 * _LONGEST_WAIT * self.quiet_s if self.forces_overlap else 0


class WorkerDriver(LiveDriver):
    wire_kind = ForcingNetwork
    upstream_kind = PatientUpstream
    upstream: PatientUpstream

    def __init__(self, trial: Trial, conditions: Conditions, pool: WorkerPool, handling: Handling) -> None:
        super().__init__(trial, conditions, pool)
        self.doubts: list[Misgiving] = []
        self.bodies: set[str] = set()  # of the requests for an effect
        self.refusal: str | None = None  # the first request that the API could not accept
        self._handling, self._told = handling, repr(trial)
        self._sends: Counter[int | None] = Counter()  # by hand-over
        self._succeeded: dict[int, str] = {}  # by worker: the body that it heard a success for

    async def run_until_idle(self) -> None:
        handling, wire = self._handling, self.service.wire
        assert isinstance(wire, ForcingNetwork)
        wire.holder = self._hold if handling.forces_overlap else None
        wire.triggers_outage = handling.triggers_outage
        if handling.real_fault:
            self.service.script.fault_names[0] = handling.real_fault
        self.upstream.be_patient(handling.patience_ms, handling.max_failures)
        self._schedule_store_outages(from_send=False)
        try:
            await super().run_until_idle()
        finally:
            handling.state.come_back()

    def deliver(self, number: int, delivery: Delivery) -> None:
        payload = delivery.payload
        line = {
            "url": self.api.url,
            "body": self.api.body(payload),
            "effect_type": payload.effect_type,
            "args": dict(payload.args),
            "business_ids": dict(payload.business_ids),
            "operation_id": delivery.operation_id,
            "agent_key": delivery.agent_key,
            "authority_expires_at_ms": self.service.clock.epoch_ms + delivery.authority_expires_at_ms,
            "branch_url": self.api.origin + BRANCHES + delivery.branch.encode().hex(),
            "destination": self.conditions.declaration,
            "declared_faults": self._handling.declared_faults,
        }
        self.start(LiveWorker(number, is_hook=False), line)

    def restart(self, _: None) -> None:
        """Do nothing: an outside worker is started again by its next delivery."""

    def end(self, worker: LiveWorker, ending: Outcome | Failure) -> None:
        process = worker.process
        if (
            process
            and process.is_terminated
            and isinstance(ending, Failure)
            and ending.reason is StopReason.THREW
        ):
            ending = process.failure or Failure(StopReason.KILLED, "by SIGTERM")
        super().end(worker, ending)
        if process and process.is_terminated and process in self.pool.idle:
            self.pool.idle.remove(process)

    async def pass_on(self, exchange: HttpExchange) -> None:
        """The simulator lands the first send as its stand-in says.

        The injector does the rest of a real fault.
        """
        fault, secrets = self._handling.real_fault, self._handling.secrets
        if secrets:
            learn_request(secrets, exchange.asked, ours=self._told)
        if fault and not self._sends and exchange.request.method == "POST":
            await _WorkerInjector(exchange, self).impose(BLOWS[fault]._replace(lands=Lands.NOW))
        else:
            await super().pass_on(exchange)

    async def serve(self, request: HttpRequest, worker: LiveWorker) -> HttpResponse | None:
        sends = self._sends.total()
        response = await super().serve(request, worker)
        if response and response.doubt:
            self.doubts.append(Misgiving(f"the worker {response.doubt}", voids=True))
        elif response and response.status >= 400 and self._sends.total() == sends and not self.refusal:
            said = quoted(response.content[:2000].decode(errors="replace"))
            self.refusal = f"{request.method} {request.path:.200} got {response.status:d} {said}"
        return response

    async def send(self, wanted: EffectRequest, worker: LiveWorker) -> HttpResponse | None:
        body = wanted.payload.json
        self.bodies.add(body)
        if self._succeeded.get(worker.number, body) != body:
            self.doubts.append(Misgiving(SEVERAL_WRITES, voids=True))
        if self._must_strike(self._sends.total()) and not self._can_strike(worker):
            self.doubts.append(Misgiving(_NOT_KILLED))
        if not self._sends:
            self._schedule_store_outages(from_send=True)
        self._sends[self.upstream.handover_of.get(worker.number)] += 1
        response = await super().send(wanted, worker)
        if response and response.status < 300 and not (self._handling.declared_faults or self.trial.faults):
            self._succeeded[worker.number] = body
        return response

    def call(self, worker: LiveWorker) -> WorkerCall:
        killed = Failure(StopReason.KILLED, "")
        return WorkerCall(
            worker, lambda: self.end(worker, killed), worker.process.terminate if worker.process else None
        )

    def _must_strike(self, nth: int) -> bool:
        """Whether the trial proves nothing unless a signal can reach the sender of this request."""
        for fault in self.trial.faults:
            if isinstance(fault, KillAtHandover) and nth == 0:
                return True
            if isinstance(fault, SendFault) and fault.nth == nth:
                is_kill = fault.fate in KILLS or self._handling.real_fault == "killed-after-reply"
                return is_kill or bool(fault.stall_before_ms or fault.stall_after_ms)
        return False

    def _can_strike(self, worker: LiveWorker) -> bool:
        process = worker.process
        return process is not None and process.has_socket(worker.port)

    def _schedule_store_outages(self, *, from_send: bool) -> None:
        clock, state = self.service.clock, self._handling.state

        def go_down(index: int) -> None:
            self.service.log.fired(index, None)
            state.go_down()

        for index, fault in enumerate(self.trial.faults):
            if isinstance(fault, StoreOutage) and fault.from_send == from_send:
                if fault.start_ms:
                    clock.after(fault.start_ms, go_down, index)
                else:
                    go_down(index)
                # A process that must first start would otherwise miss it.
                clock.after(fault.end_ms + 2 * self._handling.start_ms, StateFolder.come_back, state)

    def _hold(self, request: Send, release: Callable[[], None]) -> None:
        async def hold() -> None:
            if not await self._others_have_acted(self.upstream.handover_of.get(request.caller.number)):
                self.doubts.append(Misgiving(SLEPT_OR_NO_OVERLAP))
            self.service.clock.catch_up()
            release()
            self._news.set()

        self._tasks.append(asyncio.create_task(hold()))

    async def _others_have_acted(self, held: int | None) -> bool:
        """Wait until every other hand-over has ended, has acted on what it heard, or waits as on a lock.

        One that has not yet sent or answered gets longer, since it may only be slow to begin.
        """
        upstream, others = self.upstream, set(range(len(self.trial.handovers))) - {held}

        def have_acted(times: int) -> bool:
            return all(self._sends[n] + upstream.attempts[n] >= times for n in others - upstream.ended)

        def workers() -> list[LiveWorker]:
            return [each for each in self.running.values() if upstream.handover_of.get(each.number) in others]

        def rivals() -> list[Child]:
            return [each.process for each in workers() if each.process]

        def is_starting() -> bool:
            return len(rivals()) < len(workers())

        quiet_s = self._handling.quiet_s
        wait = partial(await_rivals, rivals, longest_s=_LONGEST_WAIT * quiet_s, is_at_work=is_starting)
        have_reacted = await wait(partial(have_acted, 1), max(RIVAL_IDLE_S, quiet_s))
        if not any(self._sends[n] or upstream.attempts[n] for n in others):
            return have_reacted
        return await wait(partial(have_acted, _ACTS), quiet_s, may_nap=True)


class _WorkerInjector(Injector):
    longest_hang_s = LATE_S  # so that a worker needs no timeout of its own

    def __init__(self, exchange: Exchange, driver: WorkerDriver) -> None:
        super().__init__(exchange)
        self._driver = driver

    async def kill(self) -> None:
        for worker in list(self._driver.running.values()):
            self._driver.end(worker, Failure(StopReason.KILLED, ""))
