"""What 0.2.0 stored still opens whole, with the verdict that it had."""

import json
import tomllib
from pathlib import Path

import pytest
from transcripts import assert_holds, play_transcript, read

RELEASE = Path(__file__).parent / "v0_2_0"

pytestmark = pytest.mark.usefixtures("v0_2_0")


@pytest.mark.parametrize("name", sorted(path.stem for path in RELEASE.glob("transcripts/*.jsonl")))
def test_transcript(irrevon, name):
    play_transcript(irrevon, RELEASE / f"transcripts/{name}.jsonl")


@pytest.mark.parametrize("name", sorted(path.stem for path in RELEASE.glob("printed/*.json")))
def test_a_stored_result_keeps_its_verdict(irrevon, name):
    result = json.loads(read(RELEASE / f"printed/{name}.json"))["result"]
    irrevon("report", name, "--out", "page.html")
    assert f"{result.upper()}:" in read("page.html")


@pytest.mark.parametrize("command", ["export finished --plan", "plan --plan plan.toml"])
def test_a_plan_keeps_every_setting(irrevon, command):
    assert_holds(tomllib.loads(irrevon(*command.split())), tomllib.loads(read("plan.toml")), command)


def test_a_task_file_is_read(irrevon):
    """The agent makes no call, which leaves each episode undecided."""
    flags = ["--task-file", "task.toml", "--faults", "reply-lost", "--json"]
    found = json.loads(irrevon("agent", *flags, "--", "true", code=3))
    assert {case["task"] for case in found["cases"]} == {"own-refund"}
