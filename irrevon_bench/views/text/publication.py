"""What `publish` says of the folder that it wrote, as JSON and as text."""

from typing import Any

from msgspec.structs import asdict

from irrevon_bench.bench.campaign.state import Campaign
from irrevon_bench.views.dataset.manifest import Manifest
from irrevon_bench.views.dataset.metadata import Metadata
from irrevon_bench.views.evidence import campaign_caveat
from irrevon_bench.views.text.layout import printable


def publication_json(manifest: Manifest) -> dict[str, Any]:
    return asdict(manifest)


def publication_text(campaign: Campaign, manifest: Manifest, metadata: Metadata, *, is_signed: bool) -> str:
    lines = [campaign_caveat(campaign), manifest.readiness]
    if missing := manifest.missing_metadata:
        lines.append(
            f"Not given, so the dataset lists them as missing (see --metadata): {', '.join(missing)}"
        )
    lines.append("Checksums: signed" if is_signed else "Checksums: not signed (see --key)")
    return printable("\n".join([*lines, f"Licence: {metadata.license}"]))
