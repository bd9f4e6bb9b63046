"""A campaign's evidence level. It is never stored: it is derived from signatures each time it is read."""

import json
from dataclasses import dataclass

from irrevon_bench.bench.campaign.records import Opened
from irrevon_bench.bench.campaign.store import CampaignStore
from irrevon_bench.prereg.plan.schema import Plan, describe, flatten
from irrevon_bench.prereg.study import holdout
from irrevon_bench.prereg.study.frozen import changes
from irrevon_bench.prereg.study.registry import Registry
from irrevon_bench.support.errors import CheckFailed

# Where a confirmatory campaign keeps the same plan's run on the development split.
DEVELOPMENT = "development"


@dataclass(frozen=True, slots=True)
class Provenance:
    evidence: str
    registry: Registry
    revealed: holdout.Header | None = None


def establish(opened: Opened, store: CampaignStore) -> Provenance:
    """A campaign's evidence level. Raises CheckFailed if its plan is not the one that its study froze."""
    registry = Registry.of(opened.study)
    if registry.stage is None:
        return Provenance("pilot", registry)
    expected, revealed = dict(registry.frozen), None
    # A log that goes on past the unsealing was amended with the holdout in view, and confirms nothing.
    if registry.holdout_is_open:
        revealed = holdout.header_of(store.block(1) or b"", expected["holdout.root"])
        expected["master_seed"] = revealed.master_seed
    used = dict(flatten(json.loads(opened.plan))) | {"engine": opened.engine, "oracle": opened.oracle}
    # Whole tables are compared, so that a setting can be neither slipped in nor left to its default.
    tables = set(map(_table, expected)) & {*map(_table, used), *Plan.model_fields}
    if registry.stage == "B":  # it binds the whole plan, and so also that a table is absent
        tables |= set(Plan.model_fields)
    if differences := {key: pair for key, pair in changes(expected, used).items() if _table(key) in tables}:
        raise CheckFailed(f"{store.path}: its plan is not the one that was frozen ({describe(differences)})")
    return Provenance("confirmatory" if revealed else "registered", registry, revealed)


def _table(key: str) -> str:
    return key.partition(".")[0]
