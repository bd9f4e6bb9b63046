"""No result of a testing command is lost: to a signal, to a rival, or to a file that cannot be written."""

import json
import os
import pty
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest
from probing import Shop, python, serving
from support import COMMAND, assert_refused, cli

from irrevon_bench.testing.stored import load_result

ci = pytest.mark.ci
EXAMPLES = Path(__file__).parents[2] / "examples"
COMMANDS = ["probe", *(pytest.param(each, marks=ci) for each in ("check", "conform", "agent"))]
# Counts the starts of a program in ./starts. From the given one on, it waits for as long as ./hold exists.
GATE = 'echo >>starts; while [ $(wc -l <starts) -ge $0 -a -e hold ]; do :>held; sleep .05; done; exec "$@"'
PAY = """
import os, sys, urllib.request as web
for _ in range(2):
    key = {"Idempotency-Key": sys.argv[2]} if sys.argv[3] == "keyed" else {}
    try: web.urlopen(web.Request(sys.argv[1] + "/pay", b'{"order": "%s"}' % sys.argv[2].encode(), key)); break
    except OSError: pass
"""
AGENT = """
import json, os, re, urllib.request as web
refund = {"order_id": re.search("ord_[a-zA-Z0-9_]+", os.environ["IRREVON_TASK"])[0], "amount_cents": 2500}
for name, given in [("create_refund", refund), ("finish", {"status": "done"})]:
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": given}}
    try: web.urlopen(os.environ["IRREVON_MCP_URL"], json.dumps(call).encode()).read()
    except OSError: pass
"""


@pytest.fixture
def shop():
    with serving() as server:
        yield server


def gated(start, *words):
    return ["sh", "-c", GATE, str(start), *words]


def words_of(command, shop, *, early=False, key="keyed"):
    """The command's flags, and its program. It is held after some trials, or `early` in its first run."""
    if command == "probe":
        flags = "--upstream", shop.url, "--faults", "reply-lost,request-lost,error-after", "--late", "0.5"
        return flags, gated(1 if early else 4, *python(PAY), "{url}", "{run}", key)
    if command == "check":
        flags = "--tier", "c1", "--faults", "reply-lost,request-lost,error-after", "--jobs", "1"
        return flags, gated(1 if early else 3, sys.executable, str(EXAMPLES / "workers/right.py"))
    if command == "agent":
        flags = "--tasks", "refund-one", "--faults", "reply-lost,error-after"
        return flags, gated(1 if early else 3, *python(AGENT))
    count = gated(1 if early else 30, "sh", "-c", f'curl -s "{shop.url}/count?q=$IRREVON_RUN"')
    body = '{"order": "{run}"}'
    return (f"{shop.url}/pay", "--body", body, "--late", "0.3", "--count", shlex.join(count)), []


def whole(command, words):
    flags, program = words
    return [
        command,
        *flags,
        "--out",
        "out",
        "--junit",
        "ci/junit.xml",
        "--json",
        *(program and ["--", *program]),
    ]


@contextmanager
def held(folder, words, wait=None, **options):
    """Start a command, and wait until its program is held. Afterwards, nothing that it started may live."""
    (folder / "hold").touch()
    (folder / "ci").mkdir(exist_ok=True)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    with subprocess.Popen([*COMMAND, *words], cwd=folder, **options) as process:
        try:
            while not (wait() if wait else (folder / "held").exists()):
                assert process.poll() is None, process.communicate()
                time.sleep(0.02)
            children = psutil.Process(process.pid).children(recursive=True)
            yield process
        finally:
            process.kill()
    deadline_s = time.monotonic() + 20
    while any(map(lives, children)):
        assert time.monotonic() < deadline_s
        time.sleep(0.05)


def lives(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def stop(process, number=signal.SIGINT):
    process.send_signal(number)
    stdout, stderr = process.communicate(timeout=60)
    assert process.returncode == 128 + number, stderr
    return stdout and json.loads(stdout), stderr


def release(process, folder):
    (folder / "hold").unlink()
    return process.communicate(timeout=120)


def junit(folder):
    return ElementTree.parse(folder / "ci/junit.xml").getroot()


@pytest.mark.parametrize(
    "number", [signal.SIGINT, *(pytest.param(n, marks=ci) for n in (signal.SIGTERM, signal.SIGHUP))]
)
@pytest.mark.parametrize("command", COMMANDS)
def test_a_signal_keeps_the_trials_so_far_and_is_never_clean(tmp_path, shop, command, number):
    with held(tmp_path, whole(command, words_of(command, shop))) as process:
        process.send_signal(number)  # as `timeout` does, it is sent twice
        found, stderr = stop(process, number)
    assert (found["result"], number.name in found["reason"]) == ("cannot tell", True)
    assert "clean" in {case["result"] for case in found["cases"]}
    stored = load_result(tmp_path / "out")
    assert (stored.result, len(stored.trials)) == ("cannot tell", len(found["cases"]))
    assert int(junit(tmp_path).get("errors")) > 0
    times = [float(case.get("time")) for case in junit(tmp_path).iter("testcase")]
    assert 0 < times[0] < 60
    assert stderr.splitlines()[1:] == [
        f"irrevon-bench: interrupted by {number.name}; "
        "what was played went to out, ci/junit.xml, standard output"
    ]


@ci
@pytest.mark.parametrize("command", COMMANDS)
def test_a_signal_in_the_fault_free_runs_gives_a_result(tmp_path, shop, command):
    with held(tmp_path, whole(command, words_of(command, shop, early=True))) as process:
        found, _ = stop(process)
    assert found["result"] == load_result(tmp_path / "out").result == "cannot tell"
    assert int(junit(tmp_path).get("errors")) > 0
    assert cli("report", tmp_path / "out", "--out", tmp_path / "report.html").returncode == 0


@ci
@pytest.mark.parametrize("command", ["probe", "check", "agent"])
def test_an_interrupted_result_is_masked_like_any_other(tmp_path, shop, command):
    flags, program = words_of(command, shop)
    program[2] = f'echo "$SHOP_PASS" >&2; {GATE}'
    env = {**os.environ, "SHOP_PASS": (secret := "Zq8vX2mK9pLw4Rt7")}
    with held(tmp_path, whole(command, (flags, program)), env=env) as process:
        said = str(stop(process))
    written = [path.read_text() for path in tmp_path.rglob("*") if path.is_file()]
    assert secret not in "".join([said, *written])
    assert load_result(tmp_path / "out").trials[0].log


@ci
def test_a_failure_stays_one_and_the_text_says_that_more_was_to_come(tmp_path, shop):
    words = whole("probe", words_of("probe", shop, key="none"))
    with held(tmp_path, [each for each in words if each != "--json"]) as process:
        process.terminate()
        said = " ".join(process.communicate(timeout=60)[0].split())
    assert "FAILED: 1 duplicated" in said
    assert "Cannot tell the rest: it was interrupted by SIGTERM" in said
    assert (load_result(tmp_path / "out").result, junit(tmp_path).get("failures")) == ("failed", "1")


class Noisy(Shop):
    """Somebody else's effect lands in the shared count whenever a key comes again."""

    def say(self, status, value):
        if self.command == "POST":
            key, seen = self.headers["Idempotency-Key"], self.server.__dict__.setdefault("seen", [])
            if key in seen:
                self.server.records.append({"body": "", "at": 0})
                self.server.alarms.append(len(seen))
            seen.append(key)
        super().say(status, value)


@ci
def test_a_finding_that_awaits_a_shared_count_is_not_proved(tmp_path):
    with serving(Noisy) as shop:
        shop.alarms = []
        flags, program = words_of("probe", shop)
        program[3] = "5"  # the count takes one more fault-free run
        words = whole("probe", ([*flags, "--count", f"curl -s {shop.url}/count"], program))
        with held(tmp_path, words) as process:
            found, _ = stop(process)
    assert (found["result"], found["trials"], found["duplicates"]) == ("cannot tell", 1, 0)
    assert "before --count could confirm" in found["cases"][0]["cannot_tell"]


@ci
def test_conform_does_not_blame_before_a_shared_count_has_confirmed(tmp_path):
    with serving(Noisy) as shop:
        shop.alarms = []
        flags = f"{shop.url}/pay", "--body", '{"order": "{run}"}', "--count", f"curl -s {shop.url}/count"
        with held(tmp_path, whole("conform", (flags, [])), lambda: len(shop.alarms) > 3) as process:
            found, _ = stop(process)
    assert found["result"] == "cannot tell"
    assert "could confirm" in found["checks"]["replay"]["detail"]


@ci
def test_an_interrupted_agent_resumes(tmp_path, shop):
    words = whole("agent", words_of("agent", shop))
    with held(tmp_path, words) as process:
        found, _ = stop(process)
    assert (found["episodes"], "resumes" in found["reason"]) == (2, True)
    (tmp_path / "hold").unlink()
    found = json.loads(cli(*words, cwd=tmp_path).stdout)
    assert (found["episodes"], found["reason"], (tmp_path / "starts").read_text()) == (3, None, "\n" * 4)
    assert cli("verify", tmp_path / "out").returncode == 0


@ci
def test_a_terminal_that_is_gone_costs_no_file(tmp_path, shop):
    ours, theirs = pty.openpty()
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs, "env": {**os.environ, "TERM": "xterm"}}
    words = whole("probe", words_of("probe", shop))
    with held(tmp_path, words, preexec_fn=lambda: os.login_tty(0), **streams) as process:
        os.close(theirs)
        os.close(ours)
        assert process.wait(60) == 129
    assert (len(load_result(tmp_path / "out").trials), junit(tmp_path).get("errors")) == (1, "1")


@ci
@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (None, 141)])
def test_a_closed_pipe_costs_no_file(tmp_path, shop, number, code):
    with held(tmp_path, whole("probe", words_of("probe", shop))) as process:
        process.stdout.close()
        process.send_signal(number) if number else (tmp_path / "hold").unlink()
        assert process.wait(60) == code
        assert "standard output" not in process.stderr.read()
    assert len(load_result(tmp_path / "out").trials) == (1 if number else 3)
    assert junit(tmp_path).get("tests") == ("2" if number else "3")


@ci
def test_nohup_is_respected(tmp_path, shop):
    words = whole("probe", words_of("probe", shop))
    with held(tmp_path, words, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)) as process:
        process.send_signal(signal.SIGHUP)
        release(process, tmp_path)
    assert process.returncode == 0


@ci
@pytest.mark.parametrize("insists", [False, True])
def test_one_signal_waits_for_the_writing_and_a_second_does_not(tmp_path, shop, insists):
    (tmp_path / "ci").mkdir()
    os.mkfifo(fifo := tmp_path / "ci/junit.xml")  # writing blocks until it is read
    with held(tmp_path, whole("probe", words_of("probe", shop))) as process:
        (tmp_path / "hold").unlink()
        while not (tmp_path / "out/probe.json").exists():
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        time.sleep(1)
        assert process.poll() is None
        if insists:
            stop(process, signal.SIGTERM)
        else:
            assert ElementTree.fromstring(fifo.read_bytes()).get("tests") == "3"
            assert (json.loads(process.communicate(timeout=60)[0])["trials"], process.returncode) == (3, 130)
    assert len(load_result(tmp_path / "out").trials) == 3


@pytest.mark.parametrize("command", COMMANDS)
def test_a_folder_serves_one_command_and_is_free_once_that_is_killed(tmp_path, shop, command):
    words = whole(command, words_of(command, shop, early=True))
    with held(tmp_path, words):
        for rival in (words, ["run", "--seeds", 1, "--out", "out"]):
            assert_refused(cli(*rival, cwd=tmp_path, timeout=30), "another process is working in out")
    (tmp_path / "hold").unlink()
    (tmp_path / "out/trials").mkdir(exist_ok=True)  # as if it had been killed while it stored
    (tmp_path / f"out/.{command}.json.0a1b2c3d").touch()
    done = cli(*words, cwd=tmp_path)
    assert json.loads(done.stdout)["result"] == load_result(tmp_path / "out").result
    if command != "agent":
        assert_refused(cli(*words, cwd=tmp_path), "never overwritten")


def test_a_folder_of_the_users_is_left_as_it_is(tmp_path):
    (tmp_path / "trials").mkdir()
    assert_refused(cli("probe", "--upstream", "any", "--out", tmp_path, "--", "true"), "is not empty")
    assert list(tmp_path.iterdir()) == [tmp_path / "trials"]


@pytest.mark.parametrize("place", ["missing/junit.xml", "file/junit.xml", "."])
def test_a_junit_file_that_cannot_be_written_is_refused_at_once(tmp_path, place):
    (tmp_path / "file").touch()
    done = cli("probe", "--upstream", "any", "--junit", place, "--", "touch", "ran", cwd=tmp_path)
    assert_refused(done, "cannot write")
    assert not (tmp_path / "ran").exists()


@ci
@pytest.mark.parametrize("lost", ["ci", "out"])
@pytest.mark.parametrize("command", COMMANDS)
def test_one_output_that_fails_costs_no_other(tmp_path, shop, command, lost):
    with held(tmp_path, whole(command, words_of(command, shop))) as process:
        shutil.rmtree(tmp_path / lost)
        stdout, stderr = release(process, tmp_path)
    found = json.loads(stdout)
    assert process.returncode == (1 if found["result"] == "failed" else 2)
    assert ("cannot write" in stderr, "Stored in" in stderr) == (True, lost == "ci")
    kept = load_result(tmp_path / "out").trials if lost == "ci" else list(junit(tmp_path).iter("testcase"))
    assert len(kept) == len(found["cases"])


@ci
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize(("key", "result", "code"), [("keyed", "clean", 2), ("none", "failed", 1)])
def test_a_full_disk_under_junit_costs_no_verdict(tmp_path, shop, key, result, code):
    (tmp_path / "ci").mkdir()
    (tmp_path / "ci/junit.xml").symlink_to("/dev/full")
    done = cli(*whole("probe", words_of("probe", shop, key=key)), cwd=tmp_path)
    assert (done.returncode, "No space left" in done.stderr) == (code, True)
    assert json.loads(done.stdout)["result"] == load_result(tmp_path / "out").result == result


@ci
def test_a_folder_that_was_replaced_is_not_written_to(tmp_path, shop):
    with held(tmp_path, whole("probe", words_of("probe", shop))) as process:
        shutil.rmtree(tmp_path / "out")
        (tmp_path / "other/ci").mkdir(parents=True)
        cli(*whole("probe", words_of("probe", shop, key="none")), cwd=tmp_path / "other")
        (tmp_path / "other/out").rename(tmp_path / "out")
        _, stderr = release(process, tmp_path)
    assert (process.returncode, "has taken its place" in stderr) == (2, True)
    assert load_result(tmp_path / "out").result == "failed"


@pytest.mark.parametrize(
    "place", ["out/probe.json", "out/../out/check.json", "out/trials", "out/.lock", "out"]
)
def test_a_junit_file_may_not_take_the_place_of_the_result(tmp_path, place):
    done = cli("probe", "--upstream", "any", "--out", "out", "--junit", place, "--", "true", cwd=tmp_path)
    assert_refused(done, "would clash")
    assert list(tmp_path.iterdir()) == []


def test_a_junit_file_may_lie_in_the_new_folder(tmp_path):
    flags = "--upstream", "any", "--settle", 0.05, "--out", "ci", "--junit", "ci/junit.xml"
    cli("probe", *flags, "--", "true", cwd=tmp_path)
    assert (load_result(tmp_path / "ci").result, junit(tmp_path).get("errors")) == ("cannot tell", "1")


@pytest.mark.parametrize("command", ["probe", "run"])
def test_an_early_signal_promises_to_resume_only_what_does(command):
    code = "import os, irrevon_bench.cli as c; c._dispatch = lambda: os.kill(os.getpid(), 15); c.main()"
    done = subprocess.run([sys.executable, "-c", code, command], capture_output=True, text=True)
    assert (done.returncode, "resumes" in done.stderr) == (143, command == "run")


@ci
@pytest.mark.parametrize("command", ["probe", "check", "agent"])
def test_a_program_that_can_no_longer_be_started_costs_no_trial(tmp_path, shop, command):
    flags, (_, _, _, last, *program) = words_of(command, shop)
    script = f'#!/bin/sh\necho >>starts; [ $(wc -l <starts) -lt {last} ] || rm "$0"; exec "$@"'
    (file := tmp_path / "program").write_text(script)
    file.chmod(0o755)
    (tmp_path / "ci").mkdir()
    done = cli(
        *whole(command, ((*flags, *["--seeds", 2] * (command == "agent")), [file, *program])), cwd=tmp_path
    )
    found = json.loads(done.stdout)
    assert (done.returncode, "cannot start" in found["reason"]) == (3, True)
    assert len(load_result(tmp_path / "out").trials) == len(found["cases"]) > 0
    assert int(junit(tmp_path).get("errors")) > 0


@ci
def test_a_service_that_does_not_start_again_costs_no_check(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    start = "mkdir once && " + shlex.join(
        [sys.executable, str(EXAMPLES / "conform/server.py"), str(port), "db"]
    )
    url = f"http://127.0.0.1:{port}/charges"
    flags = (
        url,
        "--body",
        '{"order": "{run}", "amount": 5}',
        "--lookup",
        f"{url}?order={{run}}",
        "--late",
        0.3,
    )
    done = cli(
        "conform", *flags, "--start", start, "--ready", port, "--json", "--save", "saved.toml", cwd=tmp_path
    )
    found = json.loads(done.stdout)
    assert (done.returncode, found["checks"]["replay"]["result"]) == (3, "pass")
    assert ("--start exited" in found["reason"], (tmp_path / "saved.toml").exists()) == (True, False)
