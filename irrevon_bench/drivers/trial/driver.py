"""One trial of an unchanged program: it places the order, and strikes the planned request."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, NamedTuple

from irrevon_bench.drivers.guard import OverLimit
from irrevon_bench.drivers.processes import clock
from irrevon_bench.drivers.processes.barrier import NO_OVERLAP, await_rivals, wait_idle
from irrevon_bench.drivers.processes.child import socket_owner
from irrevon_bench.drivers.trial.crew import Crew, Placement, Program, Sender
from irrevon_bench.drivers.trial.injector import NO_FAULT, SIGTERM_FLIGHT_S, Injector
from irrevon_bench.drivers.trial.patterns import is_bookkeeping, is_read, matches
from irrevon_bench.drivers.trial.recorder import Recorder
from irrevon_bench.drivers.trial.unseen import stop_at_change
from irrevon_bench.drivers.wires.base import RUN, Answer, Asked, Exchange
from irrevon_bench.drivers.witnesses import Counts
from irrevon_bench.model.calls import Called, Ended, Role
from irrevon_bench.model.faults.blows import AFTER_THE_WORK, BLOWS, RACES, SIGNALS, Blow, Meets

MAX_REQUESTS = 10_000  # a trial
NEVER_FIRED = "the fault never fired"
CLOCK_STOOD = "libfaketime could not move this program's clock"
_NOT_KILLED = "the request came from a process that probe cannot kill; run that process with --start"
_OUTAGE_FAILURES, _OUTAGE_S = 4, 2  # a failed lookup stays failed for a client's usual retries
_TICK_S = 0.005
_BLOCKED_S = 1  # a statement that has had no answer for this long waits for a lock of the other copy
# In a fault-free run a write waits a moment, which shows whether others overlap it and whether its trigger
# waits.
_OVERLAP_SHOWS_S, _TRIGGER_WAITS_S = 0.02, 0.2

# Gets a write, and a function that forwards it. It calls that once, and may take its time before and after.
Watch = Callable[[Called, Callable[[], Awaitable[Answer]]], Awaitable[Answer]]


class Strike(NamedTuple):
    """A fault, and the first request that it waits for: one for this step, or one with this line."""

    fault: str
    step: int | None = None
    line: str | None = None
    change: int | None = None  # it waits for no request, but until a witness has moved this often


class ProgramDriver:
    def __init__(
        self,
        program: Program,
        strikes: Sequence[Strike],
        jobs: Sequence[Placement],
        environment: Mapping[str, str],
        watch: Watch | None = None,
    ) -> None:
        faults = [strike.fault for strike in strikes]
        self.log = Recorder([job.run for job in jobs], program.steps, faults, program.tallies)
        self.glanced: Counts = {}  # in a fault-free run: how the witnesses stood when the command had ended
        self.crew = Crew(program, jobs, self.log, environment)
        self.program, self.strikes, self._watch = program, strikes, watch
        self.is_over = False  # no process of the program can send anything more
        self.is_deferred = False
        self._fired = self._requests = 0
        self._restarts = program.restarts and program.restarts + max(0, len(strikes) - 1)
        self._restarts *= bool(strikes or watch)  # a fault-free run must succeed at once
        self._rival: asyncio.Task[object] | None = None  # places the other order
        self._copies = 0  # of an overlap, that are still placing the order
        self._outage: list[tuple[int, str, float]] = []  # one entry for each further failure
        self._latecomer: Sender | None = None
        self._running_ahead: asyncio.Event | None = None  # is set once the struck request has done so

    async def play(self, *, may_defer: bool = False) -> None:
        """With `may_defer`, it stops once a worker has been killed, and `finish` must follow."""
        await self._supervised(self._work(may_defer=may_defer))
        if self._fired < len(self.strikes):
            self.log.doubt(NEVER_FIRED)

    async def finish(self) -> None:
        """Drain the work of a trial that was deferred."""
        self.is_over = self.is_deferred = False
        self.crew.enter_service()
        await self._supervised(self._finish(1))

    async def _supervised(self, work: Coroutine[Any, Any, None]) -> None:
        tasks = [asyncio.create_task(each) for each in (work, self.crew.keep_service_up())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in (*tasks, *filter(None, [self._rival])):
                task.cancel()
                await asyncio.wait([task])
            self.is_over = True
            await self.crew.supervisor.close()
            if (service := self.program.service) and service.child:
                service.child.on_end = lambda _: None
                if self.crew.clock:
                    await service.child.close()

    async def handle(self, exchange: Exchange) -> None:
        program, asked = self.program, self.log.general(exchange.asked)
        if is_bookkeeping(program, asked) and not self._is_of_interest(asked):
            await exchange.relay()
            return
        self._requests += 1
        if self._requests > MAX_REQUESTS:
            raise OverLimit(f"the program made over {MAX_REQUESTS:,} requests in one trial")
        is_write, strike = not is_read(program, asked), self._next_strike
        must_be_sure = is_write and (
            program.is_learning or bool(strike and BLOWS[strike.fault].meets in SIGNALS)
        )
        sender = await self.crew.sender(exchange.port, may_guess=not must_be_sure)
        if is_write and self._running_ahead:
            with suppress(TimeoutError):
                async with asyncio.timeout(_BLOCKED_S):
                    await self._running_ahead.wait()
        if is_write and not (program.is_simulated(asked.upstream) or is_bookkeeping(program, asked)):
            program.guard.spend_write()
        call = self.log.identify(sender.worker, exchange, sender.order, is_read=not is_write)
        call.is_once = matches(asked, program.writes)
        if call.role is Role.OTHER and matches(asked, program.instead):
            self.log.put_in_place_of_a_step(call)
        blow = self._blow_for(call, sender)
        self.log.called(call)
        if asked.has_landed and (blow is not NO_FAULT or self.log.sightings[call.request].has_order):
            self.log.delayed.add(call.request)  # while we hold the job, a drain sees an empty queue
            self.log.withheld.add(call.request)
        injector = _ProgramInjector(exchange, self, call, sender)
        try:
            self._stir(call)
            if self.crew.clock and is_write and blow is NO_FAULT:
                self._require_moved_clock(sender, exchange.port)
            if is_write and program.is_learning and self._says_who_waits(call):
                await self._learn_who_waits(sender)
            await (injector.watched(self._watch) if self._watch and is_write else injector.impose(blow))
        finally:
            self.log.dropped(call)
            self.log.withheld.discard(call.request)
            self._stir(call)

    async def take_late_write(self, exchange: Exchange) -> None:
        """Pass on a write that comes after the trial has ended, and hold it against the trial."""
        self._latecomer = self._latecomer or Sender(self.log.started("service"), None, None)
        call = self.log.identify(self._latecomer.worker, exchange, None, is_read=False)
        self.log.called(call)
        await _ProgramInjector(exchange, self, call, self._latecomer).impose(NO_FAULT)

    async def run_ahead(self, exchange: Exchange) -> bool:
        """Let a request run up to its commit. Other writes wait meanwhile, or it might see their rows."""
        self._running_ahead = done = asyncio.Event()
        try:
            return await exchange.run_ahead()
        finally:
            self._running_ahead = None
            done.set()

    async def hold(self, call: Called, *, has_run_ahead: bool) -> None:
        """Keep a request from the service until the other copy, or the other order, has reacted."""
        program, log, sent = self.program, self.log, len(self.log.calls)
        is_overlap = BLOWS[self.strikes[0].fault].meets is Meets.RIVAL
        if not is_overlap:
            self._rival = asyncio.create_task(self.crew.place(1, self._restarts))
        began_s = time.monotonic()

        def have_met() -> bool:
            has_ended = self._copies < 2 if self._rival is None else self._rival.done()
            if is_overlap and any(
                (each.role, each.step) == (Role.STEP, call.step) for each in log.calls[sent:]
            ):
                return True
            return (has_ended and not program.writes_later) or (
                not is_overlap and program.has_effect_steps and log.is_complete(1)
            )

        def is_starting() -> bool:
            return not self.crew.commands_running and time.monotonic() - began_s < _TRIGGER_WAITS_S

        idle_s = max(0.8 * program.late_s, _TRIGGER_WAITS_S)  # the service may take that long, and no longer
        if not await await_rivals(
            self.crew.alive, have_met, idle_s, program.timeout_s / 2 + idle_s, is_starting
        ):
            log.doubt(NO_OVERLAP)
        # The other copy's check is inside its request, so that must have run, and not only have come.
        rivals = [log.sightings[each.request] for each in log.calls[sent:] if each.step == call.step]
        deadline_s = time.monotonic() + _BLOCKED_S * has_run_ahead
        while time.monotonic() < deadline_s and not all(each.answer for each in rivals):
            await asyncio.sleep(_TICK_S)

    async def await_lateness(self, call: Called, asked: Asked) -> None:
        """Wait until the program has sent it again or has ended, or for as long as a service may take."""
        front, sent = self.program.fronts.get(asked.upstream), len(self.log.calls)
        is_slow = BLOWS[self.strikes[self._fired - 1].fault].meets is Meets.SLOW_REPLY
        deadline_s = time.monotonic() + self.program.late_s - (front.lag_s if front and not is_slow else 0)
        if not is_slow and is_bookkeeping(self.program, asked):
            self.log.delayed.add(call.request)

        def was_sent_again() -> bool:
            later = (
                each for each in self.log.calls[sent:] if (each.step, each.role) == (call.step, call.role)
            )
            return not is_slow and any(self.log.sightings[each.request].answer for each in later)

        while time.monotonic() < deadline_s and not (self.is_over or was_sent_again()):
            await asyncio.sleep(_TICK_S)

    @property
    def _next_strike(self) -> Strike | None:
        return self.strikes[self._fired] if self._fired < len(self.strikes) else None

    async def _work(self, *, may_defer: bool) -> None:
        crew, orders = self.crew, 1
        self._copies = 2 if self.strikes and BLOWS[self.strikes[0].fault].meets is Meets.RIVAL else 1
        placing = asyncio.gather(*(self._place_a_copy() for _ in range(self._copies)))
        try:
            if (first := self._next_strike) and first.change is not None:
                await self._strike_unseen(first, placing)
            has_succeeded = any(await placing)
        finally:
            placing.cancel()
            # Unless its end is fetched, asyncio prints a traceback.
            placing.add_done_callback(lambda done: done.cancelled() or done.exception())
        await self._glance(self.program.service is not None)
        self.is_deferred = may_defer and await crew.outlives_its_worker()
        if self.is_deferred:
            return
        while has_succeeded and (strike := self._next_strike) and BLOWS[strike.fault].meets in AFTER_THE_WORK:
            await crew.finish(1, lambda: None)
            self._fire(None)
            if BLOWS[strike.fault].meets is Meets.REDELIVERY:
                await crew.place(0, self._restarts)
            else:
                orders = len(self.log.runs)
                await crew.place_during_a_restart(1 if orders > 1 else None, self._restarts)
        await self._finish(orders)

    async def _finish(self, orders: int) -> None:
        crew = self.crew
        ending = await crew.finish(orders, self._end_unless_racing)
        if self._rival:  # it may have begun only while the first order was being finished
            await self._rival
            ending = await crew.finish(2, lambda: setattr(self, "is_over", True))
        await self._glance(self.program.service is None)
        self.log.events.append(Ended(self.log.now_ms, ending))

    async def _glance(self, is_due: bool) -> None:
        if is_due and self.program.is_learning and self.program.glance:
            self.glanced = await self.program.glance(self.log.runs[0])

    async def _strike_unseen(self, strike: Strike, placing: "asyncio.Future[Any]") -> None:
        """Impose a fault on work that passes no wire."""
        program, crew = self.program, self.crew
        if BLOWS[strike.fault].meets is Meets.RIVAL:
            self._fire(None)
            with program.lock() if program.lock else nullcontext():
                await asyncio.sleep(_TRIGGER_WAITS_S * bool(program.lock))
                await wait_idle(
                    crew.alive,
                    _TRIGGER_WAITS_S * bool(program.lock),
                    program.timeout_s / 2,
                    lambda: self._copies < 2 and not program.writes_later,
                )
            return
        assert program.glance
        read = partial(program.glance, self.log.runs[0])
        stopping = asyncio.create_task(
            stop_at_change(strike.change or 1, read, lambda: crew.workers, program.run_s)
        )
        try:
            await asyncio.wait([stopping, placing], return_when=asyncio.FIRST_COMPLETED)
            await asyncio.wait([stopping], timeout=program.late_s * program.writes_later)
            if stopping.done():
                stopping.result()
                for child in crew.workers[:1]:
                    self._fire(crew.worker_of(child))
                    child.kill()
        finally:
            stopping.cancel()
            await asyncio.wait([stopping])

    def _is_of_interest(self, asked: Asked) -> bool:
        """Whether bookkeeping goes into the log. Polls and heartbeats do only while one may be struck."""
        if self.is_over and not self.log.is_writing:
            return False
        strike, steps = self._next_strike, self.program.steps
        is_awaited = strike and strike.step is not None and steps[strike.step].goes_to(asked)
        is_raced = self._copies > 1 and any(step.goes_to(asked) for step in steps)
        return self.program.is_learning or bool(is_awaited) or is_raced or RUN in repr(asked.parts)

    def _says_who_waits(self, call: Called) -> bool:
        """A heartbeat does not, since it comes whether or not there is an order."""
        seen = self.log.sightings[call.request]
        return seen.has_order or not seen.asked.is_bookkeeping

    def _end_unless_racing(self) -> None:
        self.is_over = self._rival is None

    async def _place_a_copy(self) -> bool:
        child = await self.crew.place(0, self._restarts)
        self._copies -= 1
        return child.failure is None

    def _stir(self, call: Called) -> None:
        seen = self.log.sightings[call.request]  # a poll for other work says nothing of this
        if seen.has_order or not (call.role is Role.READ or seen.asked.is_bookkeeping):
            self.crew.last_stir_s = time.monotonic()

    async def _learn_who_waits(self, sender: Sender) -> None:
        program, crew = self.program, self.crew
        if sender.order is not None:
            await asyncio.sleep(_OVERLAP_SHOWS_S)
            return
        program.is_triggered = True
        await wait_idle(
            crew.alive, _TRIGGER_WAITS_S, program.timeout_s / 2, lambda: not crew.commands_running
        )
        program.writes_later |= not crew.commands_running

    def _blow_for(self, call: Called, sender: Sender) -> Blow:
        if self._outage and self._outage[-1][:2] == (call.worker, call.line):
            return BLOWS[self.strikes[-1].fault] if time.monotonic() < self._outage.pop()[2] else NO_FAULT
        if (strike := self._next_strike) is None or strike.change is not None:
            return NO_FAULT
        steps = [call.step, *(step for _, step, _ in call.items)]
        if call.line != strike.line and not (call.role is Role.STEP and strike.step in steps):
            return NO_FAULT
        seen = self.log.sightings[call.request]
        may_be_a_poll = (
            is_bookkeeping(self.program, seen.asked) and not seen.has_order and sender.order is None
        )
        if may_be_a_poll and not self.log.has_reached(strike.step or 0):
            return NO_FAULT
        blow = BLOWS[strike.fault]
        if blow.meets in SIGNALS and (sender.child is None or sender.child.was_killed):
            self.log.doubt(_NOT_KILLED)
            self._fired += 1
            return NO_FAULT
        is_an_error = blow.meets not in (Meets.SILENCE, Meets.SLOW_REPLY, *RACES)
        if call.role is Role.READ and is_an_error and not self.program.is_triggered:
            self._outage = [(call.worker, call.line, time.monotonic() + _OUTAGE_S)] * (_OUTAGE_FAILURES - 1)
        if blow.meets is Meets.KILL_UNTIL_TOMORROW and sender.child:
            process = socket_owner(sender.child.members(), self.log.sightings[call.request].exchange.port)
            self.crew.clock = (process and clock.tomorrow(process, self.crew.supervisor.environment)) or {}
            if not self.crew.clock:
                self.log.doubt(CLOCK_STOOD)
        self._fire(call.worker)
        return blow

    def _require_moved_clock(self, sender: Sender, port: int) -> None:
        process = sender.child and socket_owner(sender.child.members(), port)
        if process and not clock.has_moved(process):
            self.log.doubt(CLOCK_STOOD)

    def _fire(self, worker: int | None) -> None:
        self.log.fired(self._fired, worker)
        self._fired += 1


class _ProgramInjector(Injector):
    def __init__(self, exchange: Exchange, driver: ProgramDriver, call: Called, sender: Sender) -> None:
        super().__init__(exchange)
        self._driver, self._sender = driver, sender
        self._call = self._forwarded = call
        self._has_run_ahead = False

    async def watched(self, watch: Watch) -> None:
        """Pass a write on with no fault, at the pace of a watcher."""
        self.heard(answer := await watch(self._call, self._forward))
        if answer.said:
            await self.exchange.reply()
        else:
            self.exchange.drop()

    async def kill(self) -> None:
        assert self._sender.child
        self._sender.child.kill()

    async def terminate(self) -> None:
        child = self._sender.child
        assert child
        child.terminate()
        await wait_idle(lambda: [child], SIGTERM_FLIGHT_S, 2, lambda: child.gone)

    async def run_ahead(self) -> None:
        self._has_run_ahead = await self._driver.run_ahead(self.exchange)

    async def await_rival(self) -> None:
        await self._driver.hold(self._call, has_run_ahead=self._has_run_ahead)

    async def await_lateness(self) -> None:
        await self._driver.await_lateness(self._call, self.exchange.asked)

    def served(self, answer: Answer) -> None:
        driver = self._driver
        # A simulator's values are ours.
        if not driver.program.is_simulated(self.exchange.asked.upstream):
            values, ours = answer.envelope | answer.fields, " ".join(driver.log.runs)
            driver.program.guard.secrets.learn_reply(values, ours, is_error=not answer.ok)
        driver.log.served(self._forwarded, answer)
        if answer.trouble and not any(BLOWS[each.fault].meets is Meets.RESTART for each in driver.strikes):
            driver.log.doubt(answer.trouble)

    def heard(self, answer: Answer, flaw: str = "") -> None:
        if not (self._sender.child and self._sender.child.was_killed):
            self._driver.log.heard(self._call, answer, flaw)

    def copied(self) -> None:
        log = self._driver.log
        self._forwarded = log.identify(self._call.worker, self.exchange, self._sender.order, is_read=False)
        log.called(self._forwarded)
