"""Finds a trial in a campaign, to explain it or to play it again."""

from dataclasses import dataclass, replace
from itertools import islice

from irrevon_bench.bench.campaign import blocks
from irrevon_bench.bench.campaign.runner import require_playable
from irrevon_bench.bench.campaign.state import Campaign
from irrevon_bench.bench.replay import counts_of
from irrevon_bench.fixtures.scenarios.model import Scenario
from irrevon_bench.model.cells import CELLS, select
from irrevon_bench.model.events import History
from irrevon_bench.model.faults import name_in_cell
from irrevon_bench.model.findings import Finding
from irrevon_bench.oracle.cause import violations
from irrevon_bench.prereg.analysis.counts import PRIMARY
from irrevon_bench.prereg.plan.schema import Run
from irrevon_bench.support.errors import CannotTell, CheckFailed, InputError, unknown


@dataclass(frozen=True, slots=True)
class TrialFilter:
    """Which trials to choose from. None admits any. A trial named by number is shown even if it is clean."""

    arm: str | None = None
    cell: str | None = None
    seed: int | None = None
    trial: int | None = None
    kind: str | None = None  # duplicate, orphan or lost


@dataclass(frozen=True, slots=True)
class ChosenTrial:
    run: Run
    trial: int
    history: History
    violations: list[Finding]  # those of the kind that was asked for come first


def choose_trial(campaign: Campaign, wanted: TrialFilter) -> ChosenTrial | None:
    """The shortest failure of the run that bears most on the verdict."""
    kinds = [wanted.kind] if wanted.kind else list(PRIMARY)
    if (number := _best_run(campaign, wanted, kinds)) is None:
        return None
    result, found = campaign.result(number), []
    run, declaration = result.run, campaign.plan.declaration(result.run.cell)
    for trial, history in enumerate(blocks.histories(campaign.block(number, result) or b"")):
        if wanted.trial in (None, trial):
            wrong = sorted(violations(history, declaration), key=lambda each: each.kind not in kinds)
            found.append((not (wrong and wrong[0].kind in kinds), len(history), trial, history, wrong))
    if not found:
        raise CheckFailed(f"the events of {run} lack trials that its plan gives it")
    *_, trial, history, wrong = min(found)
    return ChosenTrial(run, trial, history, wrong)


def _best_run(campaign: Campaign, wanted: TrialFilter, kinds: list[str]) -> int | None:
    """The record number of the matching run that bears most on the verdict, or None if none failed."""
    plan = campaign.plan
    arms = [arm for arm in plan.arms if (wanted.arm or arm).strip().casefold() == arm.casefold()]
    if not arms:
        raise InputError(f"{campaign.folder}: {unknown('arm', wanted.arm or '', plan.arms)}")
    cells = set(plan.cells).intersection(select((wanted.cell or "*").split(","), plan.cells))
    if not cells:
        raise InputError(f"{campaign.folder} has no cell {wanted.cell!r}")
    if wanted.seed is not None and wanted.seed >= plan.seeds:
        raise InputError(f"there is no seed {wanted.seed}; they run from 0 to {plan.seeds - 1}")
    if wanted.trial is not None and wanted.trial >= (most := max(map(plan.trials_in, cells))):
        raise InputError(f"there is no trial {wanted.trial}; they run from 0 to {most - 1}")
    cells = {cell for cell in cells if (wanted.trial or 0) < plan.trials_in(cell)}
    arms.sort(key=lambda arm: (*plan.analysis.arms, arm).index(arm))
    order = {cell: place for place, cell in enumerate(plan.cells)}
    best: tuple[int, ...] | None = None
    any_valid = False
    for number, result in campaign.results():
        arm, cell, seed = result.run
        if result.tally and arm in arms and cell in cells and wanted.seed in (None, seed):
            any_valid = True
            if wanted.trial is not None or any(PRIMARY[kind].numerator(result.tally) for kind in kinds):
                apart = not CELLS[cell].is_main
                rank = cell not in plan.analysis.cells, apart, arms.index(arm), order[cell], seed, number
                best = min(best or rank, rank)
    if not any_valid:
        raise CannotTell(f"{campaign.folder} has no valid run of that arm, cell and seed")
    return None if best is None else best[-1]


def scenario_of(campaign: Campaign, chosen: ChosenTrial) -> Scenario:
    """Build a stored trial again from the plan, as a scenario that expects the stored counts."""
    require_playable(campaign.opened, campaign.folder)
    plan, (arm, cell, replicate) = campaign.plan, chosen.run
    trial = next(islice(plan.build_trials(cell, replicate), chosen.trial, None))
    title = f"{cell}, seed {replicate}, trial {chosen.trial} ({name_in_cell(cell, trial.variant)})"
    scenario = Scenario(trial, plan.world, plan.profile(cell), plan.declaration(cell), title)
    if plan.driver == "live":  # real latencies may tip a race that the simulator decides otherwise
        return scenario
    return replace(scenario, expected_of={arm: counts_of(chosen.history)})
