"""A user's arm in the benchmark, and a user's httpx code under the pytest plugin."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import assert_refused, cli

EXAMPLES = Path(__file__).parents[2] / "examples"
SMALL = "--trials", 4, "--cells", "c2/irreversible/re[st]*,c2/irreversible/crash-a*", "--jobs", 1, "--json"
FAULTY = """import json
async def short(ctx): ...
async def throws(ctx, delivery):
    parse(delivery)
def parse(delivery):
    json.loads("not JSON")
"""


@pytest.fixture
def project(tmp_path):
    shutil.copy(EXAMPLES / "my_arm.py", tmp_path)
    (tmp_path / "script.py").write_text("raise SystemExit(0)\n")
    (tmp_path / "faulty.py").write_text(FAULTY)
    return tmp_path


@pytest.mark.ci
def test_an_own_arm_can_be_the_system_under_test(project):
    (project / "plan.toml").write_text('seeds = 5\n[analysis]\nsystem = "my_arm:patient"\n')
    result = json.loads(
        cli("run", "--plan", "plan.toml", *SMALL, "--jobs", 2, "--out", "c", cwd=project).stdout
    )
    duplicate = result["metrics"]["duplicate"]
    assert duplicate["system"] == "my_arm:patient"
    assert (
        duplicate["comparator_rate"]
        == 0
        < duplicate["system_rate"]
        < duplicate["secondary"]["comparator_rate"]
    )
    # Reading a campaign imports nothing that it names, and running it again does so only if told to.
    assert json.loads(cli("analyze", project / "c", "--json").stdout) == result
    assert_refused(cli("recompute", "c", cwd=project), "--arms my_arm:patient")
    assert (
        cli(
            "recompute", "c", "--arms", "my_arm:patient", "--sample", 0.1, "--jobs", 1, cwd=project
        ).returncode
        == 0
    )


@pytest.mark.ci
def test_an_edited_arm_never_gets_the_old_result(project):
    def run(*flags):
        return cli("run", "--seeds", 1, "--arms", "my_arm:patient", *SMALL, *flags, cwd=project)

    before = json.loads(run().stdout)
    (old,) = (project / "runs").iterdir()
    source = project / "my_arm.py"
    source.write_text(source.read_text().replace("ctx.sleep(settle_ms)", "ctx.sleep(0)"))
    assert_refused(run("--out", old), "other code for my_arm:patient")
    assert json.loads(run().stdout)["digest"] != before["digest"]


def test_an_entry_point_names_an_arm(project):
    (info := project / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[irrevon_bench.arms]\npatient = my_arm:patient\n")
    done = cli("run", "--seeds", 1, "--arms", "patient", *SMALL, cwd=project)
    assert list(json.loads(done.stdout)["tiers"]["c2"]) == ["patient"]


@pytest.mark.parametrize(
    ("arm", "words"),
    [
        ("absent:arm", "no module absent"),
        ("my_arm:hasty", "no attribute 'hasty'"),
        ("my_arm:Outcome", "async def"),
        ("my_arm.py:patient", "as in my_arm:patient"),
        ("faulty:short", "cannot be called with (ctx, delivery)"),
        ("script:arm", "exits when imported"),
        pytest.param("script.inner:arm", "no module script.inner", marks=pytest.mark.ci),
    ],
)
def test_an_arm_that_cannot_be_loaded_is_one_line_and_stores_nothing(project, arm, words):
    assert_refused(cli("run", "--arms", arm, "--out", "c", cwd=project), words)
    assert not (project / "c").exists()


def test_an_arm_that_throws_is_scored_and_its_author_is_told_the_line_once(project):
    done = cli("run", "--seeds", 1, "--arms", "faulty:throws", *SMALL, cwd=project)
    assert json.loads(done.stdout)["runs"]["invalid"] == 0
    assert done.stderr.count("the arm threw") == 1
    assert "faulty.py:6: the arm threw JSONDecodeError('Expecting value" in done.stderr


def run_pytest(folder, source):
    (folder / "test_it.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "-rA", "-p", "no:cacheprovider", "-p", "no:hypothesispytest"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, env={"COLUMNS": "200"}).stdout


CORNERS = """
@pytest.mark.irrevon(tier="c2", faults="committed")
class TestCorners:
    @pytest.mark.irrevon(url=CHARGES)
    def test_markers_add_up(self, faulty_destination):
        charge(httpx, "A-1")
        faulty_destination.assert_effects(2)

    def test_a_rejected_request_is_shown(self, faulty_destination):
        httpx.post(faulty_destination.url, data={"a": "form"})
        with pytest.raises(AssertionError, match="rejected: POST .* 422 .*JSON object"):
            faulty_destination.assert_effects(1)

    @pytest.mark.irrevon(tier="c1", faults="slow")
    def test_the_clients_timeout_counts(self, faulty_destination):
        send = {"url": faulty_destination.url, "json": {}, "headers": {"Idempotency-Key": "k"}}
        with pytest.raises(httpx.ReadTimeout):
            httpx.post(**send, timeout=0.01)
        faulty_destination.assert_effects(1)
        assert httpx.post(**send).headers["Idempotent-Replayed"] == "true"

    @pytest.mark.irrevon(tier=None, api="twilio", url="https://texts.test")
    def test_an_api_brings_its_tier(self, faulty_destination):
        messages = "https://texts.test/2010-04-01/Accounts/AC1/Messages.json"
        assert httpx.get(messages, auth=("AC1", "x")).json()["messages"] == []
"""


@pytest.mark.ci
@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("api='twillio'", "did you mean 'twilio'"),
        ("'c1', 'twilio'", "is tier c2"),
        ("url='/a'", "must start"),
    ],
)
def test_a_bad_marker_is_named_with_no_traceback(tmp_path, setting, words):
    output = run_pytest(
        tmp_path, f"import pytest\n@pytest.mark.irrevon({setting})\ndef test_it(faulty_destination): ...\n"
    )
    assert re.search(f"irrevon: .*{words}", output)
    assert "InputError" not in output


@pytest.mark.ci
def test_the_plugin_passes_right_code_and_shows_why_wrong_code_fails(tmp_path):
    right = (EXAMPLES / "test_checkout.py").read_text()
    wrong = (
        right.replace("def test_", "def test_wrong_")
        .replace("charge(client", "careless(client")
        .replace("buy_label(client", "hasty(client")
    )
    wrong = wrong.replace(', headers={"Idempotency-Key": order}', "").replace("sleep(settle_s)", "pass")
    idle = "\ndef test_idle(faulty_destination):\n    faulty_destination.assert_effects(0)\n"
    output = run_pytest(tmp_path, right + wrong + idle + CORNERS)
    assert len(re.findall(r"^PASSED \S+::TestCorners::", output, re.MULTILINE)) == 4, output
    failed = set(re.findall(r"^FAILED \S+::(\S+)", output, re.MULTILINE))
    assert len(re.findall(r"^PASSED \S+::test_(charge|buy_label)\[", output, re.MULTILINE)) == 32
    assert {name for name in failed if "charge" in name} == {
        f"test_wrong_charge[{f}]" for f in ("reply-lost", "commits-late", "error-after", "truncated-success")
    } | {f"test_wrong_charge[gateway-{status}-after]" for status in (502, 503, 504)}
    assert {"test_wrong_buy_label[commits-late]", "test_idle[reply-lost]"} <= failed
    for shown in (
        "2 effects under the fault 'reply-lost', not 1",
        "<< DUPLICATE",
        "{'order': 'A-1'}",
        "never fired",
    ):
        assert shown in output


CLIENTS = """
import asyncio, contextlib, socket, threading, urllib.request
import aiohttp, pytest, requests, stripe, urllib3

stripe.enable_telemetry = False
pytestmark = pytest.mark.irrevon(url="https://pay.test/charges", faults="reply-lost")

def test_requests_with_its_own_retries(faulty_destination):
    with requests.Session() as session:
        retry = urllib3.Retry(1, allowed_methods=None)
        session.mount("https://", requests.adapters.HTTPAdapter(max_retries=retry))
        assert session.post(faulty_destination.url, json={"order": 1}).status_code == 201
    faulty_destination.assert_effects(2)

def test_urllib(faulty_destination):
    with pytest.raises(OSError):
        urllib.request.urlopen(faulty_destination.url, b"{}")
    faulty_destination.assert_effects(1)

def test_aiohttp(faulty_destination):
    async def main():
        async with aiohttp.ClientSession() as session:
            with pytest.raises(aiohttp.ClientError):
                await session.post(faulty_destination.url, json={})
            return await (await session.get(faulty_destination.url)).json()
    assert len(asyncio.run(main())["data"]) == 1

@pytest.mark.irrevon(api="stripe-refunds", url="https://stripe.test")
def test_stripe(faulty_destination):
    stripe.api_base = faulty_destination.url
    assert stripe.Refund.create(charge="ch_1", api_key="sk_test_any").status == "succeeded"
    faulty_destination.assert_effects(1)

def test_stray_socket(faulty_destination):
    with contextlib.suppress(Exception):
        socket.create_connection(("pay.test", 443))

def test_stray_thread(faulty_destination):
    def connect():
        with contextlib.suppress(BaseException), socket.socket() as sock:
            sock.connect(("pay.test", 8443))
    (thread := threading.Thread(target=connect)).start()
    thread.join()

def test_stray_path(faulty_destination):
    requests.get("https://pay.test/customers")
"""


@pytest.mark.ci
def test_other_clients_are_covered_and_any_other_attempt_fails(tmp_path):
    output = run_pytest(tmp_path, CLIENTS)
    assert "3 failed, 4 passed" in output, output
    assert len(re.findall(r"^FAILED \S+::test_stray.* irrevon: ", output, re.MULTILINE)) == 3


def test_the_plugin_imports_nothing_until_it_is_used(tmp_path):
    heavy = {"aiohttp", "pydantic", "msgspec", "irrevon_bench.ports"}
    source = "import sys\ndef test_it():\n    assert 'irrevon_bench.pytest_plugin' in sys.modules\n"
    source += f"    assert not {heavy} & set(sys.modules)\n"
    assert "1 passed" in run_pytest(tmp_path, source)


COMPRESSED = """
import contextlib, gzip, httpx, pytest, requests
@pytest.mark.irrevon(tier="c2", faults="committed")
@pytest.mark.parametrize("client", [httpx, requests])
def test_it(faulty_destination, client):
    body = {"content" if client is httpx else "data": gzip.compress(b"{}")}
    headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
    with contextlib.suppress(httpx.ReadTimeout, requests.ConnectionError):
        client.post(faulty_destination.url, headers=headers, **body)
    faulty_destination.assert_effects(1)
"""


@pytest.mark.ci
def test_the_fixture_reads_a_compressed_body(tmp_path):
    assert "2 passed" in (output := run_pytest(tmp_path, COMPRESSED)), output
