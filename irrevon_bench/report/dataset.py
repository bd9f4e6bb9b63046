"""The counts to be analyzed and where they came from: a finished, intact campaign, or a CSV file."""

from dataclasses import dataclass
from pathlib import Path

from irrevon_bench.campaign.records import Finished
from irrevon_bench.campaign.state import Campaign, open_campaign
from irrevon_bench.errors import CannotTell, CheckFailed, InputError
from irrevon_bench.oracle.tally import Tally
from irrevon_bench.prereg.counts import Row, Slot
from irrevon_bench.prereg.counts_csv import read_counts
from irrevon_bench.prereg.plan import Plan
from irrevon_bench.report.export import row_of


@dataclass(frozen=True, slots=True)
class Dataset:
    source: Path
    evidence: str
    plan: Plan  # for a CSV file, only its analysis settings apply
    rows: list[Row]  # one an attempt, INVALID ones too
    # A CSV file has none of these.
    digest: str | None
    engine: int | None
    tallies: dict[Slot, Tally]
    invalid: list[Finished]

    @property
    def trials(self) -> int:
        return sum(tally.trials for tally in self.tallies.values())


def load(source: Path, plan: Plan | None = None) -> Dataset:
    """A campaign is always analyzed under its own plan; `plan` is for a CSV file."""
    if not source.exists():
        raise InputError(f"{source} does not exist; name a campaign's folder or a CSV file of counts")
    if not source.is_dir():
        plan = plan or Plan()
        return Dataset(source, "pilot", plan, read_counts(source, plan.analysis.arms), None, None, {}, [])
    if plan is not None:
        raise InputError(f"{source} is a campaign, and is analyzed under the plan that it was run with")
    with open_campaign(source) as campaign:
        return _from_campaign(campaign)


def _from_campaign(campaign: Campaign) -> Dataset:
    if campaign.closed is None:
        # A verdict from part of the runs would let anyone stop at the moment that it suits them.
        done = f"{len(campaign.valid):,} of {campaign.plan.total_runs():,} runs"
        raise CannotTell(f"{campaign.folder} is unfinished ({done}); the command that started it resumes it")
    if campaign.closed.digest != campaign.digest():
        raise CheckFailed(f"{campaign.folder}: the runs do not add up to the digest in the closing record")
    rows, tallies = [], {}
    for number, result in campaign.results():
        campaign.block(number, result)
        rows.append(row_of(result))
        if result.tally is not None:
            tallies[Slot(*result.run)] = result.tally
    return Dataset(
        source=campaign.folder,
        evidence=campaign.evidence,
        plan=campaign.plan,
        rows=rows,
        digest=campaign.closed.digest,
        engine=campaign.opened.engine,
        tallies=tallies,
        invalid=campaign.invalid,
    )
