"""`probe`, `check`, `conform` and `agent` are doors to one core: one bug reads the same through each."""

import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from probing import python, serving
from support import assert_refused, cli

from irrevon_bench.model import faults
from irrevon_bench.model.faults.blows import BLOWS, Lands
from irrevon_bench.model.faults.kind import Commits

WORKERS = Path(__file__).parents[2] / "examples/workers"
CALL = """
import fcntl, json, os, re, time, urllib.request
def call(name, **arguments):
    params = {"name": name, "arguments": arguments}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()
    return json.load(urllib.request.urlopen(os.environ["IRREVON_MCP_URL"], body, 1.5 + WAITS))
def refund(**key):
    order = re.search(r"ord_\\w+", os.environ["IRREVON_TASK"])[0]
    call("create_refund", order_id=order, amount_cents=2500, **key)
os.chdir(os.environ["IRREVON_STATE"])
"""
RETRIES = (
    "WAITS = 0" + CALL + "try: refund(KEY)\nexcept Exception: refund(KEY)\ncall('finish', status='done')"
)
KEYLESS_WORKER = """
import json, urllib.request
for line in open(0):
    job = json.loads(line)
    try: urllib.request.urlopen(job["url"], json.dumps(job["body"]).encode(), 1); said = "done"
    except OSError: said = "retry"
    print(json.dumps({"outcome": said}), flush=True)
"""


def found_by(*words):
    return json.loads(cli(words[0], "--json", *words[1:]).stdout)


def test_a_missing_key_gets_the_same_cure_from_every_command(tmp_path):
    runs = {
        "probe": ["--upstream", "plain", "--", "curl", "-fsS", "--json", '{"order": "{run}"}', "{url}/a"],
        "check": ["--tier", "keys", "--", *python(KEYLESS_WORKER)],
        "agent": ["--tier", "keys", "--tasks", "refund-one", "--", *python(RETRIES.replace("KEY", ""))],
    }
    cures = set()
    for command, words in runs.items():
        out, junit = tmp_path / command, tmp_path / f"{command}.xml"
        (finding,) = found_by(command, "--faults", "reply-lost", "--out", out, "--junit", junit, *words)[
            "findings"
        ]
        assert (finding["kind"], finding["faults"]) == ("duplicate", ["reply-lost"])
        cures.add(finding["cure"])
        assert f"Cure: {finding['cure']}" in " ".join(cli("explain", out).stdout.split())
        assert "Cure: " in ElementTree.parse(junit).find("*/*/failure").text
    assert len(cures) == 1


def test_conform_has_findings_too_and_a_changed_trial_is_noticed(tmp_path):
    with serving() as shop:
        found = found_by(
            "conform",
            shop.url,
            "--body",
            '{"a": "{run}"}',
            "--key-header",
            "X",
            "--expect",
            "c1",
            "--out",
            tmp_path,
        )
    assert found["findings"][0]["kind"] in ("duplicate", "broken promise")
    assert "key A, again" in cli("explain", tmp_path, "--faults", "replay").stdout
    file = next((tmp_path / "trials").iterdir())
    file.write_text(file.read_text() + " ")
    assert_refused(cli("explain", tmp_path), "has changed", code=1)


def test_every_blow_lands_as_the_catalogue_says():
    kinds = faults.offered(BLOWS)
    assert len(kinds) == len(BLOWS)
    for kind in kinds:
        assert (BLOWS[kind.name].lands is Lands.NEVER) == (kind.commits is Commits.NO), kind.name


@pytest.mark.ci
@pytest.mark.parametrize("delay", ["while time.process_time() < 2: pass", "time.sleep(2)"])
@pytest.mark.parametrize(
    ("lock", "result"), [("", "failed"), ("fcntl.flock(os.open('l', os.O_CREAT), 2)", "clean")]
)
def test_an_agents_overlap_waits_for_a_slow_second_copy(delay, lock, result):
    code = f"""WAITS = 20{CALL}
try: os.mkdir("first")
except FileExistsError:
    {delay}
{lock}
if not os.path.exists("done"): refund(); os.mkdir("done")
call("finish", status="done")
"""
    assert (
        found_by("agent", "--tasks", "refund-one", "--faults", "overlap", "--", *python(code))["result"]
        == result
    )


@pytest.mark.ci
@pytest.mark.parametrize("key", ["", "idempotency_key='k'"])
def test_an_agent_meets_the_faults_of_programs(key):
    harmful = (
        "gateway-502-after,truncated-success,empty-success,copied,killed-in-flight,sigterm,redelivered,slow"
    )
    flags = "--tier", "keys", "--tasks", "refund-one", "--jobs", 4, "--faults", f"{harmful},throttled"
    found = found_by("agent", *flags, "--", *python(RETRIES.replace("KEY", key)))
    assert {case["fault"] for case in found["cases"] if case["duplicates"]} == set(
        [] if key else harmful.split(",")
    )
    assert (found["lost"], found["cannot_tell"]) == (0, 0)


@pytest.mark.ci
def test_a_worker_meets_the_faults_of_programs():
    flags = "--tier", "lookup", "--faults", "hang,hang-before,killed-after-reply", "--"
    found = found_by(
        "check",
        *flags,
        *python(KEYLESS_WORKER.replace('said = "done"', 'import time; time.sleep(0.3); said = "done"')),
    )
    assert [case["result"] for case in found["cases"]] == ["failed", "clean", "failed"]
    assert found_by("check", *flags, sys.executable, WORKERS / "right.py")["result"] == "clean"
