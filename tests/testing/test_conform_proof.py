"""`conform` says and saves only what a witness proved, on services that could mislead it."""

import json
import re

import pytest
from ledger import ledger
from support import cli

from irrevon_bench.destinations.real.file import read_destination

JSON, FORM = '{"order": "{run}", "amount": 500}', "order={run}&amount=500"
CURL = "curl -s --noproxy '*' "
WITNESSES = {
    "none": [],
    "lookup": ["--lookup", "URL/charges?order={run}"],
    "count": ["--count", CURL + "'URL/charges/count?order={run}'"],
    "total": ["--count", CURL + "URL/charges/count"],
    "lookup of orders": ["--lookup", "URL/orders?order={run}"],
    "count of orders": ["--count", CURL + "'URL/orders/count?order={run}'"],
    "total of orders": ["--count", CURL + "URL/orders/count"],
}
ci = pytest.mark.ci


def slow(*values):
    return pytest.param(*values, marks=ci)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "saved.toml"


@pytest.fixture
def measure(file):
    def measured(witness, *, body=JSON, late_s=0.2, declared_id=None, **habits):
        with ledger(**habits) as service:
            target = f"{service.url}/charges"
            if declared_id:
                text = f'[create]\nurl = "{target}"\nid = "{declared_id}"\n'
                (target := file.with_name("given.toml")).write_text(text)
            flags = [each.replace("URL", service.url) for each in WITNESSES[witness]]
            done = cli("conform", target, "--body", body, *flags, "--late", late_s, "--save", file, "--json")
        assert done.stdout, done.stderr
        found = json.loads(done.stdout)
        return found | {name: check["result"] for name, check in found["checks"].items()}

    return measured


@pytest.mark.parametrize("keys", [slow("honoured"), "replayed"])
def test_replies_alone_never_prove_that_keys_are_honoured(measure, file, keys):
    found = measure("none", keys=keys)
    assert (found["result"], found["tier"], file.exists()) == ("cannot tell", None, False)
    assert (found["replay"], found["concurrent"]) == ("cannot tell", "cannot tell")
    assert "--count" in found["reason"]


@ci
@pytest.mark.parametrize("witness", ["lookup", "count", "total"])
def test_the_first_answer_with_a_further_charge_fails(measure, witness):
    found = measure(witness, keys="replayed")
    assert (found["result"], found["replay"]) == ("failed", "fail")
    assert found["tier"] != "c1"


@ci
@pytest.mark.parametrize("witness", ["lookup of orders", "count of orders", "total of orders"])
@pytest.mark.parametrize("habits", [{"keys": "replayed"}, {"keys": "ignored", "names": "order"}])
def test_a_witness_that_counts_orders_proves_nothing(measure, file, witness, habits):
    found = measure(witness, **habits)
    assert (found["result"], found["tier"], file.exists()) == ("cannot tell", None, False)
    assert "the effects themselves" in found["reason"]


def test_replies_still_show_the_duplicates_that_a_lookup_of_orders_hides(measure):
    found = measure("lookup of orders", keys="ignored")
    assert (found["tier"], found["truth"], found["replay"], found["lookup"]) == ("c2", "wire", "fail", "warn")


@pytest.mark.parametrize("declared_id", [None, "id"])
def test_a_parent_id_with_no_witness_neither_passes_nor_blames(measure, declared_id):
    found = measure("none", keys="ignored", names="order", declared_id=declared_id)
    assert (found["result"], found["tier"]) == ("cannot tell", None)


@pytest.mark.parametrize(
    ("witness", "habits", "tier", "saved_id"),
    [
        ("none", {"keys": "ignored"}, "c3", None),
        slow("lookup", {"keys": "ignored", "names": "order", "declared_id": "id"}, "c2", None),
        slow("count", {"keys": "ignored", "names": "order"}, "c3", None),
        slow("count", {"keys": "ignored", "names": "both", "declared_id": "id"}, "c3", "charge"),
        slow("lookup", {"names": "order"}, "c1", None),
        slow("total", {"names": "both", "body": FORM}, "c1", "charge"),
        slow("count", {"names": "nothing"}, "c1", None),
    ],
)
def test_only_an_id_that_told_two_effects_apart_is_saved(measure, file, witness, habits, tier, saved_id):
    assert measure(witness, **habits)["result"] == "clean"
    saved = read_destination(file)
    assert (saved.declares.tier, saved.create.id) == (tier, saved_id)


@ci
def test_keys_that_break_in_a_race_are_not_saved_as_a_tier(measure, file):
    found = measure("count", is_racy=True)
    assert (found["result"], found["concurrent"], file.exists()) == ("failed", "fail", False)


@ci
@pytest.mark.parametrize("witness", ["count", "total"])
@pytest.mark.parametrize(
    ("habits", "result"),
    [
        ({"keys": "ignored"}, "clean"),
        ({"keys": "ignored", "names": "nothing"}, "clean"),
        ({"keys": "replayed"}, "failed"),
    ],
)
def test_a_late_duplicate_is_not_taken_for_none(measure, witness, habits, result):
    found = measure(witness, repeat_lag_s=0.4, late_s=0.7, **habits)
    assert (found["result"], found["tier"], found["replay"]) == (result, "c3", "fail")


@pytest.mark.parametrize(
    ("witness", "status", "body"), [("lookup", 409, JSON), slow("count", 422, FORM), slow("total", 409, JSON)]
)
def test_a_natural_key_is_raced_and_advised_on(measure, witness, status, body):
    found = measure(witness, keys="ignored", unique=status, body=body)
    assert (found["result"], found["natural_key"], found["concurrent"]) == ("clean", True, "pass")
    assert f"Take a {status} to a retry" in found["advice"][0]


@ci
@pytest.mark.parametrize("witness", ["none", "lookup", "total", "lookup of orders"])
def test_a_natural_key_that_loses_its_race_fails(measure, witness):
    found = measure(witness, keys="ignored", unique=409, is_racy=True)
    assert (found["result"], found["natural_key"], found["concurrent"]) == ("failed", True, "fail")
    assert "unique index" in found["findings"][0]["cure"]


@ci
@pytest.mark.parametrize("witness", ["lookup", "total"])
@pytest.mark.parametrize("habits", [{"unique": 409}, {"serves_sub_paths": True}])
def test_keys_with_a_unique_order_or_one_handler_are_no_failure(measure, witness, habits):
    found = measure(witness, **habits)
    assert (found["result"], found["tier"]) == ("clean", "c1")


@ci
@pytest.mark.parametrize(
    "habits", [{"keys": "quoted"}, {"keys": "only quoted"}, {"keys": "quoted", "unique": 422}]
)
def test_a_key_in_quotes_is_tried_and_saved(measure, file, habits):
    found = measure("lookup", **habits)
    assert (found["result"], found["tier"], found["natural_key"]) == ("clean", "c1", False)
    assert any("double quotes" in each for each in found["advice"])
    assert read_destination(file).create.headers == {"Idempotency-Key": '"{key}"'}


@ci
@pytest.mark.parametrize(
    ("witness", "habits"),
    [
        ("lookup", {"keeps_only_the_last_key": True}),
        ("total", {"keeps_only_the_last_key": True, "names": "nothing"}),
        ("count", {"key_life_s": 1}),
    ],
)
def test_a_key_that_is_soon_forgotten_fails(measure, file, witness, habits):
    found = measure(witness, **habits)
    assert (found["result"], found["replay"]) == ("failed", "fail")
    assert re.search(r"not [\d.]+ s later.* 2 effects", found["checks"]["replay"]["detail"])
    assert "c1" not in (found["tier"], file.exists() and read_destination(file).declares.tier)
