"""All that a campaign's report is made from, read once. A store that fails `verify` gives none."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from markupsafe import Markup

from irrevon_bench.audit.verify import Outside, Verification, verify
from irrevon_bench.campaign.pool import Pool
from irrevon_bench.campaign.state import Campaign, open_campaign
from irrevon_bench.errors import CannotTell
from irrevon_bench.explain.choose import Chosen, Wanted, from_campaign
from irrevon_bench.prereg.counts import PRIMARY
from irrevon_bench.report import dataset
from irrevon_bench.report.analysis import Analysis, analyze
from irrevon_bench.report.figures import Figures, measured
from irrevon_bench.version import ORACLE

_Examples = dict[str, Chosen | None]  # by kind of failure
_Charts = dict[str, list[tuple[str, Markup]]]  # by chart: each panel's description and picture
_Files = dict[str, Markup]


@dataclass(frozen=True, slots=True)
class Subject:
    campaign: Campaign
    folder: str  # as the commands on the page name it
    verification: Verification | None  # None if another oracle counted it
    analysis: Analysis
    cells: Figures
    examples: _Examples
    charts: _Charts
    sheets: _Files  # figures for a paper, if they were asked for

    @property
    def ready(self) -> bool:
        return not self._obstacles()

    @property
    def readiness(self) -> str:
        if obstacles := self._obstacles():
            return f"Not ready for a public claim: {', and '.join(obstacles)}."
        verdict = self.analysis.decision.verdict
        return (
            "Ready for a public claim: it is confirmatory, and was recomputed in full under a key that "
            f"the publisher trusts to be independent. The claim is the verdict, {verdict}, and no more."
        )

    @property
    def consent(self) -> str:
        """The flag that `recompute` needs before it imports an arm that the campaign names."""
        named = [arm for arm in self.campaign.plan.arms if ":" in arm]
        return f" --arms {','.join(named)}" if named else ""

    def _obstacles(self) -> list[str]:
        evidence, found = self.campaign.evidence, self.verification
        needs = {
            f"the evidence is {evidence}, not confirmatory": evidence == "confirmatory",
            "no independent recomputation is shown": found and found.independently_reproduced,
        }
        return [obstacle for obstacle, cleared in needs.items() if not cleared]


def examine(
    campaign: Campaign,
    folder: str,
    check: Callable[[], Verification | None],
    pool: Pool,
    *,
    for_paper: bool = False,
) -> Subject:
    """`check` verifies the campaign, or raises. One process reads and draws while the others do that."""
    work = partial(_survey, campaign.folder, folder, for_paper)
    finish = pool.executor.submit(work).result if pool.width > 1 else work
    return Subject(campaign, folder, check(), *finish())


def verified_if_possible(
    campaign: Campaign, outside: Outside, pool: Pool, progress: Callable[[int], None]
) -> Verification | None:
    """An older campaign still gets its report, which then says that the counts were not checked."""
    campaign.checked_digest()
    try:
        return verify(campaign, outside, pool, progress)
    except CannotTell:
        if campaign.opened.oracle == ORACLE:
            raise
        return None


def _survey(path: Path, folder: str, for_paper: bool) -> tuple[Analysis, Figures, _Examples, _Charts, _Files]:
    from irrevon_bench.pages import plots  # only the process that draws needs matplotlib

    analysis = analyze(dataset.load(path))
    cells = measured(analysis.data, lambda cell: cell.name)
    with open_campaign(path) as campaign:
        examples = {
            kind: from_campaign(campaign, Wanted(kind=kind), folder) if campaign.valid else None
            for kind in PRIMARY
        }
    panels = plots.panels_of(analysis)
    charts = {name: [(panel.description, panel.inline()) for panel in each] for name, each in panels.items()}
    sheets: _Files = {}
    if for_paper:
        sheets = plots.sheets(analysis, cells)
        sheets |= {
            f"example-{kind}": Markup(chosen.story.as_svg()) for kind, chosen in examples.items() if chosen
        }
    return analysis, cells, examples, charts, sheets
