"""Programs that were written against 0.1.0, and use only what today's manual shows, still work."""

import json
import subprocess
import sys
from collections import Counter
from importlib.metadata import entry_points
from pathlib import Path
from runpy import run_path
from xml.etree import ElementTree

import httpx
import pytest

from irrevon_bench.cli import main

DIGEST = "2f3d540e834eb167041badc17ad4cf63478500a80cf3e7f2d8534278ca891e8f"
COUNTS = ("trials", "duplicates", "orphans", "lost", "cannot_tell")
CASE = {"variant", "replay", "violations", "unavoidable", "cannot_tell", "worker_failures", "stray_processes"}

pytestmark = pytest.mark.usefixtures("v0_1_0")


def test_api():
    found = run_path("uses_api.py")
    assert found["stored"]["digest"] == DIGEST
    for name in ("stored", "counted"):
        assert found[name]["verdict"] == "inconclusive"
        assert found[name]["metrics"]["duplicate"]["secondary"]["difference"] == pytest.approx(0.68916667)
    assert found["fresh"]["verdict"] == "insufficient-data"
    assert found["fresh"]["runs"]["valid"] == found["fresh"]["runs"]["attempted"] > 0
    assert found["overridden"].seeds == 7
    assert found["refusal"].exit_code == 2


def test_ports():
    assert run_path("uses_ports.py")["payload"].fingerprint == "6aae4d8bbfc9"


def test_the_installed_script():
    assert entry_points(group="console_scripts")["irrevon-bench"].load() is main


def test_recounting_an_export(irrevon, monkeypatch, capsys):
    Path("events.jsonl").write_text(irrevon("export", "finished", "--events"), encoding="utf-8")
    Path("exported.toml").write_text(irrevon("export", "finished", "--plan"), encoding="utf-8")
    monkeypatch.setattr(sys, "argv", ["recount.py", "events.jsonl", "exported.toml", "recounted.csv"])
    run_path("recount.py", run_name="__main__")
    assert json.loads(capsys.readouterr().out)["verdict"] == "inconclusive"
    assert Path("recounted.csv").read_text() == Path("counts.csv").read_text()


def test_the_pytest_fixture():
    Path("pytest.ini").write_text("[pytest]\n")
    unneeded = ["-p", "no:xdist", "-p", "no:hypothesispytest", "-p", "no:cacheprovider"]
    command = [sys.executable, "-m", "pytest", "--strict-markers", *unneeded, "--junitxml=ran.xml"]
    done = subprocess.run([*command, "uses_fixture.py"], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    passed = [case.get("name") for case in ElementTree.parse("ran.xml").iter("testcase") if len(case) == 0]
    runs = Counter(name.partition("[")[0] for name in passed)
    assert runs.pop("test_default") >= 7
    assert (runs["test_one_send"], runs["test_key"], runs["test_lookup"], runs.total()) == (11, 7, 7, 31)


def check(irrevon, worker, *flags, code):
    command = ["--", sys.executable, "-S", worker]
    return json.loads(irrevon("check", *flags, "--timeout", "120", "--json", *command, code=code))


def test_check_fails_a_naive_worker(irrevon):
    flags = "--tier c2 --faults response-lost/committed --trials 1 --seed 3 --junit check.xml --out kept"
    found = check(irrevon, "naive_worker.py", *flags.split(), code=1)
    about = {"result": "failed", "tier": "c2", "evidence": "pilot", "destinations": "simulated"}
    assert found.items() >= about.items()
    assert isinstance(found["not_covered"], list)
    (fault,) = found["faults"].values()
    assert [found[name] for name in COUNTS] == [fault[name] for name in COUNTS] == [1, 1, 0, 0, 0]
    (case,) = fault["cases"]
    assert set(case) >= CASE
    (violation,) = case["violations"]
    assert set(violation) >= {"kind", "cause", "cure", "effect", "escalated"}
    assert violation["kind"] == "duplicate"
    assert len(ElementTree.parse("check.xml").findall(".//testcase/failure")) == 1
    assert json.loads(irrevon("explain", "kept", "--json"))["found"]


def test_check_passes_a_right_worker(irrevon):
    faults = "response-lost/committed,branch-cancellation/before-delivery"
    found = check(irrevon, "right_worker.py", "--tier", "c1", "--faults", faults, code=0)
    assert [found[name] for name in ("result", *COUNTS)] == ["clean", 2, 0, 0, 0, 0]


def test_check_delivers_every_field_and_plays_a_scenario(irrevon):
    found = check(irrevon, "strict_worker.py", "--scenario", "scenarios/by-hand.toml", code=0)
    assert [found[name] for name in ("result", *COUNTS)] == ["clean", 1, 0, 0, 0, 0]


# What a send meets under each fault, where None is a closed socket.
SERVED = {
    "committed": None,
    "never-arrived": None,
    "commits-late": None,
    "error-before": 500,
    "error-after": 500,
    "throttled": 429,
    "unavailable": 503,
    "stored-error": 500,
    "stored-error-after": 500,
    "none": 201,
}


@pytest.fixture
def served():
    faults = ",".join([*SERVED, *["none"] * 4, "slow"])  # the last is named, and never waited for
    flags = f"--port 0 --faults {faults} --fault-rate 0 --seed 1 --tier c1 --class reversible"
    command = [sys.executable, "-m", "irrevon_bench", "serve", *flags.split()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            with httpx.Client(base_url=url, auth=("any", "any"), timeout=60, trust_env=False) as client:
                yield client
        finally:
            server.terminate()
    assert server.returncode == 0


def test_serve(served):
    for fault, status in SERVED.items():
        try:
            seen = served.post("/effects", json={"order": fault, "reference": fault}).status_code
        except httpx.TransportError:
            seen = None
        assert seen == status, fault
    found = {fault: served.get("/effects", params={"reference": fault}).json() for fault in SERVED}
    del found["commits-late"]  # it may still be on its way
    made = [fault for fault, page in found.items() if page["data"]]
    assert made == ["committed", "error-after", "stored-error-after", "none"]
    assert found["none"]["next"] is None
    effect = served.post("/effects", json={"order": "undone"}).json()["id"]
    assert served.post(f"/effects/{effect}/offset").is_success

    stripe = {"/v1/refunds": {"charge": "ch_1"}, "/v1/payment_intents": {"amount": 5, "currency": "usd"}}
    for path, form in stripe.items():
        made = served.post(path, data=form).json()["id"]
        assert served.get(f"{path}/{made}").json()["id"] == made
        assert [each["id"] for each in served.get(path).json()["data"]] == [made]

    messages = "/2010-04-01/Accounts/ACany/Messages"
    sid = served.post(f"{messages}.json", data={"To": "+99911", "From": "+99900", "Body": "Hi"}).json()["sid"]
    assert served.get(f"{messages}/{sid}.json").json()["body"] == "Hi"
    assert "messages" in served.get(f"{messages}.json").json()
