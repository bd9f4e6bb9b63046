"""The documents that go with the data. In each, other people's words stay words."""

import json
from collections import Counter
from importlib.metadata import distributions

from jinja2 import Environment, PackageLoader, StrictUndefined

from irrevon_bench.prereg.study.document import markdown_text
from irrevon_bench.support.errors import CannotTell
from irrevon_bench.support.version import RELEASE
from irrevon_bench.views.dataset import canary, tables
from irrevon_bench.views.dataset.about import About
from irrevon_bench.views.dataset.betterbench import Fulfilment, assessment
from irrevon_bench.views.dataset.metadata import CONTROL, LICENCES, OWN_LICENCE, Metadata
from irrevon_bench.views.evidence import dataset_caveat
from irrevon_bench.views.html.campaign_page import departures
from irrevon_bench.views.html.report import Report

_markdown = Environment(
    loader=PackageLoader(__package__),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
    # As autoescaping does for HTML: all is text, but for what a template marks as safe.
    finalize=lambda value: (
        value if hasattr(value, "__html__") else CONTROL.sub("?", markdown_text(str(value)))
    ),
)


def documents(report: Report, metadata: Metadata, said: About) -> dict[str, str]:
    points = assessment(report, metadata)
    standing = Counter(point.status for stage in points.values() for point in stage.values())
    values = {
        "report": report,
        "campaign": report.campaign,
        "plan": report.campaign.plan,
        "caveat": dataset_caveat(report.analysis.data),
        "metadata": metadata,
        "said": said,
        "canary": canary.NOTICE,
        "release": RELEASE,
        "tables": tables,
        "departures": departures(report.campaign.plan),
        "points": points,
        "standing": {status: standing[status] for status in Fulfilment},
    }
    names = "README.md", "DATASHEET.md", "BETTERBENCH.md"
    written = {name: _markdown.get_template(f"{name}.jinja").render(values) for name in names}
    return written | {"CITATION.cff": _citation(report, metadata, said), "LICENSE": _licence(metadata)}


def _citation(report: Report, metadata: Metadata, said: About) -> str:
    authors = [
        {key.replace("_", "-"): value for key, value in author if value} for author in metadata.authors
    ]
    fields = {
        "cff-version": "1.2.0",
        "message": f"If you use this dataset, cite it as below. {report.readiness}",
        "type": "dataset",
        "title": CONTROL.sub("?", said.title),
        "abstract": said.summary,
        "license": metadata.license,
        "version": metadata.version,
        "date-released": metadata.date_published and metadata.date_published.isoformat(),
        "doi": metadata.doi,
        "url": metadata.url,
        "repository-code": metadata.code_url,
    }
    # JSON is YAML, and needs no rules about when a string must be quoted.
    lines = [f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in fields.items() if value]
    if not authors:
        lines.append("# The authors are missing. The format requires an entry, so this one names nobody.")
    unique = dict.fromkeys(
        json.dumps(each, ensure_ascii=False) for each in authors or [{"name": "anonymous"}]
    )
    return "\n".join([*lines, "authors:", *(f"  - {each}" for each in unique), ""])


def _licence(metadata: Metadata) -> str:
    if metadata.license != OWN_LICENCE:
        return f"This dataset is licensed under {metadata.license}:\n{LICENCES[metadata.license]}\n"
    for installed in distributions(name="irrevon-bench"):
        if text := installed.read_text("licenses/LICENSE"):
            return text
    raise CannotTell("this installation lacks its licence text; install irrevon-bench again with pip")
