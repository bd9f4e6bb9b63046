"""`verify` and `recompute`."""

from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from irrevon_bench.cli.agent import holds_episodes, verify_episodes
from irrevon_bench.cli.common import (
    Folder,
    Jobs,
    Json,
    Scheduler,
    note,
    print_json,
    progress_bar,
    signing_key,
)
from irrevon_bench.support.errors import CannotTell, InputError

if TYPE_CHECKING:
    from irrevon_bench.bench.audit.verify import Trusted
    from irrevon_bench.bench.campaign.state import Campaign

Anchors = Annotated[
    list[str] | None, Option(metavar="HASH", help="A head or digest that somebody else kept.")
]
AuthorKey = Annotated[Path | None, Option(metavar="KEY.pub", help="The key that must have frozen the plan.")]
Trust = Annotated[Path | None, Option(metavar="KEYS", help="Keys of people you know to be independent.")]
TsaRoot = Annotated[
    Path | None, Option(metavar="PEM", exists=True, dir_okay=False, help="A timestamp authority's root.")
]


def load_trusted(
    anchors: list[str] | None, author: Path | None, trust: Path | None, tsa_root: Path | None
) -> "Trusted":
    from irrevon_bench.bench.audit.verify import Trusted

    return Trusted(anchors or (), _keys_in(author), _keys_in(trust), tsa_root)


def _keys_in(path: Path | None) -> set[str]:
    from irrevon_bench.prereg.study.allowed_signers import read_signers

    if path is None:
        return set()
    signers = read_signers(path)
    for reason in signers.left_out:
        note(f"Not trusted: {path}, {reason}")
    return signers.fingerprints


def runs_to_verify(campaign: "Campaign") -> int:
    return len(campaign.valid) * (2 if campaign.opened.development else 1)


def verify(
    folder: Folder,
    anchor: Anchors = None,
    author: AuthorKey = None,
    trust: Trust = None,
    tsa_root: TsaRoot = None,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Check that a stored result is consistent.

    It checks hashes and signatures, looks for missing runs, and scores every event again.

    \b
    Example: irrevon-bench verify runs/c2
    """
    if holds_episodes(folder):
        if anchor or author or trust or tsa_root:
            raise InputError(
                f"--anchor, --author, --trust and --tsa-root need a campaign, and {folder} is none"
            )
        verify_episodes(folder, as_json=as_json)
        return
    from irrevon_bench.bench.audit.verify import verify
    from irrevon_bench.bench.campaign.pool import open_pool
    from irrevon_bench.bench.campaign.state import open_campaign
    from irrevon_bench.views.dataset.manifest import check_published
    from irrevon_bench.views.text.verification import verification_json, verification_text

    trusted = load_trusted(anchor, author, trust, tsa_root)
    with open_campaign(folder) as campaign:
        published = check_published(campaign)
        with progress_bar("Runs", runs_to_verify(campaign)) as progress, open_pool(jobs) as pool:
            found = verify(campaign, trusted, pool, progress)
    if as_json:
        print_json(verification_json(found, campaign, published))
    else:
        print(verification_text(found, campaign, published))


def recompute(
    folder: Folder,
    sample: Annotated[float, Option(metavar="FRACTION", help="Only this share of runs, at random.")] = 1.0,
    key: Annotated[Path | None, Option(metavar="SSH_KEY", help="Sign an attestation if all match.")] = None,
    arms: Annotated[
        str,
        Option(
            "--arms", "--arm", metavar="MODULE:NAME", help="Allow these arms of the campaign to be imported."
        ),
    ] = "",
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Run a campaign again, and compare every event.

    \b
    Example: irrevon-bench recompute runs/c2 --key ~/.ssh/id_ed25519
    """
    if holds_episodes(folder):
        raise CannotTell("a model's episodes cannot be generated again; `verify` scores them again")
    from irrevon_bench.bench.audit import attestation
    from irrevon_bench.bench.audit.recompute import recompute, require_runnable
    from irrevon_bench.bench.campaign.pool import open_pool
    from irrevon_bench.bench.campaign.state import open_campaign
    from irrevon_bench.views.text.verification import recomputation_json, recomputation_text

    if not 0 < sample <= 1:
        raise InputError(f"--sample {sample:g} is not a fraction above 0 and up to 1")
    signer = signing_key(key) if key else None
    with open_campaign(folder) as campaign, campaign.development() as development:
        require_runnable(campaign, arms.replace(",", " ").split())
        planned = sum(part.plan.total_runs() for part in (campaign, development) if part)
        with (
            progress_bar("Runs", ceil(sample * planned)) as progress,
            open_pool(jobs, scheduler, campaign.plan.arms) as pool,
        ):
            found = recompute(campaign, sample, pool, progress)
    saved = attestation.write(folder, found, signer) if signer else None
    if as_json:
        print_json(recomputation_json(campaign, found, saved))
    else:
        print(recomputation_text(campaign, found, saved))
