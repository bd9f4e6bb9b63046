"""A probe as text, as JSON and as JUnit XML."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from irrevon_bench.oracle.cause import Violation
from irrevon_bench.oracle.programs.causes import Finding
from irrevon_bench.testing.probe.result import Case, Probe, StepSummary
from irrevon_bench.views import timeline
from irrevon_bench.views.evidence import RESULTS
from irrevon_bench.views.program_timeline import LANES, program_steps
from irrevon_bench.views.story import Story
from irrevon_bench.views.text.junit import Test, junit_xml
from irrevon_bench.views.text.layout import paragraph, plural, printable, table

_STEPS_ACROSS = 8


def caveat(probe: Probe) -> str:
    service = f"The service is {probe.destinations}; sockets and kills are real."
    if probe.truth == "wire":
        return (
            f"{service} Truth is inferred from ids in its replies, which can mislead; give --count to ask it."
        )
    return f"{service} Truth is read back from it."


def totals(cases: Sequence[Case]) -> dict[str, int]:
    kinds = Counter(finding.kind for case in cases for finding in case.findings)
    names = {"duplicates": "duplicate", "orphans": "orphan", "lost": "lost", "false_claims": "false claim"}
    counts = {key: kinds[kind] for key, kind in names.items()}
    return {"trials": len(cases), **counts, "cannot_tell": sum(bool(case.cannot_tell) for case in cases)}


def result_of(probe: Probe) -> str:
    """A dry run exits 0, and has earned no verdict."""
    return "cannot tell" if probe.dry_run else RESULTS[probe.exit_code]


def headline(probe: Probe) -> str:
    if not probe.cases:
        return f"CANNOT TELL: {probe.doubt}." if probe.doubt else "Dry run: no fault was tried."
    total = totals(probe.cases)
    counts = "{duplicates} duplicated, {orphans} orphaned and {lost} lost".format(**total)
    more = f"; {plural(total['false_claims'], 'false claim')}" if total["false_claims"] else ""
    more += f"; {total['cannot_tell']} cannot tell" if total["cannot_tell"] else ""
    more += f". It ended early: {probe.doubt}" if probe.doubt else ""
    return f"{RESULTS[probe.exit_code].upper()}: {counts} in {plural(total['trials'], 'trial')}{more}."


def not_tried(probe: Probe) -> str:
    if not (probe.not_covered and probe.cases):
        return ""
    names = probe.not_covered
    return f"Not tried: {', '.join(names)}. To try one, name it, as in --faults {names[0]}."


def verdict_of(case: Case) -> str:
    return ", ".join(dict.fromkeys(f.kind for f in case.findings)) or (
        "cannot tell" if case.cannot_tell else "ok"
    )


def grid(probe: Probe) -> dict[str, dict[int, str]]:
    """By fault and by step. A fault of the whole command stands under every step."""
    rows: dict[str, dict[int, str]] = {}
    for case in probe.cases:
        steps = range(len(probe.steps)) if case.step is None else [case.step]
        rows.setdefault(case.name, {}).update(dict.fromkeys(steps, verdict_of(case)))
    return rows


def causes(probe: Probe) -> list[tuple[Story, list[str]]]:
    """Each distinct cause once: its shortest trial, and every fault that showed it."""
    groups: dict[tuple[str, ...], list[tuple[Case, Finding | None]]] = {}
    for case in probe.cases:
        for finding in {each.kind: each for each in reversed(case.findings)}.values():
            groups.setdefault((finding.kind, finding.cure), []).append((case, finding))
        if case.cannot_tell and not case.findings:
            groups.setdefault((case.cannot_tell,), []).append((case, None))
    return [
        (
            story_of(probe, *min(group, key=lambda pair: len(pair[0].history))),
            list(dict.fromkeys(case.name for case, _ in group)),
        )
        for group in sorted(groups.values(), key=lambda group: group[0][1] is None)
    ]


def story_of(probe: Probe, case: Case, first: Finding | None = None) -> Story:
    findings = sorted(case.findings, key=lambda each: each != first)
    violations = [Violation(each.kind, _cause(probe, each), each.cure) for each in findings]
    title = case.name + ("" if case.step is None else f", at step {case.step + 1}")
    steps = program_steps(case.history, findings)
    return Story(title, caveat(probe), steps, violations, probe.replay(case), case.cannot_tell, LANES)


def step_line(step: StepSummary) -> str:
    fields = [
        f"{what} {', '.join(names[:8])}"
        for what, names in (("with", step.stable), ("masking", step.masked))
        if names
    ]
    return f"{step.number}. {step.label}" + (f" ({'; '.join(fields)})" if fields else "")


def as_text(probe: Probe) -> str:
    parts = []
    if probe.steps:
        reads = paragraph(f"Taken as reads: {', '.join(probe.reads[:12])}.", "  ") if probe.reads else []
        lines = [line for step in probe.steps for line in paragraph(f"  {step_line(step)}", "     ")]
        parts += [paragraph(caveat(probe)), ["Steps, from two fault-free runs:", *lines, *reads]]
    rows = grid(probe)
    struck = sorted({step for row in rows.values() for step in row})
    for start in range(0, len(struck), _STEPS_ACROSS):
        steps = struck[start : start + _STEPS_ACROSS]
        cells = [[name, *(row.get(step, "") for step in steps)] for name, row in rows.items()]
        parts.append(table([["fault", *(f"step {step + 1}" for step in steps)], *cells], left=len(steps) + 1))
    for story, faults in causes(probe):
        parts.append(
            [*_told(story), *paragraph(f"  Under: {'; '.join(faults)}.", "    "), f"  Replay: {story.replay}"]
        )
    if probe.log.strip():
        parts.append(
            ["The program's output ends:", *(f"  {line:.200}" for line in probe.log.splitlines()[-8:])]
        )
    parts.append([line for note in (*probe.notes, not_tried(probe)) for line in paragraph(note)])
    return printable("\n\n".join("\n".join(part) for part in (*parts, paragraph(headline(probe))) if part))


def as_json(probe: Probe) -> dict[str, Any]:
    def detail(case: Case) -> dict[str, Any]:
        return {
            "fault": case.strikes[0].fault,
            "step": None if case.step is None else case.step + 1,
            "second_fault": next(({"fault": s.fault, "request": s.line} for s in case.strikes[1:]), None),
            "result": "failed" if case.findings else "cannot tell" if case.cannot_tell else "clean",
            "findings": [each._replace(step=each.step + 1)._asdict() for each in case.findings],
            "cannot_tell": case.cannot_tell,
            "replay": probe.replay(case),
        }

    return {
        "result": result_of(probe),
        "reason": probe.doubt or ("it was a dry run" if probe.dry_run else None),
        "truth": probe.truth,
        "destinations": probe.destinations,
        "steps": list(map(asdict, probe.steps)),
        "reads": probe.reads,
        **totals(probe.cases),
        "cases": list(map(detail, probe.cases)),
        "not_covered": probe.not_covered,
        "notes": probe.notes,
        "seconds": {name: round(value, 3) for name, value in probe.seconds.items()},
    }


def as_junit(probe: Probe) -> bytes:
    def test(case: Case) -> Test:
        story, group = story_of(probe, case), "command" if case.step is None else f"step {case.step + 1}"
        details = "\n".join([*_told(story), f"Replay: {story.replay}"])
        failure = (story.violations[0].kind, story.cause, details) if story.violations else None
        return Test(group, case.name, failure, case.cannot_tell, case.log)

    whole = [Test("probe", "as a whole", None, probe.doubt, probe.log)] if probe.doubt else []
    return junit_xml("irrevon-bench probe", [*map(test, probe.cases), *whole])


def _cause(probe: Probe, finding: Finding) -> str:
    return f"{probe.steps[finding.step].label}. {finding.cause} {finding.changed}".strip()


def _told(story: Story) -> list[str]:
    if not story.violations:
        return paragraph(story.cause, "  ")
    drawn = [f"  {line}" for line in timeline.as_text(story.steps, story.lanes)]
    return [*paragraph(story.cause, "  "), *drawn, *paragraph(f"  Cure: {story.violations[0].cure}", "    ")]
