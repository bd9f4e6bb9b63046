"""Format 1 of a probe stored no findings, only the logs from which 0.2.0 drew them. This draws the same ones.

Such a log lacks the evidence that the oracle asks for, so these rules must never judge a new trial.
"""

from collections.abc import Collection
from typing import NamedTuple, cast

from irrevon_bench.model.calls import Acceptance, Called, Counted, Role, WireHistory
from irrevon_bench.model.events import Answered, Committed, History, Stopped, StopReason
from irrevon_bench.model.findings import Finding
from irrevon_bench.oracle.ledger import fold
from irrevon_bench.oracle.programs import causes
from irrevon_bench.oracle.programs.evidence import StepAccount
from irrevon_bench.oracle.programs.trace import WireTrace

_UNEXPLAINED = "the count grew by more than the requests explain; count only this run's effects"


class _Remains(NamedTuple):
    surplus: list[int]  # a step for each duplicate
    missing: list[int]
    standing: list[int]
    doubt: str | None = None


class StoredTrial:
    def __init__(self, history: WireHistory, unclear: Collection[int]) -> None:
        """`unclear` are the requests whose reply left open whether they made an effect."""
        self._trace, self._unclear = WireTrace(history), unclear
        self._ledger = fold(cast(History, history))  # it passes over the events that it does not know
        self._standing = {step: account.standing for step, account in self._ledger.accounts.items()}
        self._others = [call for call in self._trace.strays(0) if call.role is Role.OTHER]

    def findings(self) -> tuple[list[Finding], str | None]:
        trace, counts = self._trace, self._trace.all(Counted)
        left = self._read_back(counts[0]) if counts else self._on_the_wire()
        found = [
            causes.undone_twice(trace, self._account(step))
            if self._reached(step, Role.UNDO)[1:] and not self._reached(step)[1:]
            else causes.duplicate(trace, self._account(step), left.surplus[:place].count(step))
            for place, step in enumerate(left.surplus)
        ]
        return found + ([] if left.doubt else self._debts(left)), left.doubt

    def _account(self, step: int) -> StepAccount:
        sends, made = self._trace.sends(0, step), {each.request for each in self._trace.all(Committed)}
        was_undone = not self._ledger.undone.isdisjoint(self._ledger.accounts[step].effects)
        makers = [call for call in sends if call.request in made]
        return StepAccount(0, self._trace.steps[step], None, sends, makers=makers, was_undone=was_undone)

    def _reached(self, step: int, role: Role = Role.STEP) -> list[Called]:
        calls = (call for call in self._trace.calls.values() if (call.role, call.step) == (role, step))
        return list(filter(self._trace.may_have_worked, calls))

    def _debts(self, left: _Remains) -> list[Finding]:
        trace, ending = self._trace, self._trace.last_word(0)
        has_given_up = isinstance(ending, Stopped) and ending.reason is StopReason.THREW
        losses = [causes.loss(trace, self._account(step)) for step in left.missing]
        if isinstance(ending, Answered):
            return losses
        if not left.missing:
            return [causes.false_claim(trace, 0)] if has_given_up else []
        if left.standing:
            return [
                causes.orphan(trace, self._account(step), trace.steps[left.missing[0]])
                for step in left.standing
            ]
        return [] if (len(self._standing) > 1 or self._ledger.undone) and has_given_up else losses

    def _on_the_wire(self) -> _Remains:
        trace, surplus = self._trace, [step for step, n in self._standing.items() for _ in range(n - 1)]
        for step, account in self._ledger.accounts.items():
            undoes = {trace.served[call.request].id for call in self._reached(step, Role.UNDO)} - {None}
            surplus += [step] * (len(undoes) > max(1, len(account.effects)))
        if self._others or any(trace.calls[each].role is not Role.STEP for each in self._unclear):
            surplus = []  # that write may have taken them back
        missing = [step for step, effects in self._standing.items() if not effects]
        doubts = filter(None, (self._doubt(trace.calls[request]) for request in trace.served))
        return _Remains(surplus, missing, [s for s in self._standing if s not in missing], next(doubts, None))

    def _doubt(self, call: Called) -> str | None:
        served = self._trace.served[call.request]
        if call in self._others:
            return (
                f"the program sent {call.line}, which matches no step and is no plain undo; "
                "add --count, or --reads if it changes nothing"
            )
        if call.request not in self._unclear:
            return None
        if served.acceptance is Acceptance.UNKNOWN:
            said = f"answered {served.said}" if served.said else "gave no reply"
            return f"the service itself {said} to {call.line}, which may have taken effect; add --count"
        if call.role is Role.UNDO:
            return f"{call.line} does not say which of several effects it undoes; add --count"
        return f"{call.line} succeeded twice, and its replies have no id to compare; add --count"

    def _read_back(self, counted: Counted) -> _Remains:
        steps, expected = list(self._standing), counted.expected
        moved = {
            name: counted.change.get(name, 0) * (-1 if n < 0 else 1) for name, n in expected.items() if n
        }
        over = sum(max(0, moved[name] - abs(expected[name])) for name in moved)
        short = sum(max(0, abs(expected[name]) - moved[name]) for name in moved)
        absent = [] if self._others else [step for step in steps if not self._reached(step)]
        unmade = [step for step in steps if not self._standing[step]]
        by_effects = sorted(steps, key=lambda step: -self._standing[step])
        again = [step for step in by_effects for _ in self._reached(step)[1:]]
        is_one_each = sum(map(abs, expected.values())) == len(steps)
        if is_one_each and again:  # a loss and a duplicate under one name
            over = max(over, sum(moved.values()) - len(steps) + len(absent))
        if any(each < 0 for each in moved.values()):
            twice = [step for step in steps if self._reached(step, Role.UNDO)[1:]]
            return _Remains(twice, unmade or twice, [], None if twice else "the count moved backwards")
        extra = [name for name, n in counted.change.items() if n and not expected.get(name)]
        if extra and (self._ledger.undone or not (over or short)):
            why = f"the count {extra[0]!r} moved, as in no fault-free run; count only what stands"
            return _Remains([], [], [], why)
        if over and not (again or self._others):
            return _Remains([], [], [], _UNEXPLAINED)
        if not any(moved.values()):
            uncounted = [step for step in steps if step not in unmade] if not is_one_each and unmade else []
            return _Remains([], [step for step in steps if step not in uncounted], uncounted)
        likeliest = list(dict.fromkeys([*absent, *unmade, *reversed(steps)]))
        missing = likeliest[: max(len(absent), min(short, max(1, len(unmade))))]
        standing = [step for step in steps if step not in missing and step not in unmade]
        standing = standing or [step for step in steps if step not in absent][:1]
        if not standing and len(steps) > 1:
            return _Remains([], [], [], _UNEXPLAINED)
        return _Remains((again or steps[:1])[:over], missing, standing)
