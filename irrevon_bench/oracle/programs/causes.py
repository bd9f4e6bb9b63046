"""Why a step on a real wire was duplicated, lost or left standing. A cause says only what the log shows."""

from irrevon_bench.model.calls import Acceptance, Called, Role
from irrevon_bench.model.events import Answered, Stopped, StopReason
from irrevon_bench.model.findings import DUPLICATE, FALSE_CLAIM, LOST, ORPHAN, Finding
from irrevon_bench.oracle import cures
from irrevon_bench.oracle.programs.record import WireTrace

_ADDRESS = "the address"


def duplicate(record: WireTrace, step: int, nth: int) -> Finding:
    sends = record.reached(step)
    making = [call for call in sends if call.request in record.made and _stands(record, call)]
    pair = (making if len(making) > nth + 1 else sends)[nth : nth + 2]
    if len(making) < 2 and len(undoes := record.reached(step, Role.UNDO)) > 1:
        cause = f"The undo, {undoes[0].line}, got {record.words(undoes[0])}, and was made a second time."
        cure = f"An undo is an effect too. {cures.unless_keyed(record.tier, cures.after_doubt(record.tier))}"
        return Finding(DUPLICATE, cause, cure, step=step + 1, request=undoes[1].request)
    if len(pair) < 2:  # the counts show it, and the second request did not look like the first
        pair = [call for call in record.calls.values() if call.role is not Role.READ][-2:] * 2
    earlier, later = sorted(pair[:2], key=record.place)
    return sent_twice(record, earlier, later, step)


def sent_twice(record: WireTrace, earlier: Called, later: Called, step: int) -> Finding:
    """Say why the later request made a second effect."""
    cause, cure = _sent_again(record, earlier, later)
    changed, sharper = _difference(earlier, later)
    between = record.history[record.place(earlier) : record.place(later)]
    lookups = [
        e for e in between if isinstance(e, Called) and e.role is Role.READ and e.worker == later.worker
    ]
    if lookups and "overlap" not in record.faults:
        last, heard = lookups[-1], record.heard.get(lookups[-1].request)
        if heard is None or heard.acceptance is Acceptance.UNKNOWN:
            cause += f" Its lookup, {last.line}, had failed with {record.words(last)}."
            sharper = cures.FAILED_LOOKUP
        elif "commits-late" in record.faults:
            cause += f" It had asked {last.line} while the first request was still on its way."
            sharper = cures.after_doubt("c2")
    cure = sharper or cures.unless_keyed(record.tier, cure)
    return Finding(DUPLICATE, cause, cure, step=step + 1, request=later.request, changed=changed)


def loss(record: WireTrace, step: int) -> Finding:
    ending, sends = record.last_word, record.sends(step)
    claimed = isinstance(ending, Answered)
    said = "It claimed success, with exit 0." if claimed else f"It did not claim success ({_how(ending)})."
    if record.ledger.accounts[step].effects and not record.ledger.accounts[step].standing:
        cause = "The step was undone, and no later request made it again."
        cure = "After an undo, forget that the step was done, and use a new key for it."
    elif sends and record.may_have_worked(sends[-1]):
        cause = f"The request got {record.words(sends[-1])}, but the count shows no effect."
        cure = "Read the whole reply, and use a key that no other write shares."
    elif sends and sends[-1].request not in record.heard:
        cause = "The program was killed before its request arrived, and never sent it again."
        cure = "WireTrace a step as done only after its reply. If a lease must lapse first, add --pause."
    else:
        cause = "The program never sent this step."
        if sends:
            cause = f"The request got {record.words(sends[-1])} and had no effect, and it was not sent again."
        cure = cures.TRUE_CLAIM if claimed else cures.SEND_AGAIN
    return Finding(LOST, f"{cause} {said}", cure, step=step + 1, claimed_success=claimed)


def false_claim(record: WireTrace) -> Finding:
    last = [call for call in record.calls.values() if call.role is Role.STEP][-1]
    cause = (
        f"Every effect exists, yet the program keeps failing ({_how(record.last_word)}). "
        f"Its last send got {record.words(last)}."
    )
    cure = "After an unclear send, look the effect up if the service lets you, and exit 0 if it exists."
    heard = record.heard.get(last.request)
    if heard and heard.acceptance is Acceptance.REFUSED:
        cure = (
            f"A {heard.said} to a repeat can mean that the first send worked. Look it up, and exit 0 if so."
        )
    return Finding(FALSE_CLAIM, cause, cure, step=(last.step or 0) + 1, request=last.request)


def orphan(record: WireTrace, step: int, missing: int) -> Finding:
    made = [call for call in record.reached(step) if _stands(record, call)] or record.reached(step)
    cause = (
        f"The program gave up without step {missing + 1} ({_how(record.last_word)}), and left this standing."
    )
    cure = "Resume from the step that failed, or undo every earlier step before you give up."
    if undoes := record.sends(step, Role.UNDO):
        cause += f" Its undo, {undoes[-1].line}, got {record.words(undoes[-1])}."
        cure = "An undo can fail too. WireTrace that it is owed, and send it until it succeeds."
    elif made and not record.heard_success(made[-1]):
        cause += f" The request got {record.words(made[-1])}, but it took effect."
        cure = "A step that seemed to fail may have worked. Find out before you give up, and undo it too."
    return Finding(ORPHAN, cause, cure, step=step + 1, request=made[-1].request if made else None)


def _sent_again(record: WireTrace, earlier: Called, later: Called) -> tuple[str, str]:
    """What the program knew of the earlier send when the later one left, and the cure if it has no key."""
    heard, ending = record.heard.get(earlier.request), record.endings.get(earlier.worker)
    after_death = f"{cures.RECORD_FIRST} {cures.after_doubt(record.tier)}"
    if "copied" in record.faults:
        return "Something on the way delivered one request twice.", cures.ONLY_A_KEY
    if "overlap" in record.faults and (heard is None or record.place(heard) > record.place(later)):
        return "Two copies ran at once, and both sent it.", cures.LOCK
    again = "the program sent it again" if later.worker == earlier.worker else "its next start sent it again"
    if heard is None:
        if "sigterm" in record.faults:
            return f"The program stopped on SIGTERM before it heard the reply, and {again}.", cures.FINISH
        return f"The program was killed before it heard the reply, and {again}.", after_death
    if heard.flaw:
        return f"The request got {record.words(earlier)}, and {again}.", cures.ANY_BODY
    if not record.heard_success(earlier):
        cause = f"The request took effect but got {record.words(earlier)}, and {again}."
        return cause, cures.after_doubt(record.tier)
    if later.worker == earlier.worker:
        return "The request succeeded, and the same process sent it again.", cures.REMEMBER
    if isinstance(ending, Stopped):
        is_kill = ending.reason is StopReason.KILLED
        then = "was killed" if is_kill else f"failed ({ending.detail})"
        since = record.history[record.place(earlier) + 1 : record.place(ending)]
        cure = after_death if is_kill and not any(isinstance(e, Called) for e in since) else cures.REMEMBER
        return f"The request succeeded, then the program {then}, and {again}.", cure
    return "The request succeeded, and the job was run again and sent it again.", cures.REMEMBER


def _difference(earlier: Called, later: Called) -> tuple[str, str | None]:
    """What changed between two sends, and the cure if that is the mistake."""
    changed = [n for n in earlier.parts | later.parts if earlier.parts.get(n) != later.parts.get(n)]
    key = earlier.key or later.key
    if key in changed:
        return f"{key} differed.", cures.ONE_KEY
    if key:
        cure = f"This service does not honour the key. {cures.RECORD_FIRST} {cures.after_doubt(None)}"
        return f"Both carried the same {key}.", cure
    if not changed:
        return "The two requests were identical, and had no idempotency key.", None
    if _ADDRESS in changed:
        return (
            "The id in the path differed.",
            "Make the id in the path from the job's own id, on every attempt.",
        )
    return f"{', '.join(changed[:4])} differed, and there was no idempotency key.", None


def _stands(record: WireTrace, call: Called) -> bool:
    return record.made.get(call.request) not in record.ledger.undone


def _how(ending: Answered | Stopped | None) -> str:
    has_failed = isinstance(ending, Stopped) and ending.reason is StopReason.THREW
    return ending.detail if isinstance(ending, Stopped) and has_failed else "it was killed"
