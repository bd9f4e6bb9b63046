"""Plays a scenario on one arm."""

from irrevon_bench.drivers.script import script_of
from irrevon_bench.drivers.simulated.inner_faults import InnerFaultSimulation, WorkerStep
from irrevon_bench.drivers.simulated.simulation import Terms
from irrevon_bench.fixtures.scenarios.model import Scenario
from irrevon_bench.model.events import History
from irrevon_bench.ports import Arm


def play_scenario(scenario: Scenario, arm: Arm) -> tuple[History, list[WorkerStep]]:
    """Play a scenario. Returns its history, and the workers' steps, at which a hunt can aim a fault."""
    simulation = InnerFaultSimulation(scenario.trial)
    terms = Terms.of(scenario.world, scenario.profile, scenario.declaration)
    return simulation.play(arm, script_of(scenario.trial), terms), simulation.steps
