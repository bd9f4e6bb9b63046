"""`verify` and `recompute`."""

from dataclasses import asdict
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from irrevon_bench.cli.common import Folder, Jobs, Json, Scheduler, print_json, progress_bar, signing_key
from irrevon_bench.errors import InputError

if TYPE_CHECKING:
    from irrevon_bench.audit.verify import Outside, Verification
    from irrevon_bench.campaign.state import Campaign

Anchors = Annotated[list[str] | None, Option(metavar="HASH", help="A head that somebody else has held.")]
AuthorKey = Annotated[Path | None, Option(metavar="KEY.pub", help="The key that must have frozen it.")]
Trust = Annotated[Path | None, Option(metavar="KEYS", help="Keys of people you know to be independent.")]
TsaRoot = Annotated[Path | None, Option(metavar="PEM", help="A timestamp authority's root.")]


def known_outside(
    anchors: list[str] | None, author: Path | None, trust: Path | None, tsa_root: Path | None
) -> "Outside":
    from irrevon_bench.audit.verify import Outside
    from irrevon_bench.prereg.signing import trusted_keys

    authors, reproducers = (trusted_keys(path) if path else () for path in (author, trust))
    return Outside(anchors or (), authors, reproducers, tsa_root)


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
    """Check a campaign's chains, signatures, slots and counts, and a published folder's checksums.

    Example: irrevon-bench verify runs/c2
    """
    from irrevon_bench.audit import verify as audit
    from irrevon_bench.campaign.pool import open_pool
    from irrevon_bench.campaign.state import open_campaign
    from irrevon_bench.publish.manifest import check_published

    outside = known_outside(anchor, author, trust, tsa_root)
    with open_campaign(folder) as campaign:
        published = check_published(folder, campaign.head)
        with progress_bar("Runs", runs_to_verify(campaign)) as progress, open_pool(jobs) as pool:
            found = audit.verify(campaign, outside, pool, progress)
    if as_json:
        claims = {"internally_consistent": True, "independently_reproduced": found.independently_reproduced}
        print_json({**claims, "destinations": "simulated", **asdict(found), "published_files": published})
    else:
        print(_verification_text(found))
        if published:
            print(f"Published files: all {published:,} match their checksums")


def _verification_text(found: "Verification") -> str:
    from irrevon_bench.report.evidence import caveat

    lines = [caveat(found.evidence)]
    if found.signer:
        whose = (
            "the key in --author" if found.signer_known else "whose key that is was not checked: see --author"
        )
        lines += [
            f"Frozen by {found.signer} ({whose})",
            f"Stage {found.stage}; amendments: {found.amendments}; holdouts sealed: {found.holdouts_sealed}",
        ]
    if changed := found.changed_code:
        lines.append(f"Code installed here: not as frozen in {len(changed)} files, such as {changed[0]!r}")
    elif changed is not None:
        lines.append("Code installed here: as frozen")
    unchecked = (
        f"; {found.unchecked_timestamps} timestamps need --tsa-root" if found.unchecked_timestamps else ""
    )
    lines += [
        f"Internally consistent: yes ({found.records:,} records, "
        f"{found.valid:,} valid runs, {found.invalid:,} INVALID)",
        f"Anchored: {'; '.join(found.anchored) or 'not shown (see --anchor)'}{unchecked}",
        f"Independently reproduced: {'yes' if found.independently_reproduced else 'not shown'}",
    ]
    for each in found.attestations:
        who = (
            "the author"
            if each["signer"] == found.signer
            else "trusted"
            if each["independent"]
            else "not in --trust"
        )
        lines.append(f"  {each['signer']} ({who}) attests {each['runs']:,} of {each['of_runs']:,} runs")
        originals = dict.fromkeys(map(_environment_text, each["original_environments"]))
        lines += [f"    first run on {text}" for text in originals]
        lines.append(f"    recomputed on {_environment_text(each['environment'])}")
    return "\n".join([*lines, f"Digest: {found.digest}", f"Head: {found.head}"])


def _environment_text(environment: dict[str, str]) -> str:
    """These words are a stranger's, so none may act on the terminal or start a line of its own."""
    shown = ("python", "numpy", "scipy", "platform")
    return ", ".join(f"{name} {ascii(environment.get(name, '?'))[1:-1]:.60}" for name in shown)


def recompute(
    folder: Folder,
    sample: Annotated[float, Option(metavar="FRACTION", help="Only this share, drawn at random.")] = 1.0,
    key: Annotated[Path | None, Option(metavar="SSH_KEY", help="Sign an attestation if all match.")] = None,
    arms: Annotated[str, Option(metavar="MODULE:NAME", help="Agree to import the arms that it names.")] = "",
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Run a campaign again from its plan, and compare every event.

    Example: irrevon-bench recompute runs/c2 --key ~/.ssh/id_ed25519
    """
    from irrevon_bench.audit import attestation
    from irrevon_bench.audit import recompute as audit
    from irrevon_bench.campaign.pool import open_pool
    from irrevon_bench.campaign.state import open_campaign
    from irrevon_bench.environment import environment, now
    from irrevon_bench.report.evidence import caveat
    from irrevon_bench.version import STUDY_FORMAT

    if not 0 < sample <= 1:
        raise InputError(f"--sample {sample:g} is not a fraction above 0 and up to 1")
    signer = signing_key(key) if key else None
    with open_campaign(folder) as campaign, campaign.development() as development:
        audit.require_runnable(campaign, arms.replace(",", " ").split())
        runs = total = 0
        for part in filter(None, (campaign, development)):
            total += part.plan.total_runs()
            with (
                progress_bar("Runs", ceil(sample * part.plan.total_runs())) as progress,
                open_pool(jobs, scheduler, part.plan.arms) as pool,
            ):
                runs += audit.recompute(part, sample, pool, progress)
        said = attestation.Attestation(
            format=STUDY_FORMAT,
            at=now(),
            digest=campaign.checked_digest(),
            head=campaign.head,
            runs=runs,
            of_runs=total,
            original_environments=[launch.environment for launch in campaign.launches],
            environment=environment(),
        )
        place = attestation.write(folder, said, signer) if signer else None
    if as_json:
        result = {"digest": said.digest, "runs": runs, "of_runs": total, "attestation": place and str(place)}
        print_json({"evidence": campaign.evidence, "destinations": "simulated", **result})
        return
    print(caveat(campaign.evidence))
    print(f"Recomputed {runs:,} of {total:,} runs: every event and count is the same.\nDigest: {said.digest}")
    if place:
        print(f"Attestation: {place}")
