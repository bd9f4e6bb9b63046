"""A hunt as JSON and as text, and its find as a scenario file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from irrevon_bench.bench.hunt.search import STAGES, Coverage, Hunt
from irrevon_bench.bench.hunt.space import PlayedSchedule
from irrevon_bench.fixtures.scenarios.writing import to_toml
from irrevon_bench.support.shell import shell_command
from irrevon_bench.views import timeline
from irrevon_bench.views.evidence import PILOT_JSON, caveat
from irrevon_bench.views.story import Story
from irrevon_bench.views.text.layout import paragraph, plural, printable, table


def scenario_text(hunt: Hunt) -> str | None:
    if hunt.find is None:
        return None
    return to_toml(replace(hunt.scenario(hunt.find), notes=_story(hunt, hunt.find, "").cause))


def hunt_json(hunt: Hunt, saved: Path | None) -> dict[str, Any]:
    coverage, space = hunt.coverage, hunt.space
    violations = hunt.find.violations if hunt.find else []
    return {
        **PILOT_JSON,
        "arm": space.arm,
        "tier": space.declaration.tier,
        "class": space.declaration.effect_class,
        "schedules": coverage.schedules.total(),
        "violations": len(violations),
        "found": list(map(asdict, violations)),
        "stages": {
            stage: {"schedules": coverage.schedules[stage], "complete": stage in coverage.complete}
            for stage in STAGES
        },
        "workloads": hunt.workloads_reached,
        "left_out": hunt.left_out,
        "excluded_schedules": coverage.excluded,
        "scenario": scenario_text(hunt),
        "file": saved and str(saved),
    }


def hunt_text(hunt: Hunt, saved: Path | None) -> str:
    coverage, space = hunt.coverage, hunt.space
    where = f"{space.arm} on {space.declaration.tier}/{space.declaration.effect_class}"
    tried = f"{coverage.schedules.total():,} schedules"
    if hunt.find:
        faults = plural(len(hunt.find.schedule.moves), "injected fault")
        command = shell_command(["irrevon-bench", "replay", str(saved), "--arms", space.arm])
        story = _story(hunt, hunt.find, command)
        return f"FOUND, for {where}, after {tried}. Shrunk to {faults}.\n{story.as_text()}"
    workloads = f"Workloads: {'; '.join(hunt.workloads_reached)}."
    if missed := len(space.workloads) - coverage.workloads:
        workloads += f" The budget did not reach {missed} more."
    left_out = f"Left out: {', '.join(hunt.left_out) or 'nothing'}."
    if coverage.excluded:
        left_out += f" Not judged for that reason: {coverage.excluded:,} of the schedules."
    conclusion = f"No violation by {where} in {tried}. That is no proof that there is none."
    lines = [caveat("pilot"), *_stages(coverage), *paragraph(workloads, "  "), left_out, conclusion]
    return printable("\n".join(lines))


def _stages(coverage: Coverage) -> list[str]:
    rows = [["stage", "schedules", "covered"]]
    for stage, title in STAGES.items():
        count = coverage.schedules[stage]
        rows.append(
            [title, f"{count:,}", "all" if stage in coverage.complete else "some" if count else "none"]
        )
    return table(rows)


def _story(hunt: Hunt, find: PlayedSchedule, command: str) -> Story:
    workload = hunt.space.workloads[find.schedule.workload].variant
    steps = timeline.steps(find.history, find.violations)
    return Story(f"Workload: {workload}", caveat("pilot"), steps, find.violations, command)
