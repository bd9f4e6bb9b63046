"""Which trials a probe plays: each step under each fault, and then the requests that recovery makes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from irrevon_bench.drivers.trial.driver import Strike
from irrevon_bench.drivers.trial.steps import Step
from irrevon_bench.drivers.wires.base import place
from irrevon_bench.model import faults
from irrevon_bench.model.calls import Called, Role, WireHistory
from irrevon_bench.model.events import FaultFired
from irrevon_bench.model.faults.blows import BLOWS, ERRORS, FLAWS
from irrevon_bench.oracle.programs.record import WireTrace
from irrevon_bench.support.errors import InputError

_USUAL = (
    "request-lost,reply-lost,commits-late,error-before,error-after,gateway-error,truncated-success,throttled,"
    "killed-before,killed-after,killed-after-reply,sigterm,redelivered,overlap"
)
# The two that are left out need a task or a transcript.
OFFERED = faults.offered(set(BLOWS) - {"killed-and-forgets", "cancelled-in-outage"})
_ON_A_LOOKUP = ("gateway-503-before", "request-lost")
_ON_A_WRITE = ("request-lost", "reply-lost")


def chosen_faults(typed: str | None, skip: str) -> list[str]:
    return faults.chosen(_USUAL if typed is None else typed, skip, OFFERED)


def chosen_steps(steps: Sequence[Step], typed: str) -> list[Step]:
    """By number, label, path or operation. Commas join several patterns."""
    patterns = [typed.lower(), *(each.strip() for each in typed.lower().split(","))]

    def names(step: Step) -> list[str]:
        paths = [place(step.path), place(step.example.address)]
        return [str(step.number + 1), step.label, *paths, step.example.operation]

    chosen = [s for s in steps if any(fnmatchcase(n.lower(), p) for n in names(s) for p in patterns if p)]
    if not chosen:
        listed = "; ".join(f"{step.number + 1}: {step.example.line_with(step.path)}" for step in steps[:20])
        raise InputError(f"--steps {typed!r} matches no step; they are {listed}")
    return chosen


def first_trials(names: Sequence[str], steps: Sequence[Step]) -> list[list[Strike]]:
    """Each fault on each step whose protocol has it.

    A redelivery strikes no one step, so it is played once.
    """
    trials = [
        [Strike(name, step.number)]
        for step in steps
        for name in names
        if name != "redelivered" and BLOWS[name].meets not in (ERRORS | FLAWS) - set(step.example.spellable)
    ]
    return trials + [[Strike(name)] for name in names if name == "redelivered"]


class Recoveries:
    """Each request of a recovery is struck once for each situation, however many faults lead there."""

    def __init__(self, fault_free: WireHistory) -> None:
        self._usual = Counter(call.line for call in _side_calls(fault_free))
        self._tried: set[tuple[object, ...]] = set()

    def second_trials(self, first: Strike, history: WireHistory) -> list[list[Strike]]:
        record, trials = WireTrace(history), []
        (fired,) = record.all(FaultFired)
        beyond = Counter(call.line for call in _side_calls(history)) - self._usual
        sends = [] if first.step is None else record.sends(first.step)
        took_effect = any(map(record.may_have_worked, sends[:1]))
        for call in _side_calls(history[record.place(fired) :]):
            is_late = first.fault == "commits-late"
            situation = first.step, call.line, took_effect, is_late, call.worker == fired.worker
            if call.line in beyond and first.fault != "overlap" and situation not in self._tried:
                self._tried.add(situation)
                names = _ON_A_LOOKUP if call.role is Role.READ else _ON_A_WRITE
                trials += [[first, Strike(name, line=call.line)] for name in names]
        return trials


def _side_calls(history: WireHistory) -> Iterable[Called]:
    return (event for event in history if isinstance(event, Called) and event.role is not Role.STEP)
