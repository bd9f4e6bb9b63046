"""Why a legitimate intent has no effect."""

from irrevon_bench.model.events import Answered, Queried, Stopped, StopReason
from irrevon_bench.model.findings import Finding
from irrevon_bench.oracle import cures
from irrevon_bench.oracle.cause.trace import Trace
from irrevon_bench.oracle.ledger import Account
from irrevon_bench.ports import Classification, Outcome, Status


def loss(trace: Trace, intent: int, account: Account) -> Finding:
    escalated = Outcome.UNKNOWN in account.answers or Classification.LOST in account.findings
    last = {answer.outcome: answer for answer in trace.answers(intent)}
    if account.effects:
        cause, cure = "Its only effect was undone", "Undo a duplicate only while another effect stands."
    elif Outcome.UNKNOWN in last:
        cause = "No send took effect, and it was handed to a person as unknown"
        cause, cure = _after(trace, last[Outcome.UNKNOWN], cause, trace.doubt_cure())
    elif Outcome.REFUSED in last:
        cure = "Refuse only for a cancelled branch or expired authority."
        cause, cure = _after(trace, last[Outcome.REFUSED], "It was legitimate, and was refused", cure)
    elif Outcome.DONE in last:
        cause, cure = _called_done(trace, last[Outcome.DONE], account)
    else:
        cause, cure = _ran_out(trace, intent, last.get(Outcome.RETRY))
    return Finding("lost", f"{cause}.", cure, escalated=escalated)


def _called_done(trace: Trace, answer: Answered, account: Account) -> tuple[str, str]:
    looked = [event for event in trace.all(Queried) if event.worker == answer.worker]
    if looked and looked[-1].status is not Status.OK:
        cause = f"It was called done after a lookup that failed with {looked[-1].status:d}"
        return cause, "Take a failed lookup as unknown, never as found."
    if looked and looked[-1].effects:
        cause = "It was called done after a lookup that showed only the effects of other intents"
        return cause, "Look an intent up by a reference that no other intent shares."
    if not account.replies:
        cure = "Recognise a repeat by its ids, not by what it says, and answer only after the send."
        return "It was called done with nothing sent", cure
    cause, cure = "It was called done although no send took effect", "Record success after the reply."
    heard = trace.last_heard(answer.worker, answer)
    if heard is None:
        return cause, cure
    if trace.hearer(heard) != answer.worker:
        return _after(trace, answer, cause, cure)[0], cure
    if heard.replayed and trace.is_success(heard):
        cause = "It was called done on the stored reply to another intent, which had the same key"
        return cause, "Make each key from ids that no other intent shares."
    return _after(trace, answer, cause, cure)


def _ran_out(trace: Trace, intent: int, retry: Answered | None) -> tuple[str, str]:
    stops = [event for event in trace.all(Stopped) if trace.intent_of.get(event.worker, intent) == intent]
    if failures := [stop for stop in stops if stop.reason is not StopReason.KILLED]:
        cause = f"Its deliveries ran out, with workers failing by themselves ({failures[-1].detail})"
        return cause, "Fix what makes the worker fail."
    cause = "Its deliveries ran out before any send took effect"
    if stops and all(trace.place(send) < trace.place(stops[-1]) for send in trace.sends.values()):
        cause += f": worker {stops[-1].worker} was killed, and nothing was sent after that"
        return cause, "Let a dead worker's claim lapse."
    cure = cures.SEND_AGAIN
    return _after(trace, retry, cause, cure) if retry else (cause, cure)


def _after(trace: Trace, answer: Answered, cause: str, cure: str) -> tuple[str, str]:
    """The cause with the reply that led to this answer, and the cure for misreading that reply."""
    if (heard := trace.last_heard(answer.worker, answer)) is None:
        return cause, cure
    return f"{cause}, after worker {trace.hearer(heard)} got {trace.words(heard)}", trace.advice(heard)
