"""The commands that read results: `analyze`, `export`, `metrics` and `compare`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from irrevon_bench.cli.common import Arms, Cells, Folder, Json, note, print_json
from irrevon_bench.support.errors import InputError
from irrevon_bench.support.printable import printable_toml

Source = Annotated[
    Path, Argument(metavar="DIR|COUNTS.csv", help="A campaign's folder, or counts made elsewhere.")
]
RulesFile = Annotated[
    Path | None, Option("--plan", metavar="FILE", help="The plan whose rules apply to a CSV file.")
]


def analyze(source: Source, plan_file: RulesFile = None, as_json: Json = False) -> None:
    """Print the rates and the verdict.

    \b
    Example: irrevon-bench analyze runs/c2 --json
    """
    from irrevon_bench.bench.results import analysis, dataset
    from irrevon_bench.prereg.plan.file import load_plan
    from irrevon_bench.views.text.analysis_json import analysis_json
    from irrevon_bench.views.text.summary import summary

    found = analysis.analyze(dataset.load(source, load_plan(plan_file) if plan_file else None))
    if as_json:
        print_json(analysis_json(found))
    else:
        print(summary(found))


def export(
    folder: Folder,
    events: Annotated[bool, Option("--events", help="Every event, as JSON Lines.")] = False,
    plan: Annotated[bool, Option("--plan", help="The resolved plan, as TOML.")] = False,
) -> None:
    """Print a campaign's counts as CSV, or its events, or its plan.

    \b
    Example: irrevon-bench export runs/c2 > counts.csv
    """
    from irrevon_bench.bench.campaign.state import open_campaign
    from irrevon_bench.prereg.plan.file import to_toml
    from irrevon_bench.views.export import export_note, write_counts, write_events

    if events and plan:
        raise InputError("--events and --plan each fill stdout; give one of them")
    with open_campaign(folder) as campaign:
        if plan:
            print(printable_toml(to_toml(campaign.plan)), end="")
        elif events:
            write_events(campaign, sys.stdout.buffer)
        else:
            write_counts(campaign, sys.stdout)
        note(export_note(campaign))


def metrics(
    source: Source,
    arms: Arms = None,
    cells: Cells = None,
    per_cell: Annotated[bool, Option("--per-cell", help="A table for each cell, not each stratum.")] = False,
    as_json: Json = False,
) -> None:
    """Print every metric, by arm and stratum or cell.

    \b
    Example: irrevon-bench metrics runs/c2 --arms R,B5+B3+B6 --cells '*/replan'
    """
    from irrevon_bench.bench.results import dataset, figures
    from irrevon_bench.views.text.metrics import metrics_json, metrics_text

    data = dataset.load(source).only(arms, cells)
    found = figures.measured(data, lambda cell: cell.name if per_cell else figures.by_stratum(cell))
    if as_json:
        print_json(metrics_json(data, found))
    else:
        print(metrics_text(data, found))


def compare(
    first: Annotated[str, Argument(metavar="A", help="A campaign's folder, or FOLDER:ARM.")],
    second: Annotated[str, Argument(metavar="B", help="The folder, or FOLDER:ARM, to compare with A.")],
    within: Annotated[
        Path | None, Option("--in", metavar="DIR", help="Take A and B as arms of this campaign.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Compare two campaigns or two arms.

    A comparison is exploratory: it supports no claim.

    \b
    Example: irrevon-bench compare R B5+B3+B6 --in runs/c2
    """
    from irrevon_bench.bench.results import compare
    from irrevon_bench.views.text.compare import comparison_json, comparison_text

    comparison = compare.compare(first, second, within)
    if as_json:
        print_json(comparison_json(comparison))
    else:
        print(comparison_text(comparison))
