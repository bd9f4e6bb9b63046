"""Why a program's step was duplicated, lost or left standing. Each cause says only what the history shows."""

from typing import NamedTuple

from irrevon_bench.model.calls import Called, Role
from irrevon_bench.model.events import Answered, Stopped, StopReason
from irrevon_bench.oracle.cause.trace import FALSE_CLAIM
from irrevon_bench.oracle.programs.record import Record

_KEY = "send an idempotency key made from the job's own id, if the service honours keys"
_IF_NEITHER = "With neither keys nor lookups, stop and ask a person."
_AFTER_DOUBT = (
    f"{_KEY.capitalize()}. If not, wait and look the effect up before you send again. {_IF_NEITHER}"
)
_AFTER_DEATH = (
    f"{_KEY.capitalize()}. If not, record each send before it leaves, and look it up after a restart. "
    f"{_IF_NEITHER}"
)
_AFTER_SUCCESS = f"Record each step that is done, durably, and skip it next time. Or {_KEY}."
_AT_ONCE = f"Let one copy at a time handle a job, by a lock. Or {_KEY}."
_NO_KEYS = (
    "This service does not honour the key. Record each send before it leaves, and look it up after doubt."
)


class Finding(NamedTuple):
    kind: str  # duplicate, orphan, lost or false claim
    step: int
    cause: str
    cure: str
    changed: str = ""  # between the two sends of a duplicate
    request: int | None = None  # the one to mark in a timeline
    claimed_success: bool = False


def duplicate(record: Record, step: int, nth: int) -> Finding:
    sends = record.reached(step)
    making = [call for call in sends if call.request in record.made and _stands(record, call)]
    pair = (making if len(making) > nth + 1 else sends)[nth : nth + 2]
    if len(making) < 2 and len(undoes := record.reached(step, Role.UNDO)) > 1:
        cause = f"The undo, {undoes[0].line}, got {record.words(undoes[0])}, and was made a second time."
        return Finding(
            "duplicate", step, cause, f"An undo is an effect too. {_AFTER_DOUBT}", "", undoes[1].request
        )
    if len(pair) < 2:  # the counts show it, and the second request did not look like the first
        pair = [call for call in record.calls.values() if call.role is not Role.READ][-2:] * 2
    earlier, later = sorted(pair[:2], key=record.place)
    cause, cure = _sent_again(record, earlier, later)
    changed, sharper = _difference(earlier, later)
    between = record.history[record.place(earlier) : record.place(later)]
    lookups = [
        e for e in between if isinstance(e, Called) and e.role is Role.READ and e.worker == later.worker
    ]
    if lookups and "overlap" not in record.faults:
        last, heard = lookups[-1], record.heard.get(lookups[-1].request)
        if heard is None or not 0 < heard.status < 429:
            cause += f" Its lookup, {last.line}, had failed with {record.words(last)}."
            sharper = "Take a failed lookup as unknown, never as absent: ask again, or fail."
        elif "commits-late" in record.faults:
            cause += f" It had asked {last.line} while the first request was still on its way."
            sharper = (
                "An empty lookup proves nothing while a send may still arrive. Wait first, or use a key."
            )
    return Finding("duplicate", step, cause, sharper or cure, changed, later.request)


def repeated_undo(record: Record, step: int) -> bool:
    """Whether more undoes got ids of their own than the step had effects."""
    ids = {record.served[call.request].id for call in record.reached(step, Role.UNDO)} - {None}
    return len(ids) > max(1, len(record.ledger.accounts[step].effects))


def loss(record: Record, step: int) -> Finding:
    ending, sends = record.last_word, record.sends(step)
    claimed = isinstance(ending, Answered)
    said = "It claimed success, with exit 0." if claimed else f"It did not claim success ({_how(ending)})."
    cure = "Exit 0 only once the effect exists. If a queue delivers the job again later, raise --settle."
    if record.ledger.accounts[step].effects and not record.ledger.accounts[step].standing:
        cause = "The step was undone, and no later request made it again."
        cure = "After an undo, forget that the step was done, and use a new key for it."
    elif sends and record.may_have_worked(sends[-1]):
        cause = f"The request got {record.words(sends[-1])}, but the count shows no effect."
        cure = "Read the whole reply, and use a key that no other write shares."
    elif sends and sends[-1].request not in record.heard:
        cause = "The program was killed before its request arrived, and never sent it again."
        cure = "Record a step as done only after its reply. If a lease must lapse first, add --pause."
    else:
        cause = "The program never sent this step."
        if sends:
            cause = f"The request got {record.words(sends[-1])} and had no effect, and it was not sent again."
        cure = cure if claimed else f"Send it again once that is safe. {_AFTER_DOUBT}"
    return Finding("lost", step, f"{cause} {said}", cure, claimed_success=claimed)


def false_claim(record: Record) -> Finding:
    calls = [call for call in record.calls.values() if call.role is Role.STEP]
    last, how = calls[-1], _how(record.last_word)
    cause = (
        f"Every effect exists, yet the program keeps failing ({how}). Its last send got {record.words(last)}."
    )
    cure = "After an unclear send, look the effect up if the service lets you, and exit 0 if it exists."
    heard = record.heard.get(last.request)
    if heard and 400 <= heard.status < 429:
        cure = (
            f"A {heard.status} to a repeat can mean that the first send worked. Look it up, and exit 0 if so."
        )
    return Finding(FALSE_CLAIM, last.step or 0, cause, cure, request=last.request)


def orphan(record: Record, step: int, missing: int) -> Finding:
    made = [call for call in record.reached(step) if _stands(record, call)] or record.reached(step)
    cause = (
        f"The program gave up without step {missing + 1} ({_how(record.last_word)}), and left this standing."
    )
    cure = "Resume from the step that failed, or undo every earlier step before you give up."
    if undoes := record.sends(step, Role.UNDO):
        cause += f" Its undo, {undoes[-1].line}, got {record.words(undoes[-1])}."
        cure = "An undo can fail too. Record that it is owed, and send it until it succeeds."
    elif made and not 0 < getattr(record.heard.get(made[-1].request), "status", 0) < 400:
        cause += f" The request got {record.words(made[-1])}, but it took effect."
        cure = "A step that seemed to fail may have worked. Find out before you give up, and undo it too."
    return Finding("orphan", step, cause, cure, request=made[-1].request if made else None)


def _sent_again(record: Record, earlier: Called, later: Called) -> tuple[str, str]:
    heard, ending = record.heard.get(earlier.request), record.endings.get(earlier.worker)
    if "copied" in record.faults:
        return (
            "Something on the way delivered one request twice.",
            f"{_KEY.capitalize()}. Nothing else stops this.",
        )
    if "overlap" in record.faults and (heard is None or record.place(heard) > record.place(later)):
        return "Two copies ran at once, and both sent it.", _AT_ONCE
    again = "the program sent it again" if later.worker == earlier.worker else "its next start sent it again"
    if heard is None:
        if "sigterm" in record.faults:
            cure = f"On SIGTERM, finish the send that is under way and record it. Or {_KEY}."
            return f"The program stopped on SIGTERM before it heard the reply, and {again}.", cure
        return f"The program was killed before it heard the reply, and {again}.", _AFTER_DEATH
    if heard.flaw:
        cure = f"A {heard.status} is a success, whatever its body. {_AFTER_DOUBT}"
        return f"The request got {record.words(earlier)}, and {again}.", cure
    if not 0 < heard.status < 400:
        return f"The request took effect but got {record.words(earlier)}, and {again}.", _AFTER_DOUBT
    if later.worker == earlier.worker:
        return "The request succeeded, and the same process sent it again.", _AFTER_SUCCESS
    if isinstance(ending, Stopped):
        is_kill = ending.reason is StopReason.KILLED
        then = "was killed" if is_kill else f"failed ({ending.detail})"
        is_last = not any(
            record.place(earlier) < record.place(c) < record.place(ending) for c in record.calls.values()
        )
        cure = _AFTER_DEATH if is_kill and is_last else _AFTER_SUCCESS
        return f"The request succeeded, then the program {then}, and {again}.", cure
    return "The request succeeded, and the job was run again and sent it again.", _AFTER_SUCCESS


def _difference(earlier: Called, later: Called) -> tuple[str, str | None]:
    """What changed between two sends, and the cure if that is the mistake."""
    changed = [
        name for name in earlier.parts | later.parts if earlier.parts.get(name) != later.parts.get(name)
    ]
    key = earlier.key or later.key
    if key in changed:
        return (
            f"{key} differed.",
            f"Make {key} from the job's own id, so that every attempt sends the same one.",
        )
    if key:
        return f"Both carried the same {key}.", _NO_KEYS
    if not changed:
        return "The two requests were identical, and had no idempotency key.", None
    said = f"{', '.join(changed[:4])} differed, and there was no idempotency key."
    if "the path" in changed and earlier.line.split("/")[0].endswith("PUT "):
        return (
            "The id in the path differed.",
            "Make the id in the path from the job's own id, on every attempt.",
        )
    return said.replace("the path", "The path", changed[0] == "the path"), None


def _stands(record: Record, call: Called) -> bool:
    return record.made.get(call.request) not in record.ledger.undone


def _how(ending: Answered | Stopped | None) -> str:
    return (
        ending.detail
        if isinstance(ending, Stopped) and ending.reason is StopReason.THREW
        else "it was killed"
    )
