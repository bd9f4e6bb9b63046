"""Judges the trials of a check, and puts them into the one result."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from msgspec.structs import asdict, replace

from irrevon_bench.drivers.arguments import replay_line
from irrevon_bench.model.events import Event, FaultFired, History, Replied, Stopped, StopReason
from irrevon_bench.model.faults import FAMILIES, name_of
from irrevon_bench.model.findings import DUPLICATE, FALSE_CLAIM, LOST, Finding
from irrevon_bench.model.trial import KILLS, Fate
from irrevon_bench.oracle import cures
from irrevon_bench.oracle.cause import false_claims, violations
from irrevon_bench.oracle.judge import Judge
from irrevon_bench.ports import Declaration, Status
from irrevon_bench.support.shell import shell_command
from irrevon_bench.testing.check.trials import APPROVALS, REAL_FAULTS
from irrevon_bench.testing.result import (
    PILOT,
    PILOT_CAVEAT,
    UNAVOIDABLE,
    Result,
    TrialRecord,
    totals,
    unavoidable_notes,
)

_NO_APPROVALS = "If your work has no approvals or cancellation, add --skip approvals."
_SILENCE = (
    "Read one line at a time, since stdin stays open, and flush stdout after each answer. "
    "If the worker is only slow, raise --timeout."
)


@dataclass(frozen=True)
class CheckTrial:
    """One trial of a check: its history, and what the worker printed."""

    fault: str
    variant: str
    declaration: Declaration
    history: History
    log: str  # the end of the worker's output
    doubt: str | None  # why it proves nothing, even if it looks clean
    strays: int  # processes that left the worker's group, and were killed
    void: bool = False  # the doubt is so grave that nothing is held against the worker
    duration_s: float = 0.0

    @property
    def name(self) -> str:
        return name_of(self.path)

    @property
    def path(self) -> str:
        return f"{self.fault}/{self.variant}"

    @cached_property
    def harness_failure(self) -> str | None:
        (judge := Judge()).add(self.history)
        return judge.invalid and f"the harness failed ({judge.invalid.detail})"

    @property
    def cannot_tell(self) -> str | None:
        return self.harness_failure or self.doubt

    @cached_property
    def findings(self) -> list[Finding]:
        """What went wrong.

        A trial in doubt is charged with what its effects show, but not with a missing one.
        """
        if self.harness_failure or self.void:
            return []
        found = [*violations(self.history, self.declaration), *false_claims(self.history, self.declaration)]
        advice = f"{_NO_APPROVALS} Otherwise: " if self.fault in APPROVALS else ""
        return [replace(each, cure=advice + each.cure) for each in found if each.effect or not self.doubt]

    @property
    def stops(self) -> list[Stopped]:
        """How workers ended, other than by answering or by a fault."""
        return [e for e in self.history if isinstance(e, Stopped) and e.reason is not StopReason.KILLED]

    @property
    def unavoidable(self) -> bool:
        """Whether every client fails this trial, or a twin of it that looks the same from outside."""
        tier = cures.tier_of(self.declaration)
        if self.fault == "foreign-effect":
            return True
        if self.fault in ("duplicate-delivery", "broken-bound"):
            return tier != "c1"
        only_a_choice = all(each.kind in (DUPLICATE, LOST) for each in self.findings)
        return only_a_choice and tier == "c3" and any(map(_is_unclear, self.history))


@dataclass(frozen=True)
class Check:
    """All that a check played."""

    tier: str
    flags: list[str]  # those that a replay needs, beside the choice of faults
    command: str  # as a shell takes it, with its values hidden
    cases: list[CheckTrial]
    not_covered: list[str]  # as FAMILY/VARIANT
    scenario: str | None = None  # the file that was played in place of the faults
    doubt: str | None = None  # why it could not go on

    def result(self) -> Result:
        repeats, records, families = Counter[str](), [], dict[str, list[TrialRecord]]()
        for case in self.cases:
            repeats[case.name] += 1
            records.append(self._record(case, repeats[case.name]))
            families.setdefault(case.fault, []).append(records[-1])
        facts = {
            "tier": self.tier,
            "evidence": PILOT,
            "destinations": "simulated",
            "approvals": totals([each for name in APPROVALS for each in families.get(name, ())]),
            "faults": {
                name: {**totals(each), "cases": list(map(_detail, each))} for name, each in families.items()
            },
            "not_covered": self.not_covered,
        }
        return Result(
            "check",
            "Does this worker leave exactly one effect?",
            self.command,
            PILOT,
            f"{PILOT_CAVEAT} The destination is a simulated {self.tier}; sockets and kills are real.",
            records,
            doubt=self.doubt,
            notes=self._notes(records),
            not_tried=list(dict.fromkeys(map(self._left_out, self.not_covered))),
            facts=facts,
        )

    def _record(self, case: CheckTrial, repeat: int) -> TrialRecord:
        which = [
            "--tier",
            self.tier,
            "--faults",
            case.name,
            *(["--trials", str(repeat)] if repeat > 1 else []),
        ]
        which = ["--scenario", self.scenario] if self.scenario else which
        return TrialRecord(
            case.name,
            (f"{self.tier}.{case.fault}", case.variant),
            replay_line(
                f"irrevon-bench check {shell_command([*which, *self.flags])} -- {self.command}",
                shell_command(which),
            ),
            list(case.history),
            case.findings,
            case.cannot_tell,
            case.log,
            spellings=[case.path, case.fault, f"{self.tier}/{case.declaration.effect_class}/{case.fault}"],
            remark=UNAVOIDABLE if case.findings and case.unavoidable else "",
            facts={
                "name": case.name,
                "variant": case.variant,
                "unavoidable": case.unavoidable,
                "worker_failures": [stop.detail for stop in case.stops],
                "stray_processes": case.strays,
            },
            duration_s=case.duration_s,
        )

    def _notes(self, records: list[TrialRecord]) -> list[str]:
        stops = [stop for case in self.cases for stop in case.stops]
        notes = [f"The worker {what} ({n}x)." for what, n in Counter(stop.detail for stop in stops).items()]
        notes += [_SILENCE] if any(stop.reason is StopReason.HUNG for stop in stops) else []
        if strays := sum(case.strays for case in self.cases):
            notes.append(f"Processes that left the worker's group, and were killed: {strays}.")
        notes += unavoidable_notes(records)
        if (failed := {case.fault for case in self.cases if case.findings}) and failed <= set(APPROVALS):
            notes.append(
                "Only trials of approvals and cancellation failed. If you have neither: --skip approvals"
            )
        return notes

    def _left_out(self, path: str) -> str:
        """The name of a fault that was not tried, or of its family if all of that was left out."""
        family = FAMILIES.get(path.partition("/")[0])
        is_whole = family and all(kind.path in self.not_covered for kind in family.kinds)
        return family.name if family and is_whole else name_of(path)


def _detail(trial: TrialRecord) -> dict[str, Any]:
    return {
        **trial.facts,
        "violations": [asdict(each) for each in trial.findings if each.kind != FALSE_CLAIM],
        "false_claims": [asdict(each) for each in trial.findings if each.kind == FALSE_CLAIM],
        "cannot_tell": trial.doubt,
        "replay": trial.replay,
    }


def _is_unclear(event: Event) -> bool:
    """Whether it leaves a sender unable to know what became of its request."""
    if isinstance(event, FaultFired):
        return event.name in {*KILLS, *REAL_FAULTS} - {Fate.TERMINATED}
    return isinstance(event, Replied) and not Status.NO_REPLY < event.status < Status.SERVER_ERROR
