"""A self-assessment against BetterBench's criteria, in a third party's transcription of them.

An answer that depends on the campaign or on its publisher is derived. The others describe the benchmark.
The stages are those of the scoring rubric. The shorter checklist has Uncertainty under Implementation.
"""

from enum import StrEnum
from typing import NamedTuple

from irrevon_bench.views.dataset.metadata import Metadata
from irrevon_bench.views.html.report import Report


class Fulfilment(StrEnum):
    MET = "met"
    PARTLY = "partly met"
    UNMET = "unmet"
    NOT_APPLICABLE = "n/a"


class Rating(NamedTuple):
    status: Fulfilment
    evidence: str


def assessment(report: Report, metadata: Metadata) -> dict[str, dict[str, Rating]]:
    """Rate the benchmark on each criterion, grouped by the stage of its life."""
    return {
        "Design": _design(report),
        "Implementation": _implementation(report, metadata),
        "Documentation": _documentation(report, metadata),
        "Maintenance": {
            "Working code": _partly("Its scorers ran when this was published. That shows nothing of later."),
            "Feedback route": _given(metadata, "feedback"),
            "Contact": _given(metadata, "contact"),
        },
    }


def _design(report: Report) -> dict[str, Rating]:
    controls = [arm for arm in ("B0", "send-once") if arm in report.campaign.plan.arms]
    return {
        "Capability defined": _met("Leaving exactly one effect under a fault: DATASHEET.md, Motivation."),
        "Task mapping": _met("Each cell is a tier, an effect class and a fault: report.html, Every cell."),
        "Practical relevance": _partly(
            "One real service was called, under injected faults."
            if report.campaign.plan.is_real
            else "The tiers are modelled on kinds of real service, and simulated."
        ),
        "Intended users": _met("DATASHEET.md, Uses."),
        "Domain experts": _unmet("No expert's part in the design is on record."),
        "Literature": _unmet("This dataset comes with no review of the literature."),
        "Reading scores": _met("report.html gives the verdict in words, with its limits."),
        "Metric choice": _met("Losses stand beside duplicates, so doing nothing cannot win: report.html."),
        "Score bounds": _partly("Zero is best. The duplicate rate has no ceiling, and C3 no known floor."),
        "Human baseline": _unmet("No person attempted the task. The operator's time is modelled."),
        "Chance baseline": _partly(f"No random strategy was run. Naive controls: {', '.join(controls)}.")
        if controls
        else _unmet("This plan has no random strategy and no naive control."),
        "Input variation": _met("Variants, latencies and wordings are drawn by seed: data/trials.csv.gz."),
        "Validated autoscoring": _met(
            f"Two scorers that share no code agree on all {report.campaign.trials:,} valid trials."
        )
        if report.campaign.valid
        else _unmet("No run is valid."),
        "Related benchmarks": _unmet("This dataset comes with no comparison to other benchmarks."),
    }


def _implementation(report: Report, metadata: Metadata) -> dict[str, Rating]:
    plan = report.campaign.plan
    no_models = Rating(
        Fulfilment.NOT_APPLICABLE, "It tests strategies for retrying, and calls no language model."
    )
    return {
        "Code available": _given(metadata, "code_url"),
        "Replication script": _partly(
            "A live campaign never repeats exactly; irrevon-bench verify checks it."
        )
        if plan.driver == "live"
        else _partly("irrevon-bench recompute needs the code of this plan's own arms, which is not here.")
        if report.campaign.opened.sources
        else _met("irrevon-bench recompute, as README.md shows."),
        "Data access": _given(metadata, "url"),
        "Models behind an API": no_models,
        "Local models": no_models,
        "Canary or encryption": _met("Every row of the three data files holds the canary."),
        "Contamination probe": _unmet("No task tests whether a model has seen this data."),
        "Content warnings": Rating(Fulfilment.NOT_APPLICABLE, "The texts are made-up business actions."),
        "Release rules": _met("Only a confirmatory, independently recomputed result is called ready."),
        "CI status": _unmet("This dataset shows no public build status."),
    }


def _documentation(report: Report, metadata: Metadata) -> dict[str, Rating]:
    plan = report.campaign.plan
    lacking = [key for key in ("authors", "url", "date_published") if key in metadata.missing()]
    return {
        "Dependencies": _met("report.html, Provenance, gives the versions that it ran on."),
        "Quick start": _met("README.md."),
        "Code comments": _met("The modules of the irrevon_bench package state their job."),
        "Code documentation": _met("docs/ in the source of irrevon-bench."),
        "Peer review": _unmet("None is on record."),
        "Construction": _met("DATASHEET.md, Collection Process."),
        "Task rationale": _partly("docs/reference in the source lists the faults. No field data chose them."),
        "Normative assumptions": _partly("plan.toml states the margin. Nothing prices one kind of failure."),
        "Limitations": _met("DATASHEET.md, Uses."),
        "Collection": _met("DATASHEET.md, Collection Process."),
        "Metrics": _met("DATASHEET.md, Composition, defines each count and each primary rate."),
        "Uncertainty": _met(f"The report gives 95% intervals across {plan.seeds} seeds.")
        if any(result.comparison for result in report.analysis.decision.metrics.values())
        else _partly("Rates have intervals, but the verdict has too few usable seeds for any.")
        if plan.seeds > 1
        else _unmet("One seed gives no interval."),
        "Licence": _met(f"LICENSE: {metadata.license}."),
        "Persistent identifier": _given(metadata, "doi"),
        "Standard metadata": _partly(f"croissant.json lacks what Croissant requires: {', '.join(lacking)}.")
        if lacking
        else _met("croissant.json and CITATION.cff."),
        "Provenance": _met("The hash-chained campaign.sqlite, and report.html, Provenance."),
        "Preprocessing": _met("DATASHEET.md, Preprocessing/Cleaning/Labeling."),
        "Annotation": _partly("The texts are model-labelled, and no check by a person is on record."),
        "Representativeness": _unmet("Shares and latencies are assumptions, compared with no field data."),
        "Standard format": _met("CSV and JSON Lines under data/."),
    }


def _given(metadata: Metadata, key: str) -> Rating:
    if value := getattr(metadata, key):
        return _met(f"As the publisher states, unchecked: {value}")
    return _unmet(f"The publisher gave no {key}.")


def _met(evidence: str) -> Rating:
    return Rating(Fulfilment.MET, evidence)


def _partly(evidence: str) -> Rating:
    return Rating(Fulfilment.PARTLY, evidence)


def _unmet(evidence: str) -> Rating:
    return Rating(Fulfilment.UNMET, evidence)
