"""Runs both scorers over a run's trials, and notes the first reason not to trust it."""

from enum import StrEnum
from operator import attrgetter, sub
from typing import NamedTuple

from irrevon_bench.events import Began, History
from irrevon_bench.oracle.checker import BrokenHistory, Checked, check
from irrevon_bench.oracle.score import score
from irrevon_bench.oracle.tally import Tally

_shared_counts = attrgetter(*Checked._fields)


class Reason(StrEnum):
    """The only reasons for which a run may be INVALID. Nothing that an arm does is among them."""

    FAILED_RESET = "failed-reset"
    SEED_MISMATCH = "seed-mismatch"
    SCORERS_DISAGREE = "scorers-disagree"
    INTERRUPTED = "interrupted"


class Invalid(NamedTuple):
    reason: Reason
    detail: str


class Judge:
    def __init__(self) -> None:
        self.tally = Tally()
        self.invalid: Invalid | None = None

    def add(self, history: History) -> None:
        if self.invalid is None:
            self.invalid = self._objection(history)

    def _objection(self, history: History) -> Invalid | None:
        trial = self.tally.trials
        if history and type(history[0]) is Began and history[0].residue:
            return Invalid(Reason.FAILED_RESET, f"trial {trial} began with {history[0].residue} leftovers")
        try:
            checked = check(history)
        except BrokenHistory as broken:
            return Invalid(Reason.SCORERS_DISAGREE, f"trial {trial}: {broken}")
        before = _shared_counts(self.tally)
        score(history, self.tally)
        scored = tuple(map(sub, _shared_counts(self.tally), before))
        if scored == checked:
            return None
        gaps = zip(Checked._fields, scored, checked, strict=True)
        detail = ", ".join(f"{name} {ours} against {theirs}" for name, ours, theirs in gaps if ours != theirs)
        return Invalid(Reason.SCORERS_DISAGREE, f"trial {trial}: oracle and checker count {detail}")
