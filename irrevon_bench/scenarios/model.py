"""A trial together with its world, so that it can be played on any arm."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from irrevon_bench.destinations.profile import Profile
from irrevon_bench.drivers.haunting import HauntedSimulation, Moment
from irrevon_bench.drivers.script import script_of
from irrevon_bench.drivers.simulated import Terms
from irrevon_bench.events import History
from irrevon_bench.ports import Arm, Declaration
from irrevon_bench.trial import Timing, Trial
from irrevon_bench.world import World

COUNTS = ("effects", "duplicates", "orphans", "lost", "false_claims", "escalations")
# The settings of a world that bear on a trial once it is built.
LIMITS = ("timeout_ms", "attempts", "backoff_ms", "lease_ms", "deliveries", "max_steps", "deadline_ms")
STEADY = Timing((10,), (10,), (0,), (10,), (2,), (500,), (1000,))


@dataclass(frozen=True, slots=True)
class Scenario:
    trial: Trial
    world: World
    profile: Profile
    declaration: Declaration
    title: str = ""
    notes: str = ""
    source: str = ""
    expected: Mapping[str, int] = field(default_factory=dict)  # of every arm
    expected_of: Mapping[str, Mapping[str, int]] = field(default_factory=dict)

    def play(self, arm: Arm) -> tuple[History, list[Moment]]:
        simulation, terms = (
            HauntedSimulation(self.trial),
            Terms.of(self.world, self.profile, self.declaration),
        )
        return simulation.play(arm, script_of(self.trial), terms), simulation.moments
