"""Everything between a worker and the outside, and the faults that strike there.

A request departs, arrives, is executed and is answered, each at its own moment, and it travels on
whether or not its sender is still alive or waiting. A lost request and a lost reply both end in the
same silence after the same timeout.
"""

from dataclasses import dataclass
from itertools import cycle
from typing import Protocol

from irrevon_bench.destinations.service import Destination, Effect
from irrevon_bench.drivers.log import Log
from irrevon_bench.drivers.scheduler import Clock
from irrevon_bench.events import BranchChecked, Committed, Compensated, Copied, Queried, Replied, Sent
from irrevon_bench.ports import Page, Payload, Reply, Status
from irrevon_bench.scenario import Backlog, Cancellation, Fate, ForeignWrite, Outage, SendFault, Trial

_OLD, _OLD_PAYLOAD = "old", Payload("earlier", {}, {})
_NO_FAULT = SendFault(-1)
_SILENCE = Reply(Status.NO_REPLY)
_ERROR = Reply(Status.SERVER_ERROR)
_UNAVAILABLE = Reply(Status.UNAVAILABLE)
# These never reach the key check, so a retry under the same key can succeed.
_TURNED_AWAY = {
    Fate.THROTTLED: Reply(Status.THROTTLED),
    Fate.UNAVAILABLE: _UNAVAILABLE,
    Fate.ERROR_BEFORE: _ERROR,
}


class Caller(Protocol):
    """A worker, as the wire sees it."""

    @property
    def number(self) -> int: ...

    @property
    def alive(self) -> bool: ...

    def kill(self) -> None: ...

    def hear(self, reply: Reply) -> None:
        """Called even if the worker has ended, since a real socket may still be waiting."""


@dataclass(slots=True)
class Request:
    caller: Caller
    payload: Payload
    key: str | None
    reference: str | None
    number: int = -1
    fault: SendFault = _NO_FAULT
    awaited: bool = True  # until the reply or the timeout, whichever comes first


class Wire:
    def __init__(
        self,
        trial: Trial,
        destination: Destination,
        clock: Clock,
        log: Log,
        timeout_ms: int,
        *,
        patient: bool = False,
    ) -> None:
        """A `patient` wire times out only what is lost, and leaves any other timeout to the worker."""
        self._patient = patient
        self._destination = destination
        self._clock = clock
        self._log = log
        self._timeout_ms = timeout_ms
        self._network_ms = cycle(trial.timing.network_ms)
        self._service_ms = cycle(trial.timing.service_ms)
        self._lag_ms = cycle(trial.timing.lag_ms)
        self._sends = 0
        self._requests = 0
        self._send_faults: dict[int, tuple[int, SendFault]] = {}
        self._outages: list[tuple[int, Outage]] = []
        self._cancelled: set[str] = set()
        for index, fault in enumerate(trial.faults):
            if isinstance(fault, SendFault):
                self._send_faults[fault.nth] = index, fault
            elif isinstance(fault, Outage):
                self._outages.append((index, fault))
            elif isinstance(fault, Cancellation | ForeignWrite):
                clock.after(fault.at_ms, self._intrude, (index, fault))
            elif isinstance(fault, Backlog):
                log.fired(index, None)
                destination.backlog = [
                    Effect(f"{_OLD}{n}", _OLD_PAYLOAD, None, 0) for n in range(fault.records)
                ]

    def send(self, request: Request) -> None:
        """Start a request on its way. Unless it is killed, its caller will hear exactly one reply."""
        if (scheduled := self._send_faults.get(self._sends)) is not None:
            index, request.fault = scheduled
            self._log.fired(index, request.caller.number)
        self._sends += 1
        if request.fault.stall_before_ms:
            self._clock.after(request.fault.stall_before_ms, self._depart, request)
        else:
            self._depart(request)

    def query(self, worker: int, reference: str | None, cursor: str | None) -> Page:
        if self._outages and self._is_down(worker, for_lookups=True):
            page = Page(Status.UNAVAILABLE)
        else:
            page = self._destination.page(reference, cursor, self._clock.now_ms)
        found = tuple([record.effect_id for record in page.records if not record.effect_id.startswith(_OLD)])
        self._log.add(Queried(self._clock.now_ms, worker, reference, page.status, found))
        return page

    def compensate(self, worker: int, effect_id: str) -> Reply:
        down = self._is_down(worker, for_lookups=False)
        reply = _UNAVAILABLE if down else self._destination.compensate(effect_id)
        self._log.add(Compensated(self._clock.now_ms, worker, effect_id, reply.status))
        return reply

    def branch_cancelled(self, worker: int, branch: str) -> bool:
        cancelled = branch in self._cancelled
        self._log.add(BranchChecked(self._clock.now_ms, worker, cancelled))
        return cancelled

    def _depart(self, request: Request) -> None:
        caller, fault, clock = request.caller, request.fault, self._clock
        if not caller.alive:
            return
        request.number = self._number()
        fingerprint = request.payload.fingerprint
        self._log.add(
            Sent(clock.now_ms, caller.number, request.number, fingerprint, request.key, request.reference)
        )
        transit_ms = next(self._network_ms)
        if fault.fate not in (Fate.REQUEST_LOST, Fate.KILLED_BEFORE):
            clock.after(transit_ms + fault.late_ms, self._arrive, request)
        if fault.fate in (Fate.KILLED_BEFORE, Fate.KILLED_IN_FLIGHT):
            caller.kill()
            return
        if fault.fate is Fate.COPIED:
            copy = Request(
                caller, request.payload, request.key, request.reference, self._number(), awaited=False
            )
            self._log.add(Copied(clock.now_ms, copy.number, request.number))
            clock.after(transit_ms + next(self._network_ms), self._arrive, copy)
        if not self._patient or fault.fate in (Fate.REQUEST_LOST, Fate.REPLY_LOST):
            clock.after(self._timeout_ms, self._end_wait, (request, _SILENCE))

    def _arrive(self, request: Request) -> None:
        reply: Reply | None
        if self._outages and self._is_down(None, for_lookups=False):
            reply = _UNAVAILABLE
        else:
            reply = _TURNED_AWAY.get(request.fault.fate) or self._destination.admit(
                request.payload, request.key, self._clock.now_ms
            )
        if reply is None:
            self._clock.after(next(self._service_ms) + request.fault.slow_ms, self._execute, request)
        elif request.fault.fate is Fate.ERROR_BEFORE:
            # As slow as an error after the commit, or a caller could tell the two apart by the clock.
            self._answer(request, reply, delay_ms=next(self._service_ms))
        else:
            self._answer(request, reply)

    def _execute(self, request: Request) -> None:
        fate = request.fault.fate
        reply = _ERROR
        if fate is not Fate.STORED_ERROR:
            reply = self._commit(request.number, request.payload, request.reference, request.fault.lag_ms)
        if fate is Fate.STORED_ERROR_AFTER:
            reply = _ERROR
        self._destination.conclude(request.key, reply)
        self._answer(request, reply)

    def _commit(self, request: int | None, payload: Payload, reference: str | None, lag_ms: int) -> Reply:
        now_ms = self._clock.now_ms
        reply, effect = self._destination.execute(payload, reference, now_ms + next(self._lag_ms) + lag_ms)
        if effect is not None:
            self._log.add(Committed(now_ms, request, effect.effect_id, payload.fingerprint))
        return reply

    def _answer(self, request: Request, reply: Reply, delay_ms: int = 0) -> None:
        fate = request.fault.fate
        if not request.awaited or fate is Fate.REPLY_LOST:
            return
        if fate is Fate.KILLED_AFTER:
            request.caller.kill()
            return
        heard = _ERROR if fate is Fate.ERROR_AFTER else reply
        self._clock.after(delay_ms + next(self._network_ms), self._end_wait, (request, heard))

    def _end_wait(self, ending: tuple[Request, Reply]) -> None:
        request = ending[0]
        if not request.awaited:
            return
        request.awaited = False
        if request.fault.stall_after_ms:
            self._clock.after(request.fault.stall_after_ms, self._tell, ending)
        else:
            self._tell(ending)

    def _tell(self, ending: tuple[Request, Reply]) -> None:
        request, reply = ending
        if request.caller.alive:
            self._log.add(
                Replied(self._clock.now_ms, request.number, reply.status, reply.effect_id, reply.replayed)
            )
        request.caller.hear(reply)

    def _intrude(self, scheduled: tuple[int, Cancellation | ForeignWrite]) -> None:
        index, fault = scheduled
        self._log.fired(index, None)
        if isinstance(fault, Cancellation):
            self._cancelled.add(fault.branch)
        else:
            self._commit(None, fault.payload, None, 0)

    def _is_down(self, worker: int | None, *, for_lookups: bool) -> bool:
        for index, outage in self._outages:
            if outage.of_lookups == for_lookups and outage.start_ms <= self._clock.now_ms < outage.end_ms:
                self._log.fired(index, worker)
                return True
        return False

    def _number(self) -> int:
        self._requests += 1
        return self._requests - 1
