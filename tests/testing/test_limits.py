"""The limits on real writes and on a model's reply, and the pause that a service asks for."""

import json
import re
import resource
import time
import zlib
from email.utils import formatdate
from functools import partial
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import brotli
import pytest
import zstandard
from probing import probe, python, serving
from served import served
from support import cli

from irrevon_bench.drivers.real.link import retry_after_s

ci = pytest.mark.ci
SANDBOXES = Path(__file__).parents[2] / "examples/sandboxes"
CURL = "curl -fsS --retry 3 --retry-all-errors --retry-delay 0 --retry-max-time 9 -H Idempotency-Key:{run}"
PAY = [*CURL.split(), "--json", '{"order":"{run}"}', "{url}/charges"]
FAULTS = "--faults", "reply-lost,request-lost,killed-after,redelivered,overlap,other-order"


def hinted(text):
    return int(re.search(r"--max-writes to (\d+)", text)[1])


def test_a_simulated_service_has_no_limit_on_writes():
    assert probe("plain:keys", PAY, "--faults", "redelivered", "--max-writes", 1)["result"] == "clean"


@ci
@pytest.mark.parametrize("is_counted", [False, True])
def test_a_probe_that_cannot_fit_stops_after_the_fault_free_runs_with_a_value_that_does(is_counted):
    with serving() as shop:
        flags = [*FAULTS, *(["--count", f"curl -s {shop.url}/count"] if is_counted else [])]
        found = probe(shop.url, PAY, *flags, "--max-writes", 6)
        assert (found["result"], found["trials"], len(shop.records)) == ("cannot tell", 0, 2 + is_counted)
        assert probe(shop.url, PAY, *flags, "--max-writes", hinted(found["reason"]))["result"] == "clean"


@ci
def test_a_probe_that_may_not_fit_warns_first_and_keeps_its_trials():
    with serving() as shop:
        done = cli("probe", "--upstream", shop.url, *FAULTS, "--max-writes", 9, "--json", "--", *PAY)
    found = json.loads(done.stdout)
    assert (done.returncode, found["trials"] > 0) == (3, True)
    assert hinted(done.stderr) == hinted(found["reason"])


@ci
@pytest.mark.parametrize("name", ["stripe", "twilio"])
def test_a_sandbox_file_states_its_writes_and_conform_foresees_them(name, tmp_path):
    text = (SANDBOXES / f"{name}.toml").read_text()
    (file := tmp_path / "quick.toml").write_text(text.replace("requests_per_s", "# requests_per_s"))
    with served("--fault-rate", "0") as mock:
        env = {"STRIPE_URL": mock.url, "STRIPE_KEY": "sk_test_1", "STRIPE_CUSTOMER": "cus_1"}
        env |= {"TWILIO_URL": mock.url, "TWILIO_ACCOUNT": "AC1", "TWILIO_TOKEN": "t"}
        env |= {"TWILIO_FROM": "+15005550006", "TWILIO_TO": "+15550100"}
        conform = partial(cli, "conform", file, "--late", 0.3, "--json", "--max-writes", env=env)
        found = json.loads(conform(50).stdout)
        assert (found["result"], found["writes"]) == ("cannot tell", 4)
        found = json.loads(conform(hinted(found["reason"])).stdout)
    assert found["result"] == "clean"
    assert abs(int(re.search(r"`conform` \w+ about (\d+)", text)[1]) - found["writes"]) <= 5


@ci
def test_conform_foresees_the_checks_of_keys_once_it_knows_that_they_are_due():
    with serving() as shop:
        flags = "--body", '{"order": "{run}", "n": 1}', "--count", f"curl -s {shop.url}/count", "--late", 0.3
        conform = partial(cli, "conform", f"{shop.url}/pay", *flags, "--json", "--max-writes")
        found = json.loads((done := conform(30)).stdout)
        assert (found["writes"], hinted(found["reason"])) == (16, hinted(done.stderr))
        assert json.loads(conform(hinted(done.stderr)).stdout)["reason"] is None


class Endless(BaseHTTPRequestHandler):
    """The first part of the path says how the reply is sent."""

    def do_POST(self):
        kind, block = self.path.split("/")[1], b'data: {"choices": []}\n\n' * 50_000
        self.send_response(500 if kind == "error" else 200)
        self.send_header("Content-Type", "text/event-stream" if kind == "stream" else "application/json")
        gzip, br = zlib.compressobj(wbits=31), brotli.Compressor(quality=1)
        packers = {
            "gzip": lambda: gzip.compress(block) + gzip.flush(zlib.Z_SYNC_FLUSH),
            "br": lambda: br.process(block) + br.flush(),
            "zstd": lambda: zstandard.compress(block) * 4000,  # 4 GB in a few reads
        }
        if kind in packers:
            self.send_header("Content-Encoding", kind)
        self.end_headers()
        while True:
            self.wfile.write(packers.get(kind, lambda: block)())

    def log_message(self, *_):
        pass


ASKS_THE_GATEWAY = python(
    "import os, urllib.request as w; w.urlopen(os.environ['OPENAI_BASE_URL'] + '/chat/completions', b'{}')"
)


@ci
@pytest.mark.parametrize(
    ("kind", "flags", "words"),
    [
        *((kind, [], "over the limit of 16 MiB") for kind in ("plain", "gzip", "br", "zstd")),
        *((kind, ["--", *ASKS_THE_GATEWAY], "over the limit of 16 MiB") for kind in ("stream", "zstd")),
        ("plain", ["--jobs", 128, "--seeds", 64], "over the limit of"),
        ("error", [], "answered 500"),
    ],
)
def test_an_endless_reply_is_refused_within_2_gb(kind, flags, words):
    with serving(Endless) as model:
        done = cli(
            *("agent", "--model", "m", "--base-url", f"{model.url}/{kind}", "--json"),
            *("--tasks", "refund-one", "--faults", "reply-lost", *flags),
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2),
        )
    assert (done.returncode, done.stderr) == (3, "")
    assert words in json.loads(done.stdout)["cases"][0]["cannot_tell"]


@pytest.mark.parametrize("zone", ["UTC", "EST5", "JST-9"])
def test_retry_after_is_honoured_in_each_form_of_date(monkeypatch, zone):
    then = time.time() + 60
    rfc_850 = time.strftime("%A, %d-%b-%y %H:%M:%S GMT", time.gmtime(then))
    with monkeypatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        dates = formatdate(then, usegmt=True), rfc_850, time.asctime(time.gmtime(then))
        waits_s = [retry_after_s(each, 1) for each in dates]
    time.tzset()
    assert waits_s == pytest.approx([60] * 3, abs=5)


@pytest.mark.parametrize("header", ["", "soon", "-3", "Sun, 06 Nov 99999999999999999999 08:49:37 GMT"])
def test_a_retry_after_that_is_neither_a_number_nor_a_date_is_ignored(header):
    assert retry_after_s(header, 1) == 1
