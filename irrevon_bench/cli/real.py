"""What `run` does before it plays against a real service."""

from pathlib import Path

from irrevon_bench.bench.campaign.real_batch import Permit, identified, link_for
from irrevon_bench.cli.common import note
from irrevon_bench.destinations.real.file import DestinationFile
from irrevon_bench.drivers.real.link import Link, is_remote
from irrevon_bench.prereg.plan.schema import Plan
from irrevon_bench.prereg.study.folder import DOCUMENT, Study
from irrevon_bench.support.errors import InputError


def connect(plan: Plan, allow_remote: bool, max_writes: int | None) -> tuple[Plan, Link]:
    """States the rate and the budget, and asks the service for its version."""
    link = link_for(plan, Permit(allow_remote, max_writes))
    plan = identified(plan, link)
    pace = f"{link.requests_per_s:g} requests a second" if link.requests_per_s else "no limit on their rate"
    note(f"{plan.total_trials():,} trials make at most {link.guard.max_writes:,} real writes, with {pace}.")
    return plan, link


def refuse_remote_draft(folder: Path, file: DestinationFile | None) -> None:
    """Refuse a remote service for a draft study, which may see no data before its questions are frozen."""
    if file and (folder / DOCUMENT).exists() and Study(folder).registry.stage is None and is_remote(file):
        raise InputError(f"{folder} is a draft, and may not run on a remote sandbox before Stage A is frozen")
