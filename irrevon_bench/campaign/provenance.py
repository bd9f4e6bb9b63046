"""A campaign's evidence level. It is never stored: it is derived from signatures each time it is read."""

import json
from dataclasses import dataclass

from irrevon_bench.campaign.records import Opened
from irrevon_bench.campaign.store import Store
from irrevon_bench.errors import CheckFailed
from irrevon_bench.prereg import holdout
from irrevon_bench.prereg.plan import Plan, describe, flatten
from irrevon_bench.prereg.registry import Kind, Registry

# Where a confirmatory campaign keeps the same plan's run on the development split.
DEVELOPMENT = "development"


@dataclass(frozen=True, slots=True)
class Provenance:
    evidence: str
    registry: Registry
    revealed: holdout.Header | None = None


def establish(opened: Opened, store: Store) -> Provenance:
    registry = Registry.of(opened.study)
    if registry.stage is None:
        return Provenance("pilot", registry)
    expected, revealed = dict(registry.frozen), None
    if registry.last(Kind.UNSEALED):
        revealed = holdout.header_of(store.block(1) or b"", expected["holdout.root"])
        expected["master_seed"] = revealed.master_seed
    used = dict(flatten(json.loads(opened.plan))) | {"engine": opened.engine, "oracle": opened.oracle}
    # A setting that was left out counts as changed, or its default could stand in for the frozen value.
    keys = [key for key in expected if key in used or key.partition(".")[0] in Plan.model_fields]
    if differences := {key: (expected[key], used.get(key)) for key in keys if expected[key] != used.get(key)}:
        raise CheckFailed(f"{store.path}: its plan is not the one that was frozen ({describe(differences)})")
    return Provenance("confirmatory" if revealed else "registered", registry, revealed)
