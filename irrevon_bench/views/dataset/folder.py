"""`publish`: a verified campaign as a folder that stands alone.

Only named files are copied, so whatever else lies beside a campaign, such as a sealed holdout or a key, stays
behind. A store holds a holdout only if it is the run of that holdout, and `verify` passes only once that is
finished. Nothing written depends on the path, the clock or the number of processes.
"""

import json
import re
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from irrevon_bench.bench.audit import attestation
from irrevon_bench.bench.audit.verify import Trusted, verify
from irrevon_bench.bench.campaign.pool import Pool
from irrevon_bench.bench.campaign.state import Campaign
from irrevon_bench.model.arm_sources import digest_of
from irrevon_bench.prereg.plan.file import to_toml
from irrevon_bench.prereg.study import document, signing
from irrevon_bench.prereg.study.folder import DOCUMENT, LOG, entry_files
from irrevon_bench.support import files
from irrevon_bench.support.errors import CheckFailed, InputError
from irrevon_bench.support.version import PUBLICATION_FORMAT, RELEASE
from irrevon_bench.views.dataset import canary, manifest, tables
from irrevon_bench.views.dataset.about import about
from irrevon_bench.views.dataset.croissant import croissant
from irrevon_bench.views.dataset.documents import documents
from irrevon_bench.views.dataset.metadata import Metadata
from irrevon_bench.views.evidence import dataset_caveat
from irrevon_bench.views.html.campaign_page import campaign_page
from irrevon_bench.views.html.report import Report, prepare_report


def publish(
    campaign: Campaign,
    to: Path,
    metadata: Metadata,
    trusted: Trusted,
    pool: Pool,
    progress: Callable[[int], None],
    key: Ed25519PrivateKey | None = None,
) -> manifest.Manifest:
    """Verify a campaign and write it as a dataset. The whole folder appears, or nothing does."""
    files.require_vacant(to)
    author = campaign.provenance.registry.signer
    if key and author not in (None, given := signing.fingerprint(key.public_key())):
        raise InputError(f"--key is {given}, but this study was frozen by {author}; sign with that key")
    manifest.check_published(campaign)
    with files.drafting(to) as draft:
        (draft / "data").mkdir()
        with tables.trials_and_events(campaign, draft) as reader:
            check = partial(verify, campaign, trusted, pool, progress, reader)
            report = prepare_report(campaign, ".", check, pool, for_dataset=True)
        tables.write_counts(campaign, draft)
        for source in _evidence(campaign):
            shutil.copyfile(source, _place(draft, source.relative_to(campaign.folder).as_posix()))
        for name, data in (*_freezes(campaign), *_arm_sources(campaign)):
            _place(draft, name).write_bytes(data)
        said, digest = about(report, metadata), campaign.checked_digest()
        for name, text in (_views(report, metadata) | documents(report, metadata, said)).items():
            _place(draft, name).write_bytes(text.encode())
        checksums = manifest.checksums(draft)
        (draft / "croissant.json").write_bytes(_json(croissant(said, metadata, digest, checksums)).encode())
        listed = manifest.Manifest(
            format=PUBLICATION_FORMAT,
            release=RELEASE,
            evidence=campaign.evidence,
            destinations="real" if campaign.plan.is_real else "simulated",
            digest=digest,
            head=campaign.head,
            verdict=report.analysis.decision.verdict,
            ready_for_public_claim=report.ready,
            readiness=report.readiness,
            missing_metadata=metadata.missing(),
            canary=canary.GUID,
            files=sorted([*checksums, "croissant.json"]),
        )
        manifest.seal(draft, listed, checksums, key)
    return listed


def _evidence(campaign: Campaign) -> Iterator[Path]:
    """What `verify` and `recompute` read."""
    yield campaign.store.path
    with campaign.development() as development:
        if development is not None:
            yield development.store.path
    yield from attestation.paths(campaign.folder)


def _freezes(campaign: Campaign) -> Iterator[tuple[str, bytes]]:
    """The study's log as the store holds it, laid out as in a study, for tools other than ours."""
    registry = campaign.provenance.registry
    for number, entry in enumerate(registry.documents, 1):
        for name, data in entry_files(entry).items():
            yield f"study/{LOG}/{number:04}/{name}", data
    if registry.stage is not None:
        yield f"study/{DOCUMENT}", document.render(campaign.plan, registry).encode()


def _arm_sources(campaign: Campaign) -> Iterator[tuple[str, bytes]]:
    """The outside arms' own files, as they were when the campaign began."""
    hashes = set(campaign.opened.sources.values())
    for name, text in campaign.opened.source_texts.items():
        data = text.encode("latin-1")
        if not re.fullmatch(r"(\w+/)*\w+\.py", name) or digest_of(data) not in hashes:
            raise CheckFailed(
                f"the stored source {name!r:.80} is not among the code that the campaign hashed"
            )
        yield f"arms/{name}", data


def _views(report: Report, metadata: Metadata) -> dict[str, str]:
    heading = f"# {dataset_caveat(report.analysis.data)}\n# {canary.NOTICE}\n"
    return {
        "report.html": campaign_page(report, canary.NOTICE),
        "analysis.json": _json(report.as_json),
        "plan.toml": heading + to_toml(report.campaign.plan),
        "metadata.toml": metadata.to_toml(),
        **{f"figures/{name}.svg": svg for name, svg in report.sheets.items()},
    }


def _place(folder: Path, name: str) -> Path:
    (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
    return path


def _json(value: object) -> str:
    return json.dumps(value, indent=2, allow_nan=False) + "\n"
