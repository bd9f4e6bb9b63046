"""The reasons why a trial of a check proves nothing, even if it looks clean.

One is a slow worker that is taken for one that waited. A send that is still on its way catches a worker that
believes an early, empty lookup. A lookup that finds the effect shows no such thing, unless it came later than
a restart or a stall of the machine can explain.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from irrevon_bench.drivers.live.forcing import StateFolder
from irrevon_bench.drivers.live.worker_driver import SEVERAL_WRITES, Misgiving, WorkerDriver
from irrevon_bench.model.events import (
    Answered,
    Event,
    FaultFired,
    History,
    Queried,
    Replied,
    Sent,
    Stopped,
    StopReason,
)
from irrevon_bench.model.trial import KillAtHandover, Outage, SendFault, StoreOutage
from irrevon_bench.oracle.cause.trace import Trace
from irrevon_bench.ports import Reply

NEVER_FIRED = "the fault never fired"
_ANSWERED_TWICE = "the worker answered twice for one delivery, so no answer can be matched with its delivery"
_BEAT_S = 0.05
_MARGIN = 3  # a delay may be this many times the longest that was measured
_FULL_WAIT = 0.9  # of `settle_ms`, since a worker may count from just before its send
_MIN_FLIGHT_MS = 1700


def doubt_of(
    driver: WorkerDriver, history: History, state: StateFolder, patience_s: float
) -> Misgiving | None:
    """The gravest doubt about a trial that has been played."""
    trial = driver.trial
    if any(process.answered_twice for process in driver.pool.all):
        return Misgiving(_ANSWERED_TWICE, voids=True)
    if not trial.faults and len(trial.handovers) == 1 and len(driver.bodies) > 1:
        return Misgiving(SEVERAL_WRITES, voids=True)
    if driver.doubts:
        return max(driver.doubts, key=lambda doubt: doubt.voids)
    for event in history:
        if isinstance(event, Stopped) and event.reason in (StopReason.HUNG, StopReason.OVER_BUDGET):
            return Misgiving(f"the worker {event.detail}")
    if driver.upstream.given_up:
        return Misgiving(_impatience(Trace(history, driver.conditions.declaration), driver, patience_s))
    triggers = {
        n for n, fault in enumerate(trial.faults) if isinstance(fault, SendFault | Outage | KillAtHandover)
    }
    if triggers and triggers.isdisjoint(event.fault for event in history if isinstance(event, FaultFired)):
        return Misgiving(NEVER_FIRED)
    if any(isinstance(fault, StoreOutage) for fault in trial.faults):
        if state.was_written_while_down:
            return Misgiving(
                "the worker went on writing to a file that it had open, so its store did not fail"
            )
        if not state.is_used:
            return Misgiving(
                "the worker keeps nothing in IRREVON_STATE, which is the only store that check can fail"
            )
    return None


def why_unfit(driver: WorkerDriver, history: History) -> str | None:
    """Why a fault-free delivery shows that no further trial could tell anything."""
    sent = any(isinstance(event, Sent) for event in history)
    answered = any(isinstance(event, Answered) and event.outcome for event in history)
    if sent and answered:
        return None
    causes = [] if sent else [_instead_of_a_send(driver)]
    causes += [event.detail for event in history if isinstance(event, Stopped)][:1]
    return f"with no fault at all, the worker {' and '.join(causes)}"


def _instead_of_a_send(driver: WorkerDriver) -> str:
    if driver.refusal:
        return f"sent nothing that the destination could accept ({driver.refusal})"
    return "made requests, but none for an effect" if driver.requests else "never reached the destination"


def _impatience(trace: Trace, driver: WorkerDriver, patience_s: float) -> str:
    ending = trace.ending(driver.upstream.given_up[0])
    did = "answered retry" if isinstance(ending, Answered) else "ended without an answer"
    heard = trace.last_heard(ending.worker, ending)
    last = f", and the last thing that it got was {trace.words(heard)}" if heard else ""
    return f"the worker still {did} after {patience_s:g} s{last}; if it waits for a lease, raise --patience"


@dataclass
class Stall:
    """The longest that this process was kept from running."""

    ms: int = 0


@asynccontextmanager
async def stalls() -> AsyncIterator[Stall]:
    stall, now_s = Stall(), asyncio.get_running_loop().time

    async def beat() -> None:
        while True:
            due_s = now_s() + _BEAT_S
            await asyncio.sleep(_BEAT_S)
            stall.ms = max(stall.ms, int((now_s() - due_s) * 1000))

    beating = asyncio.create_task(beat())
    try:
        yield stall
    finally:
        beating.cancel()


def start_ms(history: History) -> int:
    """How long a new process took to make its first send."""
    return next((event.at_ms for event in history if isinstance(event, Sent)), 0)


def flight_needed_ms(history: History, settle_ms: int | None, slowness_ms: int) -> int | None:
    """How long a send must travel to outlast the worker's delay; None if no replay is needed."""
    sent = next((event for event in history if isinstance(event, Sent)), None)
    if sent is None or settle_ms is None:
        return None
    after = (event for event in history[history.index(sent) :] if _is_lookup_or_success(event, sent))
    looked = next(after, None)
    if not isinstance(looked, Queried) or not looked.effects:
        return None
    delay_ms, explained_ms = looked.at_ms - sent.at_ms, _MARGIN * slowness_ms
    if delay_ms < _FULL_WAIT * settle_ms:
        return max(_MIN_FLIGHT_MS, explained_ms, 2 * delay_ms)
    return max(_MIN_FLIGHT_MS, explained_ms) if delay_ms < explained_ms else None


def _is_lookup_or_success(event: Event, sent: Sent) -> bool:
    if isinstance(event, Replied):
        return event.request == sent.request and Reply(event.status).succeeded
    return isinstance(event, Queried)
