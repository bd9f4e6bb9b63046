"""What a trial left behind: from the service's own counts if there are any, or else from its replies.

A program that exits 0 owes each step once. One that gives up owes all of its steps or none.
"""

from typing import NamedTuple

from irrevon_bench.model.calls import Acceptance, Counted, Role, WireHistory
from irrevon_bench.model.events import Answered, Stopped, StopReason
from irrevon_bench.model.findings import Finding
from irrevon_bench.oracle.programs import causes
from irrevon_bench.oracle.programs.record import WireTrace


class Remains(NamedTuple):
    surplus: list[int]  # a step for each duplicate
    missing: list[int]
    standing: list[int]
    doubt: str | None = None


_UNEXPLAINED = Remains(
    [], [], [], "the count grew by more than the requests explain; count only this run's effects"
)


def judge(history: WireHistory, tier: str | None = None) -> tuple[list[Finding], str | None]:
    """The findings, and the reason why there may be more."""
    record = WireTrace(history, tier)
    truth = _read_back(record, record.counted) if record.counted else _on_the_wire(record)
    repeats = [(step, truth.surplus[:place].count(step)) for place, step in enumerate(truth.surplus)]
    findings = [causes.duplicate(record, step, nth) for step, nth in repeats]
    return findings + ([] if truth.doubt else _debts(record, truth)), truth.doubt


def _debts(record: WireTrace, truth: Remains) -> list[Finding]:
    ending = record.last_word
    if isinstance(ending, Answered):
        return [causes.loss(record, step) for step in truth.missing]
    if not truth.missing:
        has_failed = isinstance(ending, Stopped) and ending.reason is StopReason.THREW
        return [causes.false_claim(record)] if has_failed else []
    if truth.standing:
        return [causes.orphan(record, step, truth.missing[0]) for step in truth.standing]
    is_saga = len(record.ledger.accounts) > 1 or record.ledger.undone
    says_so = isinstance(ending, Stopped) and ending.reason is StopReason.THREW
    return [] if is_saga and says_so else [causes.loss(record, step) for step in truth.missing]


def _on_the_wire(record: WireTrace) -> Remains:
    accounts = record.ledger.accounts
    surplus = [step for step, account in accounts.items() for _ in range(account.standing - 1)]
    surplus += [step for step in accounts if _repeated_undo(record, step)]
    standing = [step for step, account in accounts.items() if account.standing]
    doubt = _wire_doubt(record)
    if any(
        record.calls[each.request].role is not Role.STEP for each in record.served.values() if each.unclear
    ):
        surplus = []  # that write may have taken them back
    elif any(call.role is Role.OTHER and record.may_have_worked(call) for call in record.calls.values()):
        surplus = []
    return Remains(surplus, [step for step in accounts if step not in standing], standing, doubt)


def _repeated_undo(record: WireTrace, step: int) -> bool:
    """Whether more undoes got ids of their own than the step had effects."""
    ids = {record.served[call.request].id for call in record.reached(step, Role.UNDO)} - {None}
    return len(ids) > max(1, len(record.ledger.accounts[step].effects))


def _wire_doubt(record: WireTrace) -> str | None:
    for request, served in record.served.items():
        call = record.calls[request]
        if call.role is Role.OTHER and record.may_have_worked(call):
            return (
                f"the program sent {call.line}, which matches no step and is no plain undo; "
                "add --count, or --reads if it changes nothing"
            )
        if served.unclear and served.acceptance is Acceptance.UNKNOWN:
            said = f"answered {served.said}" if served.said else "gave no reply"
            return f"the service itself {said} to {call.line}, which may have taken effect; add --count"
        if served.unclear and call.role is Role.UNDO:
            return f"{call.line} does not say which of several effects it undoes; add --count"
        if served.unclear:
            return f"{call.line} succeeded twice, and its replies have no id to compare; add --count"
    return None


def _read_back(record: WireTrace, counted: Counted) -> Remains:
    """The counts say how much exists. The wire adds only what it knows for sure: what never arrived."""
    accounts, expected = record.ledger.accounts, counted.expected
    steps = list(accounts)
    moved = {name: counted.change.get(name, 0) * (-1 if n < 0 else 1) for name, n in expected.items() if n}
    over = sum(max(0, moved[name] - abs(expected[name])) for name in moved)
    short = sum(max(0, abs(expected[name]) - moved[name]) for name in moved)
    has_other = any(c.role is Role.OTHER and record.may_have_worked(c) for c in record.calls.values())
    absent = [] if has_other else [step for step in steps if not record.reached(step)]
    unmade = [step for step in steps if not accounts[step].standing]
    # The steps that were sent again, those with new ids first.
    again = sorted(steps, key=lambda step: -accounts[step].standing)
    again = [step for step in again for _ in record.reached(step)[1:]]
    is_one_each = sum(map(abs, expected.values())) == len(steps)
    if is_one_each and again:  # a loss and a duplicate under one name
        over = max(over, sum(moved.values()) - len(steps) + len(absent))
    if any(each < 0 for each in moved.values()):
        twice = [step for step in steps if record.reached(step, Role.UNDO)[1:]]
        return Remains(twice, unmade or twice, [], None if twice else "the count moved backwards")
    extra = [name for name, n in counted.change.items() if n and not expected.get(name)]
    if extra and (record.ledger.undone or not (over or short)):
        return Remains(
            [], [], [], f"the count {extra[0]!r} moved, as in no fault-free run; count only what stands"
        )
    if over and not (again or has_other):
        return _UNEXPLAINED
    likeliest = list(dict.fromkeys([*absent, *unmade, *reversed(steps)]))
    missing = likeliest[: max(len(absent), min(short, max(1, len(unmade))))]
    if not any(moved.values()):
        uncounted = [step for step in steps if step not in unmade] if not is_one_each and unmade else []
        return Remains([], [step for step in steps if step not in uncounted], uncounted)
    standing = [step for step in steps if step not in missing and step not in unmade]
    standing = standing or [step for step in steps if step not in absent][:1]
    if not standing and len(steps) > 1:  # a saga that gave up would pass, though the count has moved
        return _UNEXPLAINED
    return Remains((again or steps[:1])[:over], missing, standing)
