"""Plays a scenario on arms, and holds the counts against what it expects."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from irrevon_bench.drivers.simulated.inner_faults import play_scenario
from irrevon_bench.drivers.simulated.watchdog import watchdog
from irrevon_bench.fixtures.scenarios.model import COUNTS, Scenario
from irrevon_bench.model.events import FaultFired, History
from irrevon_bench.oracle.judge import Judge
from irrevon_bench.ports import Arm
from irrevon_bench.support.errors import CannotTell, IrrevonError


@dataclass(frozen=True, slots=True)
class ArmReplay:
    history: History = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)
    expected: dict[str, int] = field(default_factory=dict)
    unfired: list[int] = field(default_factory=list)  # faults whose trigger the arm never reached
    cannot_tell: str | None = None

    @property
    def surprises(self) -> list[str]:
        """The names of the counts that are not as expected."""
        return [name for name, expected in self.expected.items() if self.counts[name] != expected]


def counts_of(history: History) -> dict[str, int]:
    judge = Judge()
    judge.add(history)
    if judge.invalid:
        raise CannotTell(f"the harness failed ({judge.invalid.detail})")
    return {name: getattr(judge.tally, name) for name in COUNTS}


@dataclass(frozen=True, slots=True)
class Replay:
    scenario: Scenario
    played: dict[str, ArmReplay]  # by arm

    @property
    def exit_code(self) -> int:
        if any(each.surprises for each in self.played.values()):
            return 1
        return 3 if any(each.cannot_tell for each in self.played.values()) else 0


def play_on_arms(scenario: Scenario, arms: Mapping[str, Arm]) -> Replay:
    with watchdog.watching():
        return Replay(scenario, {name: _play(scenario, name, arm) for name, arm in arms.items()})


def _play(scenario: Scenario, name: str, arm: Arm) -> ArmReplay:
    try:
        history, _ = play_scenario(scenario, arm)
        counts = counts_of(history)
    except IrrevonError as error:  # such as B7 without its model; the other arms can still be played
        return ArmReplay(cannot_tell=str(error))
    fired = {event.fault for event in history if isinstance(event, FaultFired)}
    unfired = [number for number in range(len(scenario.trial.faults)) if number not in fired]
    return ArmReplay(history, counts, {**scenario.expected, **scenario.expected_of.get(name, {})}, unfired)
