"""A replayed scenario, and the library of incidents, as JSON and as text."""

from typing import Any

from irrevon_bench.bench.campaign.state import Campaign
from irrevon_bench.bench.explain import ChosenTrial
from irrevon_bench.bench.incidents import OUT_OF_SCOPE
from irrevon_bench.bench.replay import ArmReplay, Replay
from irrevon_bench.fixtures.scenarios.model import COUNTS
from irrevon_bench.model.events import Began
from irrevon_bench.model.faults import name_in_cell
from irrevon_bench.oracle.cause import violations
from irrevon_bench.support.errors import CannotTell
from irrevon_bench.support.shell import shell_command
from irrevon_bench.views import timeline
from irrevon_bench.views.evidence import PILOT_JSON, campaign_caveat, caveat
from irrevon_bench.views.story import Story
from irrevon_bench.views.text.layout import paragraph, printable, table


def story_of_replay(replay: Replay) -> Story | None:
    """The timeline of the one arm that was played. Several arms have none."""
    if len(replay.played) != 1:
        return None
    [(arm, played)], scenario = replay.played.items(), replay.scenario
    if played.cannot_tell:
        raise CannotTell(played.cannot_tell)
    title = f"{arm} on {scenario.declaration.tier}"
    if scenario.title:
        title += f": {scenario.title}"
    found = violations(played.history, scenario.declaration)
    return Story(title, caveat("pilot"), timeline.steps(played.history, found), found, "")


def replay_json(replay: Replay) -> dict[str, Any]:
    return {**PILOT_JSON, **_scenario_json(replay)}


def replay_text(replay: Replay) -> str:
    lines = [caveat("pilot")]
    if story := story_of_replay(replay):
        lines += [*story.body(), ""]
    elif replay.scenario.title:
        lines.append(replay.scenario.title)
    rows = [["arm", *(name.replace("_", " ") for name in COUNTS)]]
    for arm, played in replay.played.items():
        rows.append([arm, *(str(played.counts.get(name, "?")) for name in COUNTS)])
    lines += table(rows)
    for arm, played in replay.played.items():
        lines += [line for note in _notes(arm, played) for line in paragraph(note, "  ")]
    return printable("\n".join(lines))


def incidents_json(replays: dict[str, Replay]) -> dict[str, Any]:
    return {
        **PILOT_JSON,
        "incidents": {name: _scenario_json(replay) for name, replay in replays.items()},
        "out_of_scope": [each._asdict() for each in OUT_OF_SCOPE],
    }


def incidents_text(replays: dict[str, Replay]) -> str:
    parts = {}
    for name, replay in replays.items():
        scenario = replay.scenario
        parts[name] = [f"{name} ({scenario.declaration.tier}): {scenario.title}", f"  {scenario.source}"]
        for arm, played in replay.played.items():
            counts = ", ".join(f"{count} {played.counts[count]}" for count in played.expected)
            surprise = f"  UNEXPECTED: {'; '.join(_surprises(played))}" if played.surprises else ""
            parts[name].append(f"  {arm:<18} {played.cannot_tell or counts.replace('_', ' ')}{surprise}")
    for name, title, source, reason in OUT_OF_SCOPE:
        parts[name] = [f"{name}: {title}", f"  {source}", *paragraph(f"  Out of scope. {reason}", "  ")]
    heading = (
        f"{caveat('pilot')}\nEach mechanism is from its source. Each scenario is our own, not a reproduction."
    )
    return "\n\n".join([heading, *("\n".join(parts[name]) for name in sorted(parts))])


def _scenario_json(replay: Replay) -> dict[str, Any]:
    arms = {
        arm: {
            **(played.counts or dict.fromkeys(COUNTS)),
            "expected": played.expected,
            "surprises": _surprises(played),
            "unfired_faults": played.unfired,
            "cannot_tell": played.cannot_tell,
        }
        for arm, played in replay.played.items()
    }
    return {"title": replay.scenario.title, "source": replay.scenario.source, "arms": arms}


def _notes(arm: str, played: ArmReplay) -> list[str]:
    notes = []
    if played.cannot_tell:
        notes.append(f"{arm}: cannot tell: {played.cannot_tell}.")
    elif played.surprises:
        notes.append(f"{arm}: UNEXPECTED: {'; '.join(_surprises(played))}.")
    elif played.expected:
        notes.append(f"{arm}: as expected.")
    if played.unfired:
        notes.append(f"{arm} never reached fault {', '.join(map(str, played.unfired))} (counting from 0).")
    return notes


def _surprises(played: ArmReplay) -> list[str]:
    return [f"{name} {played.counts[name]}, not {played.expected[name]}" for name in played.surprises]


def story_of_trial(campaign: Campaign, chosen: ChosenTrial, folder: str | None = None) -> Story:
    """The story of a stored trial. Its replay command calls the campaign `folder`, if that is given."""
    run, first = chosen.run, chosen.history[0]
    place = "--cell", run.cell, "--seed", str(run.replicate), "--trial", str(chosen.trial)
    command = ["irrevon-bench", "replay", folder or str(campaign.folder), "--arms", run.arm, *place]
    fault = name_in_cell(run.cell, first.variant) if isinstance(first, Began) else "?"
    title = f"{run}, trial {chosen.trial} ({fault})"
    steps = timeline.steps(chosen.history, chosen.violations)
    return Story(title, campaign_caveat(campaign), steps, chosen.violations, shell_command(command))


def explanation_json(story: Story | None) -> dict[str, Any]:
    return {"found": True, **story.as_json()} if story else {"found": False}


def explanation_text(story: Story | None) -> str:
    return story.as_text() if story else "None of those trials failed. To see one anyway, give --trial N."
