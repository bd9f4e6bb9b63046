"""A campaign's trial as a scenario. It is built again from the plan, and expects the stored counts."""

from dataclasses import replace
from itertools import islice

from irrevon_bench.bench.campaign.runner import require_playable
from irrevon_bench.bench.campaign.state import Campaign
from irrevon_bench.bench.explain import ChosenTrial
from irrevon_bench.bench.replay import counts_of
from irrevon_bench.fixtures.scenarios.model import Scenario
from irrevon_bench.model.faults import name_in_cell


def scenario_of(campaign: Campaign, chosen: ChosenTrial) -> Scenario:
    require_playable(campaign.opened, campaign.folder)
    plan, (arm, cell, replicate) = campaign.plan, chosen.run
    trial = next(islice(plan.build_trials(cell, replicate), chosen.trial, None))
    title = f"{cell}, seed {replicate}, trial {chosen.trial} ({name_in_cell(cell, trial.variant)})"
    scenario = Scenario(trial, plan.world, plan.profile(cell), plan.declaration(cell), title)
    if plan.driver == "live":  # real latencies may tip a race that the simulator decides otherwise
        return scenario
    return replace(scenario, expected_of={arm: counts_of(chosen.history)})
