"""A campaign's trial or a check's case as a story, and what `explain` prints of it."""

from typing import Any

from irrevon_bench.bench.campaign.state import Campaign
from irrevon_bench.bench.explain import ChosenTrial
from irrevon_bench.model.events import Began
from irrevon_bench.model.faults import name_in_cell
from irrevon_bench.support.shell import shell_command
from irrevon_bench.testing.check.result import Case, Check
from irrevon_bench.views import timeline
from irrevon_bench.views.evidence import campaign_caveat, caveat
from irrevon_bench.views.story import Story


def story_of_trial(campaign: Campaign, chosen: ChosenTrial, folder: str | None = None) -> Story:
    """The story of a stored trial. Its replay command calls the campaign `folder`, if that is given."""
    run, first = chosen.run, chosen.history[0]
    place = "--cell", run.cell, "--seed", str(run.replicate), "--trial", str(chosen.trial)
    command = ["irrevon-bench", "replay", folder or str(campaign.folder), "--arms", run.arm, *place]
    fault = name_in_cell(run.cell, first.variant) if isinstance(first, Began) else "?"
    title = f"{run}, trial {chosen.trial} ({fault})"
    steps = timeline.steps(chosen.history, chosen.violations)
    return Story(title, campaign_caveat(campaign), steps, chosen.violations, shell_command(command))


def story_of_case(check: Check, case: Case) -> Story:
    title = f"{shell_command(check.command):.80} on {check.tier}, {case.name}"
    evidence, steps = caveat("pilot", live=True), timeline.steps(case.history, case.findings)
    return Story(title, evidence, steps, case.findings, check.replay(case), case.cannot_tell)


def explanation_json(story: Story | None) -> dict[str, Any]:
    return {"found": True, **story.as_json()} if story else {"found": False}


def explanation_text(story: Story | None) -> str:
    return story.as_text() if story else "None of those trials failed. To see one anyway, give --trial N."
