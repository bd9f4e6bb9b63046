"""A result for a terminal."""

from irrevon_bench.testing.result import Result
from irrevon_bench.views import timeline
from irrevon_bench.views.result import digest
from irrevon_bench.views.story import Story
from irrevon_bench.views.text.layout import paragraph, printable, table

_COLUMNS_ACROSS = 6


def as_text(result: Result) -> str:
    parts = [paragraph(result.caveat), *_lists(result.before)]
    parts.append([f"{title}, in %: {rate}" for title, rate in digest.rates(result).items()])
    parts += _grid(result)
    for cause in digest.causes(result):
        story = digest.story_of(result, cause.trial, cause.finding)
        parts.append([*told(story), *paragraph(f"  {cause.where}", "    "), f"  Replay: {story.replay}"])
    log = result.log or next((trial.log for trial in result.trials if trial.doubt and trial.log.strip()), "")
    if log.strip():
        parts.append(["The program's output ends:", *(f"  {line:.200}" for line in log.splitlines()[-8:])])
    parts += _lists(result.after)
    parts.append([line for note in digest.notes(result) for line in paragraph(note)])
    parts.append([*paragraph(result.scope), *paragraph(digest.headline(result))])
    return printable("\n\n".join("\n".join(part) for part in parts if part))


def told(story: Story) -> list[str]:
    """A trial's cause and, if it failed, its timeline and its cure."""
    if not story.findings:
        return paragraph(story.cause, "  ")
    drawn = [f"  {line}" for line in timeline.as_text(story.steps, story.lanes)] if story.steps else []
    return [*paragraph(story.cause, "  "), *drawn, *paragraph(f"  Cure: {story.findings[0].cure}", "    ")]


def _lists(titled: dict[str, list[str]]) -> list[list[str]]:
    return [
        [f"{title}:", *(line for item in items for line in paragraph(f"  {item}", "     "))]
        for title, items in titled.items()
        if items
    ]


def _grid(result: Result) -> list[list[str]]:
    """Trials that have labels are listed with their remarks. Any others are a table."""
    if any(trial.label for trial in result.trials):
        lines = (f"{each.name:<11} {each.label:<12} {each.remark}" for each in result.trials if each.label)
        return [[line for row in lines for line in paragraph(row, " " * 25)]]
    columns, rows = digest.grid(result)
    tables = []
    for start in range(0, len(columns) if rows else 0, _COLUMNS_ACROSS):
        part = slice(start, start + _COLUMNS_ACROSS)
        cells = [[name, *row[part]] for name, row in rows.items()]
        tables.append(table([["fault", *columns[part]], *cells], left=_COLUMNS_ACROSS + 1))
    return tables
