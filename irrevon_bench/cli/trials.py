"""The commands about single trials: `explain`, `replay`, `incidents` and `hunt`."""

from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from irrevon_bench.cli.common import (
    TIERS,
    TIERS_IN_WORDS,
    Arms,
    Jobs,
    Json,
    PlanFile,
    Scheduler,
    note,
    one_of,
    print_json,
    progress_bar,
)
from irrevon_bench.support import files
from irrevon_bench.support.errors import InputError
from irrevon_bench.support.shell import shell_command

if TYPE_CHECKING:
    from irrevon_bench.fixtures.scenarios.model import Scenario
    from irrevon_bench.views.story import Story

Cell = Annotated[
    str | None,
    Option(
        "--cells",
        "--cell",
        "--faults",
        metavar="GLOB",
        help="A trial in this cell. In a test of your code, name a fault.",
    ),
]
Seed = Annotated[int | None, Option(metavar="N", min=0, help="A trial of this seed, counted from 0.")]
Trial = Annotated[
    int | None, Option(metavar="N", min=0, help="This trial, counted from 0, even if it is clean.")
]
Svg = Annotated[Path | None, Option(metavar="FILE", help="Draw the timeline as SVG too.")]


def explain(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder that run stored, or that of --out.")],
    arm: Annotated[str | None, Option("--arm", "--arms", metavar="A", help="A trial of this arm.")] = None,
    cell: Cell = None,
    seed: Seed = None,
    trial: Trial = None,
    kind: Annotated[str | None, Option(metavar="duplicate|orphan|lost", help="This kind of failure.")] = None,
    svg: Svg = None,
    save: Annotated[Path | None, Option(metavar="FILE", help="Save the trial as a scenario file.")] = None,
    as_json: Json = False,
) -> None:
    """Draw a failing trial as a timeline, and say why it failed.

    \b
    Example: irrevon-bench explain runs/c2 --arm B5 --svg duplicate.svg
    """
    from irrevon_bench.bench.campaign.state import open_campaign
    from irrevon_bench.bench.explain import TrialFilter, choose_trial, scenario_of
    from irrevon_bench.fixtures.scenarios.writing import to_toml
    from irrevon_bench.prereg.analysis.counts import PRIMARY
    from irrevon_bench.testing.stored import load_result
    from irrevon_bench.views.result.digest import story_of
    from irrevon_bench.views.text.replay import (
        explanation_json,
        explanation_text,
        story_of_trial,
    )

    wanted = TrialFilter(arm, cell, seed, trial, kind and one_of("kind", kind, PRIMARY))
    _require_picture(svg)
    if save is not None:
        files.require_new(save)
    if files.command_of(folder):
        if arm is not None or save is not None:
            raise InputError("--arm and --save need a campaign; here choose by --faults FAULT or --trial N")
        played = (result := load_result(folder)).choose(cell, seed, trial, wanted.kind)
        story = story_of(result, played) if played else None
    else:
        with open_campaign(folder) as campaign:
            chosen = choose_trial(campaign, wanted)
            story = story_of_trial(campaign, chosen) if chosen else None
            if chosen and save:
                files.replace_file(save, to_toml(scenario_of(campaign, chosen)).encode())
                note(f"Wrote {save}.")
    _draw(story, svg)
    if as_json:
        print_json(explanation_json(story))
    else:
        print(explanation_text(story))


def replay(
    source: Annotated[Path, Argument(metavar="FILE|DIR", help="A scenario file, or a campaign's folder.")],
    arms: Arms = None,
    cell: Cell = None,
    seed: Seed = None,
    trial: Trial = None,
    svg: Svg = None,
    as_json: Json = False,
) -> None:
    """Play a scenario file or a stored trial on any arms.

    Exits 1 if a count is not the expected one.

    \b
    Example: irrevon-bench replay lost-reply.toml --arms B5,R
    """
    from irrevon_bench.bench.replay import play_on_arms
    from irrevon_bench.drivers.arms import named_arms
    from irrevon_bench.fixtures.scenarios.reading import read_scenario
    from irrevon_bench.model.arm_names import LADDER
    from irrevon_bench.support.toml_file import TomlFile
    from irrevon_bench.views.text.replay import replay_json, replay_text, story_of_replay

    _require_picture(svg)
    if source.is_dir():
        scenario = _stored_scenario(source, arms or "", cell, seed, trial)
    elif (cell, seed, trial) == (None, None, None):
        scenario = read_scenario(TomlFile.read(source))
    else:
        raise InputError("--cell, --seed and --trial choose a trial in a campaign's folder, not in a file")
    if arms is None and (own := [name for name in scenario.expected_of if ":" in name]):
        flag = shell_command(["--arms", ",".join(own)])
        raise InputError(f"this would import code that the file names; to allow that, add {flag}")
    chosen = named_arms(arms or ",".join(scenario.expected_of or LADDER))
    if svg is not None and len(chosen) > 1:
        raise InputError("--svg draws one arm; choose it with --arms")
    played = play_on_arms(scenario, chosen)
    _draw(story_of_replay(played), svg)
    if as_json:
        print_json(replay_json(played))
    else:
        print(replay_text(played))
    raise Exit(played.exit_code)


def incidents(
    name: Annotated[
        str | None, Argument(metavar="[NUMBER]", help="Print this incident's scenario file.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Play public incidents on a naive and a sound strategy.

    \b
    Example: irrevon-bench incidents 8 > late-commit.toml
    """
    from irrevon_bench.bench.incidents import incident_text, play_all
    from irrevon_bench.views.text.replay import incidents_json, incidents_text

    if name is not None:
        if as_json:
            raise InputError("one incident is printed as its scenario file; `replay FILE --json` plays that")
        print(incident_text(name), end="")
        return
    played = play_all()
    if as_json:
        print_json(incidents_json(played))
    else:
        print(incidents_text(played))
    raise Exit(max(each.exit_code for each in played.values()))


def hunt(
    arm: Annotated[str, Option("--arm", "--arms", metavar="A", help="One built-in arm, or module:name.")],
    tier: Annotated[str, Option(metavar=TIERS, help=TIERS_IN_WORDS)],
    budget: Annotated[int, Option(metavar="N", min=1, max=10**10, help="Schedules to try.")] = 30_000,
    seed: Annotated[int, Option(metavar="S", help="Seeds the choice of schedules to try.")] = 0,
    effect_class: Annotated[
        str, Option("--class", metavar="CLASS", help="The effect's class.")
    ] = "irreversible",
    skip: Annotated[
        str,
        Option(
            "--skip",
            metavar="F,G",
            help="Leave out these kinds of fault, as in cancellation,expiry.",
        ),
    ] = "",
    unavoidable: Annotated[
        bool, Option("--unavoidable", help="Also try the faults that defeat every client.")
    ] = False,
    to: Annotated[
        Path | None,
        Option("--save", metavar="FILE", help="Save the find as a scenario file.  [default: under runs/]"),
    ] = None,
    plan_file: PlanFile = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Search for the fewest faults that break an arm.

    Exits 1 if it finds any.

    \b
    Example: irrevon-bench hunt --arm B5 --tier c2
    """
    from irrevon_bench.bench.campaign.pool import open_pool
    from irrevon_bench.bench.hunt.search import Hunt, search
    from irrevon_bench.bench.hunt.space import KINDS, UNAVOIDABLE, Space
    from irrevon_bench.drivers.arms import named_arms
    from irrevon_bench.model.cells import tier_named
    from irrevon_bench.ports import EffectClass
    from irrevon_bench.prereg.plan.file import load_plan
    from irrevon_bench.views.text.hunt import hunt_json, hunt_text, scenario_text

    name, *others = named_arms(arm)
    if others:
        raise InputError("a hunt is for one arm")
    plan, tier = load_plan(plan_file), tier_named(tier)
    left_out = {one_of("kind", kind, KINDS) for kind in skip.replace(",", " ").split()}
    profile = plan.destinations.of(tier)
    declaration = profile.declare(tier, EffectClass(one_of("class", effect_class, list(EffectClass))))
    space = Space(
        name, plan.world, profile, declaration, frozenset(left_out.union(() if unavoidable else UNAVOIDABLE))
    )
    if to is not None:
        files.require_new(to)
    with progress_bar("Schedules", budget) as progress, open_pool(jobs, scheduler, (name,)) as pool:
        found = Hunt(space, search(space, budget, seed, pool, progress))
    saved = _save_find(text, to) if (text := scenario_text(found)) else None
    if as_json:
        print_json(hunt_json(found, saved))
    else:
        print(hunt_text(found, saved))
    raise Exit(1 if found.find else 0)


def _save_find(scenario: str, to: Path | None) -> Path:
    """Save a find. By default its file is named for its content, so that one find never replaces another."""
    if to is None:
        to = Path("runs", f"hunt-{sha256(scenario.encode()).hexdigest()[:8]}.toml")
        to.parent.mkdir(exist_ok=True)
    if not to.exists():
        files.replace_file(to, scenario.encode())
    return to


def _stored_scenario(
    folder: Path, arms: str, cell: str | None, seed: int | None, trial: int | None
) -> "Scenario":
    from irrevon_bench.bench.campaign.state import open_campaign
    from irrevon_bench.bench.explain import TrialFilter, choose_trial, scenario_of

    if cell is None or seed is None or trial is None:
        raise InputError("name the trial with --cell, --seed and --trial; `explain` ends in such a command")
    with open_campaign(folder) as campaign:
        asked = arms.casefold().replace(",", " ").split()
        arm = next((name for name in campaign.plan.arms if name.casefold() in asked), None)
        if (chosen := choose_trial(campaign, TrialFilter(arm, cell, seed, trial))) is None:
            raise InputError(f"{folder} has no such trial")
        return scenario_of(campaign, chosen)


def _require_picture(svg: Path | None) -> None:
    if svg is not None:
        files.require_writable(svg)
        if svg.exists() and svg.suffix.lower() != ".svg":
            raise InputError(f"--svg would replace {svg}, which is no picture; choose another name")


def _draw(story: "Story | None", svg: Path | None) -> None:
    if story and svg:
        files.replace_file(svg, story.as_svg().encode())
        note(f"Wrote {svg}.")
