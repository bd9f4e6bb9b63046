"""`serve` as a process, and the plain API on its wire."""

import gzip
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import httpx
import pytest
from served import served
from support import assert_refused, cli

from irrevon_bench.destinations.http.base import HttpRequest
from irrevon_bench.destinations.http.twilio import Twilio
from irrevon_bench.drivers.live.destination import LiveDestination
from irrevon_bench.ports import EffectClass, Payload
from irrevon_bench.testing.check import trials


@contextmanager
def talking(*flags):
    with served(*flags) as server, httpx.Client(base_url=server.url, trust_env=False, timeout=30) as http:
        yield server, http


@pytest.fixture(scope="module")
def http():
    """A fault-free C1 destination whose effects can be deleted."""
    with talking("--tier", "c1", "--class", "reversible") as (_, http):
        yield http


def look_up(http, reference):
    return http.get("/effects", params={"reference": reference}).json()["data"]


def test_a_key_replays_its_reply_and_refuses_another_body(http):
    key = {"Idempotency-Key": "replayed"}
    first, again, other = (
        http.post("/effects", json={"n": n, "reference": "keyed"}, headers=key) for n in (1, 1, 2)
    )
    assert [each.status_code for each in (first, again, other)] == [201, 201, 400]
    assert [each.headers.get("Idempotent-Replayed") for each in (first, again)] == [None, "true"]
    assert [each["id"] for each in look_up(http, "keyed")] == [first.json()["id"]] == [again.json()["id"]]


def test_a_lookup_is_paged_and_keeps_its_filter(http):
    made = [http.post("/effects", json={"reference": "a&b c"}).json()["id"] for _ in range(101)]
    other = http.post("/effects", json={"reference": "other"}).json()["id"]
    first = http.get("/effects", params={"reference": "a&b c"}).json()
    last = http.get(first["next"]).json()
    assert [each["id"] for each in first["data"] + last["data"]] == made
    assert (len(first["data"]), last["next"]) == (100, None)
    assert http.get(http.get("/effects").json()["next"]).json()["data"][-1]["id"] == other
    assert http.get("/effects", params={"cursor": "none"}).status_code == 404


def test_a_deleted_effect_leaves_the_listing(http):
    made = http.post("/effects", json={"reference": "deleted"}).json()["id"]
    assert len(look_up(http, "deleted")) == 1
    assert [http.delete(f"/effects/{each}").status_code for each in (made, made, "none")] == [200, 200, 404]
    assert look_up(http, "deleted") == []


def test_an_offset_effect_stays_in_the_listing():
    with talking("--tier", "c1", "--class", "compensable") as (_, http):
        made = http.post("/effects", json={"reference": "r"}).json()["id"]
        assert [each["offset"] for each in look_up(http, "r")] == [False]
        assert http.post(f"/effects/{made}/offset").status_code == 200
        assert [each["offset"] for each in look_up(http, "r")] == [True]


def test_only_equal_bodies_are_one_idempotent_effect():
    with talking("--class", "idempotent") as (_, http):
        one, again, other = (http.post("/effects", json={"n": n}).json()["id"] for n in (1, 1, 2))
    assert one == again != other


def test_c3_gives_no_id_no_lookup_and_no_undoing():
    with talking("--tier", "c3") as (_, http):
        taken = http.post("/effects", json={})
        assert (taken.status_code, taken.content) == (202, b"")
        assert [http.get("/effects").status_code, http.delete("/effects/e1").status_code] == [405, 405]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        pytest.param(b"", 422, id="empty"),
        pytest.param(b"[1]", 422, id="array"),
        pytest.param(b'{"a": "\xff"}', 422, id="not-utf-8"),
        pytest.param(b'{"a": "\\ud800"}', 422, id="surrogate"),
        pytest.param(b'{"a": 1e999}', 422, id="infinite"),
        pytest.param(b'{"reference": []}', 422, id="reference"),
        pytest.param(b'{"a":' * 5000 + b"1" + b"}" * 5000, 422, id="deep"),
        pytest.param(b" " * 1_000_001, 413, id="long"),
    ],
)
def test_a_bad_body_is_refused_and_does_not_use_up_its_key(http, request, body, status):
    key = {"Idempotency-Key": request.node.name}
    assert http.post("/effects", content=body, headers=key).status_code == status
    assert http.post("/effects", json={}, headers=key).status_code == 201


def test_other_paths_are_not_found_and_the_shaped_apis_want_credentials(http):
    assert "/effects" in http.get("/").json()["error"]
    paths = ("/", "/v1/refunds", "/2010-04-01/Accounts/AC1/Messages.json")
    assert [http.get(path).status_code for path in paths] == [404, 401, 401]


def test_a_message_is_queued_and_unlisted_until_its_lag_is_over():
    """The clock is moved by hand, so that a slow machine cannot hide the lag."""
    service = LiveDestination(trials.warm_up("c2", 0), trials.profile_for("c2"), EffectClass.IRREVERSIBLE, 30)
    api = Twilio(service, "")
    reply, _ = service.destination.execute(Payload("message", {"To": "1"}, {"account": "AC1"}), None, 250)
    sid = api.answer(reply).json["sid"]

    def get(path):
        path = f"/2010-04-01/Accounts/AC1/{path}.json"
        return api.route(HttpRequest("GET", path, {}, {"Authorization": "any"}, b""), 0).json

    service.clock.skip_to(249)
    early = get(f"Messages/{sid}")
    assert (early["status"], early["date_sent"], get("Messages")["messages"]) == ("queued", None, [])
    service.clock.skip_to(250)
    assert [(each["sid"], each["status"]) for each in get("Messages")["messages"]] == [(sid, "sent")]


def test_sends_meet_the_faults_in_turn_and_the_log_names_each_commit():
    faults = ["reply-lost", "request-lost", "error-before", "error-after", "throttled", "unavailable", "none"]
    heard = []
    with talking("--tier", "c1", "--faults", ",".join(faults[:-1])) as (server, http):
        for fault in faults:
            try:
                heard.append(http.post("/effects", json={"fault": fault}).status_code)
            except httpx.RemoteProtocolError:
                heard.append("closed")
        made = http.get("/effects").json()["data"]
        log = server.stop()
    assert heard == ["closed", "closed", 500, 500, 429, 503, 201]
    assert [each["fault"] for each in made] == ["reply-lost", "error-after", "none"]
    assert [line.split()[-1] for line in log if line.startswith("POST")] == faults
    assert [line for line in log if line.startswith("committed")] == [
        f"committed: effect {n} under /effects" for n in (1, 2, 3)
    ]


def test_a_late_commit_happens_with_no_further_request():
    with talking("--faults", "commits-late") as (server, http):
        with pytest.raises(httpx.RemoteProtocolError):
            http.post("/effects", json={})
        assert server.line().endswith("commits-late")
        assert server.line().startswith("committed")


def test_ctrl_c_ends_it_quietly_with_a_key_in_flight():
    key = {"Idempotency-Key": "k"}
    with ThreadPoolExecutor() as pool, talking("--tier", "c1", "--faults", "slow") as (server, http):
        pool.submit(http.post, "/effects", json={}, headers=key)
        assert server.line().endswith("slow")
        assert http.post("/effects", json={}, headers=key).status_code == 409
        server.process.send_signal(signal.SIGINT)
        assert (server.process.wait(30), server.process.stderr.read()) == (0, "")


def test_it_goes_on_serving_when_nobody_reads_its_log():
    with talking() as (server, http):
        server.process.stdout.close()
        assert [http.post("/effects", json={}).status_code for _ in range(2)] == [201, 201]
        server.process.terminate()
        assert (server.process.wait(30), server.process.stderr.read()) == (0, "")


@pytest.mark.ci
def test_large_bodies_are_refused_before_they_fill_the_memory():
    with talking() as (server, http):
        statuses = [http.post("/effects", json={"text": "x" * 990_000}).status_code for _ in range(35)]
        assert statuses == [201] * 33 + [507] * 2
        assert "32 MiB" in server.stop()[-1]


@pytest.mark.ci
def test_a_port_in_use_is_refused(http):
    assert_refused(cli("serve", "--port", http.base_url.port), str(http.base_url.port), "in use")


def test_an_unknown_fault_is_refused():
    assert_refused(cli("serve", "--port", 0, "--faults", "reply-lots"), "did you mean 'reply-lost'")


def test_a_compressed_body_is_read_and_its_limit_counts_what_it_holds(http):
    headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
    bodies = b'{"reference": "packed"}', b" " * 1_000_001
    sent = [http.post("/effects", content=gzip.compress(body), headers=headers) for body in bodies]
    assert [each.status_code for each in sent] == [201, 413]
    assert len(look_up(http, "packed")) == 1


@pytest.mark.parametrize("body", [b" " * 8_000_000, [b" " * 1_000_000] * 8], ids=["whole", "chunked"])
def test_a_client_that_sends_all_of_a_long_body_before_it_reads_gets_its_413(http, body):
    with closing(HTTPConnection(http.base_url.host, http.base_url.port, timeout=30)) as connection:
        connection.request("POST", "/effects", body)
        assert connection.getresponse().status == 413
