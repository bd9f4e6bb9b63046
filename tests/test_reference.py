"""The S-REF cells: each broken premise hurts the arms that rely on it, R among them."""

import pytest
from support import histories, tally

from irrevon_bench.baselines import ARMS
from irrevon_bench.cells import CELLS, REFERENCE, TIERS, Stratum
from irrevon_bench.errors import InputError
from irrevon_bench.prereg.plan_file import load_plan

COMPOSITE = "B5+B3+B6"


def harm(arm, tier, name, variant=None):
    counts = tally(arm, f"{tier}/irreversible/{name}", variant, trials=30)
    found = {"duplicate": counts.duplicates, "orphan": counts.orphans, "lost": counts.lost}
    return {metric for metric, count in found.items() if count}


def test_the_matrix():
    strata = [cell.stratum for cell in CELLS.values()]
    assert [strata.count(stratum) for stratum in Stratum] == [4, 12, 12, 28, 28, 27]


@pytest.mark.parametrize("tier", TIERS)
def test_every_arm_is_clean_without_a_fault(tier):
    assert {arm: harm(arm, tier, "no-fault") for arm in ARMS} == {arm: set() for arm in ARMS}


@pytest.mark.parametrize(
    ("tier", "name", "variant", "r", "composite"),
    [
        ("c2", "replan", None, set(), {"duplicate"}),
        ("c2", "identity-drift", None, {"duplicate"}, set()),
        ("c2", "identity-collision", None, {"lost"}, set()),
        ("c1", "duplicate-delivery", None, set(), set()),
        ("c2", "duplicate-delivery", None, {"duplicate"}, {"duplicate"}),
        ("c2", "foreign-effect", None, {"orphan"}, {"orphan"}),
        ("c1", "broken-bound", None, set(), set()),
        ("c2", "broken-bound", "long-lag", {"duplicate"}, {"duplicate"}),
        ("c2", "broken-bound", "long-flight", {"duplicate"}, {"duplicate"}),
        ("c1", "key-expiry", None, set(), set()),
        ("c1", "stored-error", None, set(), set()),
        ("c2", "lookup-outage", "never-arrived", {"lost"}, {"lost"}),
        ("c2", "zombie-worker", "before-send", {"duplicate"}, {"duplicate"}),
        ("c2", "zombie-worker", "after-send", set(), set()),
    ],
)
def test_who_is_hurt(tier, name, variant, r, composite):
    assert harm("R", tier, name, variant) == harm("tuned-composite", tier, name, variant) == r
    assert harm(COMPOSITE, tier, name, variant) == composite


def test_a_key_alone_fails_once_it_expires_or_holds_an_error():
    assert harm("B5", "c1", "key-expiry") == {"duplicate"}
    assert harm("B5", "c1", "stored-error", "without-commit") == {"lost"}


@pytest.mark.parametrize("name", REFERENCE)
def test_both_scorers_agree_on_every_arm(name):
    for tier in REFERENCE[name].tiers:
        assert all(tally(arm, f"{tier}/irreversible/{name}", trials=6).trials == 6 for arm in ARMS)


def test_a_mix_replaces_its_share_of_trials_and_leaves_the_rest_as_they_were():
    cell = "c2/irreversible/response-lost"
    plan = load_plan(confirmatory_trials=400, world={"mix": {"replan": 0.25, "key-expiry": 0.5}})
    pairs = zip(histories(COMPOSITE, cell, plan=plan), histories(COMPOSITE, cell, trials=400), strict=True)
    changed = [mixed[0].variant for mixed, plain in pairs if mixed != plain]
    assert 70 < len(changed) < 130  # key-expiry means nothing on C2
    assert all(variant.startswith("replan/") for variant in changed)


@pytest.mark.parametrize("mix", [{"replan": 0.6, "identity-drift": 0.6}, {"replann": 0.1}, {"replan": -1}])
def test_an_impossible_mix_is_refused(mix):
    with pytest.raises(InputError, match=r"world\.mix"):
        load_plan(world={"mix": mix})
