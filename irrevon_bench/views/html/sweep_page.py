"""A stored sweep as one page."""

from pathlib import Path

from markupsafe import Markup

from irrevon_bench.bench.campaign.state import open_campaign
from irrevon_bench.bench.sweep.result import FILE_NAME, Sweep
from irrevon_bench.support.errors import CheckFailed
from irrevon_bench.support.shell import shell_command
from irrevon_bench.views.html import glossary
from irrevon_bench.views.html.claims import Claim, Mark
from irrevon_bench.views.html.sweep_chart import sweep_chart
from irrevon_bench.views.html.templating import render
from irrevon_bench.views.text.sweep import CAVEAT, findings, legend, notes, rows


def sweep_page(sweep: Sweep, folder: Path) -> Markup:
    _require_points(sweep, folder)
    head, *body = rows(sweep)
    found = findings(sweep)
    return render(
        "sweep.html.jinja",
        sweep=sweep,
        evidence="pilot",
        caveat=CAVEAT,
        canary=None,
        glossary=glossary,
        findings=[Claim(Mark.OPEN if s.startswith("Cannot tell") else Mark.ANALYSIS, s) for s in found],
        notes=notes(sweep),
        chart=sweep_chart(sweep),
        legend=legend(sweep),
        head=head,
        rows=list(zip(body, sweep.points, strict=True)),
        first=shell_command([str(folder / sweep.points[0].folder)]),
        Claim=Claim,
        Mark=Mark,
    )


def _require_points(sweep: Sweep, folder: Path) -> None:
    """Check that each point's campaign is there and is the one named, since the page refers to it."""
    if not sweep.points:
        raise CheckFailed(f"{folder / FILE_NAME} has no point")
    for point in sweep.points:
        with open_campaign(folder / point.folder) as campaign:
            if campaign.checked_digest() != point.digest:
                raise CheckFailed(f"{campaign.folder} is not the campaign that {FILE_NAME} names")
