"""Runs both scorers over a run's trials, and notes the first reason not to trust it."""

from collections.abc import Callable
from enum import StrEnum
from operator import attrgetter, sub
from typing import NamedTuple

from msgspec.structs import astuple

from irrevon_bench.model.events import Began, History, Unread
from irrevon_bench.oracle.checker import BrokenHistory, Checked, check
from irrevon_bench.oracle.score import score
from irrevon_bench.oracle.tally import Tally

_shared_counts = attrgetter(*Checked.__struct_fields__)


class Reason(StrEnum):
    """The only reasons for which a run may be INVALID. Nothing that an arm does is among them."""

    FAILED_RESET = "failed-reset"
    SEED_MISMATCH = "seed-mismatch"
    SCORERS_DISAGREE = "scorers-disagree"
    FAILED_READ_BACK = "failed-read-back"
    INTERRUPTED = "interrupted"


class Invalid(NamedTuple):
    reason: Reason
    detail: str


class Judge:
    def __init__(self) -> None:
        self.tally = Tally()
        self.invalid: Invalid | None = None

    def add(self, *histories: History, each: Callable[[Tally], object] | None = None) -> None:
        """Score these trials. `each` is shown the counts so far after every one."""
        if self.invalid is not None:
            return
        first, checked, objection = self.tally.trials, [], None
        for trial, history in enumerate(histories, first):
            try:
                checked.append(astuple(check(history)))
            except BrokenHistory as broken:
                objection = _broken(trial, history, broken)
                break
        before = _shared_counts(self.tally)
        for history, counts in zip(histories, checked, strict=False):
            score(history, self.tally)
            after = _shared_counts(self.tally)
            if (scored := tuple(map(sub, after, before))) != counts:
                objection = _disagreement(self.tally.trials - 1, scored, counts)
                break
            before = after
            if each:
                each(self.tally)
        self.invalid = objection


def _broken(trial: int, history: History, broken: BrokenHistory) -> Invalid:
    if history and type(history[0]) is Began and history[0].residue:
        return Invalid(Reason.FAILED_RESET, f"trial {trial} began with {history[0].residue} leftovers")
    if history and type(history[-1]) is Unread:
        return Invalid(Reason.FAILED_READ_BACK, f"trial {trial}: {history[-1].why}")
    return Invalid(Reason.SCORERS_DISAGREE, f"trial {trial}: {broken}")


def _disagreement(trial: int, scored: tuple[int, ...], checked: tuple[int, ...]) -> Invalid:
    gaps = zip(Checked.__struct_fields__, scored, checked, strict=True)
    detail = ", ".join(f"{name} {ours} against {theirs}" for name, ours, theirs in gaps if ours != theirs)
    return Invalid(Reason.SCORERS_DISAGREE, f"trial {trial}: oracle and checker count {detail}")
