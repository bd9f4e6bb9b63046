"""Everything on a campaign's page that takes every run's counts, or takes time to draw.

It is made in one process while the others verify, and then sent back. The tallies stay behind, since those
of a large campaign are in a temporary file.
"""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from markupsafe import Markup

from irrevon_bench.bench.campaign.state import Campaign, open_campaign
from irrevon_bench.bench.explain import TrialFilter, choose_trial
from irrevon_bench.bench.results.analysis import Analysis, analyze
from irrevon_bench.bench.results.dataset import Dataset, Totals, load
from irrevon_bench.bench.results.figures import Figures, measured
from irrevon_bench.prereg.analysis.counts import PRIMARY
from irrevon_bench.prereg.plan.schema import Run
from irrevon_bench.views.story import Story
from irrevon_bench.views.text.analysis_json import analysis_json
from irrevon_bench.views.text.replay import story_of_trial


class Example(NamedTuple):
    run: Run
    story: Story


@dataclass(frozen=True)
class ReportContent:
    """The analysis, figures, examples and charts of one campaign."""

    analysis: Analysis  # its data has no tallies; what needs them is below
    totals: Totals
    cells: Figures
    faults: Figures  # by "tier/fault"
    failures: Counter[str]  # by kind, over all arms
    undivided: Counter[tuple[str, str, str]]  # runs with a zero denominator, by cell, arm and metric
    examples: dict[str, Example | None]  # by kind of failure
    charts: dict[str, list[tuple[str, Markup]]]  # each panel's description and picture
    # These two are made only for a dataset.
    sheets: dict[str, Markup]
    as_json: dict[str, Any]


def read_content(path: Path, folder: str, for_dataset: bool) -> ReportContent:
    """Read and draw the campaign at `path`. `folder` is what the commands on the page call it."""
    from irrevon_bench.views.html import plots  # only the process that draws needs matplotlib

    data = load(path)
    analysis, cells = analyze(data), measured(data, lambda cell: cell.name)
    with open_campaign(path) as campaign:
        examples = {kind: _example(campaign, kind, folder) for kind in PRIMARY}
    failures, undivided = Counter[str](), Counter[tuple[str, str, str]]()
    for (arm, cell, _), tally in data.tallies.items():
        for name, metric in PRIMARY.items():
            failures[name] += metric.numerator(tally)
            undivided[cell, arm, name] += not metric.denominator(tally)
    sheets = plots.sheets(analysis, cells) if for_dataset else {}
    if for_dataset:
        sheets |= {f"example-{kind}": Markup(one.story.as_svg()) for kind, one in examples.items() if one}
    return ReportContent(
        analysis=replace(analysis, data=_without_tallies(data)),
        totals=data.totals,
        cells=cells,
        faults=measured(data, lambda cell: f"{cell.tier}/{cell.fault}"),
        failures=failures,
        undivided=+undivided,
        examples=examples,
        charts={
            name: [(panel.description, panel.inline()) for panel in panels]
            for name, panels in plots.panels_of(analysis).items()
        },
        sheets=sheets,
        as_json=analysis_json(analysis) if for_dataset else {},
    )


def _example(campaign: Campaign, kind: str, folder: str) -> Example | None:
    chosen = choose_trial(campaign, TrialFilter(kind=kind)) if campaign.valid else None
    return Example(chosen.run, story_of_trial(campaign, chosen, folder)) if chosen else None


def _without_tallies(data: Dataset) -> Dataset:
    return replace(data, tallies={}, development=data.development and _without_tallies(data.development))
