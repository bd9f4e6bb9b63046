"""`analyze` and `export`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from irrevon_bench.cli.common import Folder, Json, note, print_json

Source = Annotated[
    Path, Argument(metavar="DIR|COUNTS.csv", help="A campaign's folder, or counts made elsewhere.")
]
RulesFile = Annotated[
    Path | None, Option("--plan", metavar="FILE", help="The plan whose rules apply to a CSV file.")
]


def analyze(source: Source, plan_file: RulesFile = None, as_json: Json = False) -> None:
    """Print the rates and the verdict.

    Example: irrevon-bench analyze runs/c2 --json
    """
    from irrevon_bench.prereg.plan_file import load_plan
    from irrevon_bench.report import analysis, dataset
    from irrevon_bench.report.summary import summary

    found = analysis.analyze(dataset.load(source, load_plan(plan_file) if plan_file else None))
    if as_json:
        print_json(found.to_json())
    else:
        print(summary(found))


def export(
    folder: Folder, events: Annotated[bool, Option("--events", help="Every event, as JSON Lines.")] = False
) -> None:
    """Print a campaign's counts as CSV, or its events.

    Example: irrevon-bench export runs/c2 > counts.csv
    """
    from irrevon_bench.campaign.state import open_campaign
    from irrevon_bench.report.evidence import statement
    from irrevon_bench.report.export import write_counts, write_events

    with open_campaign(folder) as campaign:
        if events:
            write_events(campaign, sys.stdout.buffer)
        else:
            write_counts(campaign, sys.stdout)
        unfinished = "" if campaign.closed else " The campaign is unfinished."
        note(f"{statement(campaign.evidence)} Destinations are simulated.{unfinished}")
