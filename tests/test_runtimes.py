"""The workers of examples/runtimes under `check`. .ci/runtimes provides the two variables that they need."""

import json
import os
from pathlib import Path

import pytest
from support import cli, judged, play

from irrevon_bench.cells import CONFIRMATORY_FAULTS
from irrevon_bench.check import trials

pytestmark = [pytest.mark.runtimes, pytest.mark.parametrize("runtime", ["dbos", "langgraph", "temporal"])]

EXAMPLES = Path(__file__).parents[1] / "examples" / "runtimes"
# One variant for each way of running a step again: recovery, the step's retry, and a second worker.
RERUNS = "crash-after-effect/after-commit,response-lost/commits-late,retry-storm/overlap"
# And one for each other thing that the right step must do. Every trial costs a start of the runtime.
DUTIES = (
    "crash-before-persist/at-first-send,response-lost/never-arrived,resynthesis/reworded-after-success,"
    "stale-authorization/expires-in-outage,branch-cancellation/during-outage"
)


def violations(runtime, mode, tier, faults):
    """The kinds of violation in each variant."""
    if runtime == "temporal" and not os.getenv("TEMPORAL_ADDRESS"):
        pytest.skip("TEMPORAL IS NOT TESTED: there is no server")
    worker = os.environ["RUNTIMES_PYTHON"], EXAMPLES / f"{runtime}_worker.py", mode
    done = cli("check", "--tier", tier, "--faults", faults, "--timeout", 60, "--json", "--", *worker)
    assert done.stdout, done.stderr
    faults = json.loads(done.stdout)["faults"]
    cases = {f"{fault}/{case['variant']}": case for fault, each in faults.items() for case in each["cases"]}
    assert [case for case in cases.values() if case["cannot_tell"] or case["worker_failures"]] == []
    return {name: [each["kind"] for each in case["violations"]] for name, case in cases.items()}


def test_naive_is_saved_by_its_key_on_c1(runtime):
    assert violations(runtime, "naive", "c1", RERUNS) == {name: [] for name in RERUNS.split(",")}


def test_naive_duplicates_on_c2_where_b5_does_in_the_same_trials(runtime):
    faults, expected = ",".join(CONFIRMATORY_FAULTS), {}
    for choice in trials.choose(faults, "c2", None)[0]:
        history = play("B5", trials.build(choice, "c2", 0, 0), f"c2/irreversible/{choice.fault}")
        expected[str(choice)] = ["duplicate"] * judged(history).duplicates
    assert sum(map(len, expected.values())) == 6
    found = violations(runtime, "naive", "c2", faults)
    if runtime == "langgraph":  # it has no lease; how many workers get through depends on their pace
        storms = [found.pop(name) for name in ("retry-storm/overlap", "retry-storm/throttled")]
        assert "duplicate" in storms[0] + storms[1]
        del expected["retry-storm/overlap"], expected["retry-storm/throttled"]
    assert found == expected


@pytest.mark.parametrize(("tier", "faults"), [("c1", RERUNS), ("c2", f"{RERUNS},{DUTIES}")], ids=["c1", "c2"])
def test_right_is_clean(runtime, tier, faults):
    assert violations(runtime, "right", tier, faults) == {name: [] for name in faults.split(",")}
