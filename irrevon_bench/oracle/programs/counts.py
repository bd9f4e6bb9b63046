"""What a count says of the steps that it covers. It outranks their replies, and says nothing of other steps.

Each name of a count is one equation over those steps. The replies are believed while it has a solution.
"""

from collections.abc import Iterator
from fractions import Fraction
from math import ceil, floor

from irrevon_bench.model.calls import Acceptance, Basis, Counted, Role
from irrevon_bench.oracle.programs.evidence import StepAccount, has_same_key
from irrevon_bench.oracle.programs.trace import WireTrace

Bounds = dict[StepAccount, tuple[int, int]]
Equation = tuple[dict[StepAccount, Fraction], int]  # each account's weight, and their sum
_UNEXPLAINED = "the count moved in a way that the requests do not explain; count only this order's effects"
_MAX_TRIES = 10_000


def apply_count(trace: WireTrace, counted: Counted, every: list[StepAccount]) -> str | None:
    """Settle the accounts that the count covers. Returns a doubt if no number of effects fits it."""
    covered = [each for each in every if counted.order in (None, each.order) and _is_covered(each)]
    names = {name for each in covered for name in each.step.unit}
    equations = [
        ({a: _weight(a, name) for a in covered if name in a.step.unit}, counted.change.get(name, 0))
        for name in names
    ]
    covered.sort(key=_suspicion)
    strays = [call for order in {each.order for each in covered} for call in trace.strays(order)]
    if any(call.is_instead and trace.may_have_worked(call) for each in covered for call in each.sends):
        return None  # it was never seen to move for that write
    tallied = {name for each in trace.steps.values() for name in each.unit}
    if (unknown := set(counted.change) - tallied) and any(
        call.role is Role.UNDO and not trace.served[call.request].removes for call in strays
    ):
        return _unsettled(
            covered, f"the count of {min(unknown)} moved with an undo; count only what still stands"
        )
    for bounds in _loosening(trace, covered):
        if (narrowed := _narrowed(bounds, equations)) and (found := _solved(narrowed, equations)):
            other = next((call for call in strays if call.role is Role.OTHER), None)
            if other and any(
                effects > max(each.least, each.most > 0) for each, (effects, _) in found.items()
            ):
                why = f"{other.line} matches no step, and may have moved the count; leave it out of the count"
                return _unsettled(covered, f"{why}, or name it in --instead if it does a step's job")
            for account, (effects, _) in found.items():
                account.least = account.most = effects
                account.is_guessed = narrowed[account] != found[account]
            return None
    return _unsettled(covered, _UNEXPLAINED)


def _unsettled(covered: list[StepAccount], why: str) -> str | None:
    for account in covered:
        account.least, account.most, account.why = 0, max(2, account.most), why
    return why if covered else None


def _is_covered(account: StepAccount) -> bool:
    """A count of whole requests says nothing of items that were regrouped."""
    return account.step.source is Basis.COUNT and (account.item is None or account.step.is_batch)


def _weight(account: StepAccount, name: str) -> Fraction:
    return Fraction(account.step.unit[name], 1 if account.item is None else account.step.items)


def _suspicion(account: StepAccount) -> tuple[bool, int]:
    """Where a count leaves a choice, a step that was sent once or under one key is blamed last."""
    is_keyed = all(has_same_key(account.sends[0], each) for each in account.sends[1:])
    return not is_keyed, account.step.step


def _loosening(trace: WireTrace, covered: list[StepAccount]) -> Iterator[Bounds]:
    """The bounds that the replies give, and then ever wider ones, down to what merely reached the service."""
    reached = {
        each: [trace.served[c.request] for c in each.sends if c.request in trace.served] for each in covered
    }
    accepted = {
        a: sum(s.acceptance is not Acceptance.REFUSED for s in served) for a, served in reached.items()
    }
    strays = {each: len(trace.strays(each.order)) for each in covered}
    yield {each: (each.least, each.most) for each in covered}
    yield {each: (min(1, each.least), accepted[each]) for each in covered}
    yield {each: (0, len(reached[each])) for each in covered}
    yield {each: (-strays[each] * each.was_undone, len(reached[each]) + strays[each]) for each in covered}


def _narrowed(bounds: Bounds, equations: list[Equation]) -> Bounds | None:
    """Tighten each account's bounds by what the others leave for it. None if nothing fits."""
    bounds, has_changed = dict(bounds), True
    while has_changed:
        has_changed = False
        for weights, total in equations:
            ends = {each: sorted(weight * end for end in bounds[each]) for each, weight in weights.items()}
            low, high = (sum(pair[side] for pair in ends.values()) for side in (0, 1))
            for each, weight in weights.items():
                room = sorted(
                    ((total - high + ends[each][1]) / weight, (total - low + ends[each][0]) / weight)
                )
                tighter = max(bounds[each][0], ceil(room[0])), min(bounds[each][1], floor(room[1]))
                if tighter[0] > tighter[1]:
                    return None
                has_changed |= tighter != bounds[each]
                bounds[each] = tighter
    return bounds


def _solved(bounds: Bounds, equations: list[Equation]) -> Bounds | None:
    """Find one number for each account, as near to one effect as the count allows."""
    waiting = [bounds]
    for _ in range(_MAX_TRIES):
        if not waiting:
            break
        if (narrowed := _narrowed(waiting.pop(), equations)) is None:
            continue
        if (account := next((each for each, (low, high) in narrowed.items() if low < high), None)) is None:
            return narrowed
        choices = sorted(range(narrowed[account][0], narrowed[account][1] + 1), key=lambda n: -abs(n - 1))
        waiting += [narrowed | {account: (effects, effects)} for effects in choices]
    return None
