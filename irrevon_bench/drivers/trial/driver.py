"""One trial of an unchanged program: start it as a queue would, and strike the planned request."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from irrevon_bench.drivers.guard import Guard, OverLimit
from irrevon_bench.drivers.processes.barrier import NO_OVERLAP, await_rivals, wait_idle
from irrevon_bench.drivers.processes.child import Child
from irrevon_bench.drivers.processes.service import Service
from irrevon_bench.drivers.processes.supervisor import Supervisor
from irrevon_bench.drivers.trial.injector import NO_FAULT, SIGTERM_FLIGHT_S, Injector
from irrevon_bench.drivers.trial.recorder import Recorder
from irrevon_bench.drivers.trial.steps import Step
from irrevon_bench.drivers.wires.base import Answer, Asked, Exchange, place
from irrevon_bench.model.calls import Called, Role
from irrevon_bench.model.events import StopReason
from irrevon_bench.model.faults.blows import BLOWS, SIGNALS, Blow, Meets

MAX_REQUESTS = 10_000  # a trial
NEVER_FIRED = "the fault never fired"
_NOT_KILLED = "the request came from a process that probe cannot kill; run that process with --start"
_LOCKED_S = 0.5  # a copy that is idle for this long is taken to wait for the other
_OUTAGE_FAILURES, _OUTAGE_S = 4, 2  # a failed lookup stays failed for a client's usual retries
_PATIENCE = 4  # times `settle_s`, while a step is still missing
_LATE_S, _LATEST_S = 0.24, 0.9
_MAX_REVIVALS = 5


class Strike(NamedTuple):
    """A fault, and the first request that it waits for: one for this step, or one with this line."""

    fault: str
    step: int | None = None
    line: str | None = None


@dataclass
class Program:
    """What the trials of one program share."""

    guard: Guard
    timeout_s: float
    restarts: int
    pause_s: float
    settle_s: float
    reads: Sequence[str]  # patterns
    service: Service | None = None
    steps: Sequence[Step] = ()
    writes_later: bool = False  # requests may still come after the command has ended

    def is_read(self, asked: Asked) -> bool:
        names = asked.line, place(asked.address), f"{asked.verb} {place(asked.address)}", asked.operation
        return asked.is_read or any(fnmatchcase(name, pattern) for name in names for pattern in self.reads)


class ProgramDriver:
    def __init__(
        self,
        program: Program,
        strikes: Sequence[Strike],
        run: str,
        command: Sequence[str],
        environment: Mapping[str, str],
    ) -> None:
        self.log = Recorder(run, program.steps, [strike.fault for strike in strikes])
        self.supervisor = Supervisor(environment)
        self.doubts: list[str] = []
        self.troubles: list[str] = []  # of the upstreams
        self.waited_s = 0.0
        self.program, self._strikes, self._command = program, strikes, command
        self.workers: dict[Child | None, int] = {}  # None: a sender that somebody else started
        self._fired = 0
        self._requests = 0
        self._writes_under_way = 0
        self._last_request_s = time.monotonic()
        self.is_over = False
        self._held: Called | None = None  # the first request of an overlap, until a second meets it
        self._outage: list[tuple[int, str, float]] = []  # one entry for each further failure
        self._reviving = asyncio.Lock()
        if program.service and program.service.child and program.service.is_up:
            program.service.child.log.clear()
            self._enter("service", program.service.child)

    @property
    def output(self) -> str:
        return "".join(child.output for child in list(self.workers)[-4:] if child)

    def running(self) -> list[Child]:
        return [child for child in self.workers if child and not child.gone]

    async def play(self) -> None:
        fault = self._strikes[0].fault if self._strikes else None
        try:
            await self.revive_service()
            if fault == "overlap":
                for child in await asyncio.gather(self._run_once(), self._run_once()):
                    await self._run_again(child)
            else:
                child = await self._run_again(await self._run_once())
                if fault == "redelivered" and child.failure is None:
                    await self._settle()
                    self._fire(None)
                    await self._run_again(await self._run_once())
            self.is_over = not self.program.writes_later
            await self._settle()
        finally:
            await self.supervisor.close()
        if self._fired < len(self._strikes):
            self.doubts.append(NEVER_FIRED)

    async def handle(self, exchange: Exchange, asked: Asked) -> None:
        program, self._requests = self.program, self._requests + 1
        if self._requests > MAX_REQUESTS:
            raise OverLimit(f"the program made over {MAX_REQUESTS:,} requests in one trial")
        is_read = program.is_read(asked)
        self._last_request_s = time.monotonic()
        self._writes_under_way += not is_read
        try:
            strike = self._strikes[self._fired] if self._fired < len(self._strikes) else None
            may_kill = strike is not None and BLOWS[strike.fault].meets in SIGNALS
            sender = await self._sender(
                exchange.port, may_guess=is_read or bool(program.steps and not may_kill)
            )
            if not is_read:
                program.guard.spend_write()
                program.writes_later |= not program.steps and (sender is None or sender.gone)
            call = self.log.identify(self.workers[sender], asked, is_read=is_read)
            blow = self._blow_for(call, sender)
            self.log.called(call, asked)
            if self._held and call.step == self._held.step:
                self._held = None
            await _ProgramInjector(exchange, self, asked, call, sender).impose(blow)
            self.log.dropped(call)
        finally:
            self._writes_under_way -= not is_read
            self._last_request_s = time.monotonic()

    async def revive_service(self) -> bool:
        """Start the service if it is down or on its way down, and say whether it was."""
        async with self._reviving:
            if (service := self.program.service) is None or service.is_up:
                return False
            if service.child:
                await service.child.exited.wait()
            await service.start(lambda child: self._enter("service", child))
            return True

    async def hold(self, call: Called) -> None:
        """Keep the first request from the service until the other copy has sent too, has ended, or waits."""
        program, self._held = self.program, call

        def have_met() -> bool:
            return self._held is None or (len(self.supervisor.running) < 2 and not program.writes_later)

        idle_s = max(_LOCKED_S, program.settle_s if program.writes_later else 0)
        if not await await_rivals(self.running, have_met, idle_s, program.timeout_s / 2):
            self.doubts.append(NO_OVERLAP)
        self._held = None

    def _enter(self, what: str, child: Child | None) -> None:
        self.workers[child] = worker = self.log.started(what)
        if child:
            child.on_end = lambda ended: self.log.ended(worker, ended.failure)

    async def _sender(self, port: int, *, may_guess: bool) -> Child | None:
        service = self.program.service and self.program.service.child
        child = await self.supervisor.owner(port, may_guess=may_guess and not service)
        if child is None and service and service in self.workers and (may_guess or service.has_socket(port)):
            return service
        if child is None and None not in self.workers:
            self._enter("outsider", None)
        return child

    def _blow_for(self, call: Called, sender: Child | None) -> Blow:
        if self._outage and self._outage[-1][:2] == (call.worker, call.line):
            return BLOWS[self._strikes[-1].fault] if time.monotonic() < self._outage.pop()[2] else NO_FAULT
        if self._fired == len(self._strikes):
            return NO_FAULT
        strike = self._strikes[self._fired]
        if call.line != strike.line and not (call.role is Role.STEP and call.step == strike.step):
            return NO_FAULT
        blow = BLOWS[strike.fault]
        if blow.meets in SIGNALS and (sender is None or sender.gone):
            self.doubts.append(_NOT_KILLED)
            self._fired += 1
            return NO_FAULT
        if call.role is Role.READ and blow.meets is not Meets.SILENCE and not self.program.writes_later:
            self._outage = [(call.worker, call.line, time.monotonic() + _OUTAGE_S)] * (_OUTAGE_FAILURES - 1)
        self._fire(call.worker)
        return blow

    def _fire(self, worker: int | None) -> None:
        self.log.fired(self._fired, worker)
        self._fired += 1

    async def _run_once(self) -> Child:
        timeout_s = self.program.timeout_s
        child = await self.supervisor.run(self._command, timeout_s, None, lambda c: self._enter("command", c))
        if child.failure and child.failure.reason is StopReason.HUNG:
            self.doubts.append(f"the command did not end within {timeout_s:g} s; raise --timeout")
        return child

    async def _run_again(self, child: Child) -> Child:
        """Restart the command until it succeeds. Allow one more restart for each extra fault."""
        program = self.program
        for _ in range(
            program.restarts + len(self._strikes) - 1 if self._strikes and program.restarts else 0
        ):
            if child.failure is None or child.failure.reason is StopReason.HUNG:
                break
            await self.revive_service()
            await asyncio.sleep(program.pause_s)
            child = await self._run_once()
        return child

    async def _settle(self) -> None:
        """Wait until no write is under way and, if more may come, until the wire has been quiet."""
        program, revivals = self.program, 0
        deadline_s = time.monotonic() + program.timeout_s + _PATIENCE * program.settle_s
        while time.monotonic() < deadline_s and revivals <= _MAX_REVIVALS:
            if self._writes_under_way and not self._service_is_down():
                await asyncio.sleep(0.002)
            elif await self.revive_service():
                revivals += 1
            elif await self._stays_quiet(deadline_s - time.monotonic()):
                return
        self.doubts.append(
            "the wire never went quiet; raise --timeout, or lower --settle if the program polls"
        )

    def _service_is_down(self) -> bool:
        return bool(self.program.service and self.program.service.child and self.program.service.child.gone)

    async def _stays_quiet(self, longest_s: float) -> bool:
        program, last_s, began_s = self.program, self._last_request_s, time.monotonic()
        is_missing = not (self.log.is_complete if program.steps else self.log.writes)
        quiet_s = program.settle_s * (_PATIENCE if is_missing else 1)
        if program.steps and not program.writes_later:
            return True
        if not (program.writes_later or is_missing):
            quiet_s = min(quiet_s, 0.2)  # only to learn whether anything comes after the command's end
        if not program.writes_later and any(child.status for child in self.supervisor.children):
            return True

        def stirs() -> bool:
            return self._last_request_s != last_s or self._service_is_down()

        is_in_time = await wait_idle(self.running, quiet_s, longest_s, stirs)
        self.waited_s += time.monotonic() - began_s
        return is_in_time and not stirs()


class _ProgramInjector(Injector):
    def __init__(
        self, exchange: Exchange, driver: ProgramDriver, asked: Asked, call: Called, sender: Child | None
    ) -> None:
        super().__init__(exchange)
        self._driver, self._asked, self._sender = driver, asked, sender
        self._call = self._forwarded = call

    async def kill(self) -> None:
        assert self._sender
        self._sender.kill()

    async def terminate(self) -> None:
        sender = self._sender
        assert sender
        sender.terminate()
        await wait_idle(self._driver.running, SIGTERM_FLIGHT_S, 2, lambda: sender.gone)

    async def await_rival(self) -> None:
        await self._driver.hold(self._call)

    async def await_lateness(self) -> None:
        await wait_idle(self._driver.running, _LATE_S, _LATEST_S, lambda: self._driver.is_over)

    def served(self, answer: Answer) -> None:
        driver = self._driver
        driver.troubles += [answer.trouble] if answer.trouble else []
        driver.program.guard.secrets.learn(answer.envelope | answer.fields)
        driver.log.served(self._forwarded, self._asked, answer)

    def heard(self, answer: Answer, flaw: str = "") -> None:
        if not (self._sender and self._sender.gone and self._sender.failure):
            self._driver.log.heard(self._call, answer, flaw)

    def copied(self) -> None:
        self._forwarded = self._driver.log.identify(self._call.worker, self._asked, is_read=False)
        self._driver.log.called(self._forwarded, self._asked)
