"""Why an intent took effect twice."""

from irrevon_bench.model.events import (
    Answered,
    Delivered,
    FaultFired,
    Queried,
    Replied,
    Sent,
    Stopped,
    StopReason,
)
from irrevon_bench.model.findings import Finding
from irrevon_bench.model.trial import GARBLED, Fate
from irrevon_bench.oracle import cures
from irrevon_bench.oracle.cause.trace import Trace
from irrevon_bench.ports import Outcome, Status

_REFUSALS = (Status.KEY_IN_FLIGHT, Status.KEY_MISMATCH, Status.THROTTLED)


def duplicate(trace: Trace, first: str, second: str) -> Finding:
    requests = [trace.commits[effect].request for effect in (first, second)]
    if not all(request in trace.sends for request in requests):
        cure = cures.ONLY_A_KEY
        return Finding("duplicate", "Something on the way delivered one request twice.", cure, second)
    earlier, later = sorted((trace.sends[r] for r in requests if r is not None), key=lambda s: s.request)
    if _slept_through(trace, earlier, later):
        cause = (
            f"Worker {later.worker} stalled after its last check, worker {earlier.worker} took over, "
            "and both sent it."
        )
        cure = "Check the lease after the last write. A stall after that needs a key that is honoured."
    else:
        cause, cure = _misread_success(trace, earlier, later) or _sent_again(trace, earlier, later)
    return Finding("duplicate", cause, cure, second)


def _slept_through(trace: Trace, earlier: Sent, later: Sent) -> bool:
    """Whether the later sender froze before the earlier send, and then read nothing."""
    frozen = False
    for place, event in enumerate(trace.history[: trace.place(later)]):
        if isinstance(event, FaultFired) and event.worker == later.worker:
            frozen = event.name in ("stalled", "pause") and place < trace.place(earlier)
        elif isinstance(event, Queried | Sent) and event.worker == later.worker:
            frozen = False
    return frozen and earlier.worker != later.worker and trace.declaration.key_window_ms is None


def _misread_success(trace: Trace, earlier: Sent, later: Sent) -> tuple[str, str] | None:
    """The earlier sender heard a success, and went on as if it had not."""
    between = trace.history[trace.place(earlier) : trace.place(later)]
    reply = next((e for e in between if isinstance(e, Replied) and e.request == earlier.request), None)
    if reply is None or not trace.is_success(reply):
        return None
    ending, fate = trace.ending(earlier.worker), trace.fates.get(earlier.request)
    if later.worker == earlier.worker:
        act = "and sent it again itself"
    elif isinstance(ending, Answered) and ending.outcome is Outcome.RETRY:
        act = "and answered retry"
    elif isinstance(ending, Stopped) and ending.reason is not StopReason.KILLED:
        act = f"and then failed ({ending.detail})"
    else:
        return None
    heard, cure = f"worker {earlier.worker} got {trace.words(reply)}", trace.advice(reply)
    if "store-outage" in trace.faults:
        heard += " while its store was failing,"
        cure = "Record each send before it leaves, so that a success which was not recorded stays in doubt."
    elif fate is Fate.TERMINATED:
        heard += " after SIGTERM,"
        cure = cures.FINISH
    elif isinstance(ending, Stopped) and fate not in GARBLED:
        cure = "Fix what makes the worker fail, and record each send before it leaves."
    return f"It was sent again after a success: {heard} {act}.", cure


def _sent_again(trace: Trace, earlier: Sent, later: Sent) -> tuple[str, str]:
    situation, cure = _situation(trace, earlier, later)
    guard, sharper = _guard(trace, earlier, later)
    heard = trace.last_heard(later.worker, later)
    if heard and heard.status in _REFUSALS and heard.request > earlier.request:
        who = "it" if trace.hearer(heard) == later.worker else f"worker {later.worker}"
        then = f"Worker {trace.hearer(heard)} got {trace.words(heard)}, and {who} sent it again {guard}."
        if heard.status is Status.THROTTLED:
            return f"{situation}. {then}", f"A 429 says nothing of an earlier send. {sharper or cure}"
        return f"{situation}. {then}", trace.advice(heard)
    who = "" if later.worker == earlier.worker else f"worker {later.worker} "
    if "store-outage" in trace.faults and not sharper:
        cure = f"Send nothing that could not be recorded first. {trace.doubt_cure()}"
        situation += " while the store was failing"
    return f"{situation}, and {who}sent it again {guard}.", sharper or cure


def _situation(trace: Trace, earlier: Sent, later: Sent) -> tuple[str, str]:
    """What was known of the earlier send when the later one left."""
    who = f"Worker {earlier.worker}"
    for event in trace.history[trace.place(earlier) : trace.place(later)]:
        if isinstance(event, Stopped | Answered) and event.worker == earlier.worker:
            return _ended_unheard(trace, earlier, event)
        if isinstance(event, Replied) and event.request == earlier.request:
            if earlier.request == min(trace.sends) and "killed-after-reply" in trace.faults:
                return f"{who} was killed as its reply arrived", f"{cures.RECORD_FIRST} {trace.doubt_cure()}"
            if trace.is_success(event):
                return f"{who} had already succeeded", cures.REMEMBER
            return f"{who} got {trace.words(event)} to a send that took effect", trace.advice(event)
    cure = cures.LOCK
    return f"{who} had no reply yet", trace.doubt_cure() if earlier.worker == later.worker else cure


def _ended_unheard(trace: Trace, send: Sent, ending: Stopped | Answered) -> tuple[str, str]:
    who, cure = f"Worker {send.worker}", f"{cures.RECORD_FIRST} {trace.doubt_cure()}"
    if trace.fates.get(send.request) is Fate.TERMINATED:
        cure = cures.FINISH
        return f"{who} stopped on SIGTERM before it heard the reply", cure
    if isinstance(ending, Answered):
        return f"{who} answered before it heard the reply", cure
    fate = "was killed" if ending.reason is StopReason.KILLED else "failed"
    return f"{who} {fate} before it heard the reply", cure


def _guard(trace: Trace, earlier: Sent, later: Sent) -> tuple[str, str | None]:
    """What should have stopped the later send, and the cure if that was the mistake."""
    operations = {e.operation_id for e in trace.all(Delivered) if e.worker in (earlier.worker, later.worker)}
    if len(operations) > 1:
        return "as a new operation", "Name the intent by its business ids, which survive a new plan."
    keyed = trace.declaration.key_window_ms is not None
    if None not in (earlier.reference, later.reference) and earlier.reference != later.reference:
        return "under another reference", "Make the reference from stable ids, spelled one way."
    before = trace.history[: trace.place(later)]
    looked = [e for e in before if isinstance(e, Queried) and e.worker == later.worker]
    if looked and looked[-1].status not in (Status.OK, Status.NOT_OFFERED):
        return "after a lookup that failed", cures.FAILED_LOOKUP
    if keyed:
        if later.key is not None and later.key == earlier.key:
            return "under a key that had expired", "Past the key's window, look the effect up instead."
        said = "with no key" if later.key is None else "under another key"
        return said, cures.ONE_KEY
    if not looked or looked[-1].status is Status.NOT_OFFERED:
        return ("with no lookup" if later.key is None else "under a key that this destination ignores"), None
    if any(trace.commits[e].request == earlier.request for e in looked[-1].effects if e in trace.commits):
        return "after a lookup that showed the first", "Send again only if the lookup is empty."
    if looked[-1].reference not in (None, earlier.reference):
        cure = "Send the reference that you look up, and keep it stable."
        return "after looking up another reference", cure
    return "after a lookup that did not show the first", None
