"""The Redis wire between redis-py and a real server."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from servers_redis import redis_server
from wired import eventually, wired

from irrevon_bench.drivers.wires.redis import RedisWire
from irrevon_bench.support.errors import InputError

pytestmark = pytest.mark.ci
redis = pytest.importorskip("redis")


def client_of(url, **options):
    return redis.Redis.from_url(url, retry=redis.retry.Retry(redis.backoff.NoBackoff(), 0), **options)


@pytest.fixture(scope="module")
def url():
    with redis_server() as url:
        yield url


@pytest.fixture
def truth(url):
    with client_of(url) as truth:
        truth.flushall()
        truth.script_flush()
        yield truth


@pytest.fixture
def bench(url, truth):
    with wired(RedisWire, url) as bench:
        yield bench
    assert not bench.errors


@pytest.fixture(params=[2, 3])
def client(request, bench):
    with client_of(bench.url, protocol=request.param, socket_timeout=10) as client:
        yield client


def test_only_writes_are_steps(bench, client):
    assert client.set("order:17", "paid", nx=True)
    assert not client.set("order:17", "paid", nx=True)
    assert client.get("order:17") == b"paid"
    client.xgroup_create("log", "readers", mkstream=True)
    client.lmpop(1, "jobs", direction="LEFT")
    lines = ["SET /order/{id}", "SET /order/{id}", "XGROUP CREATE /log", "LMPOP /jobs"]
    assert [each.line for each in bench.asked] == lines
    assert [each.made for each in bench.answers] == [True, False, True, False]
    assert (bench.asked[0].fields, bench.asked[0].is_bookkeeping) == ({"arg2": "paid", "arg3": "NX"}, True)


@pytest.mark.parametrize("is_multi", [False, True])
@pytest.mark.parametrize(
    ("fault", "error", "effects"),
    [
        ("request-lost", "ConnectionError", 0),
        ("reply-lost", "ConnectionError", 1),
        ("error-before", "ResponseError", 0),
        ("error-after", "ResponseError", 1),
        ("unavailable", "BusyLoadingError", 0),
    ],
)
def test_a_struck_write_lands_as_the_fault_says(bench, client, truth, is_multi, fault, error, effects):
    bench.faults = [fault]
    with pytest.raises(getattr(redis, error)):
        client.pipeline(is_multi).incr("n").execute()
    assert int(truth.get("n") or 0) == effects
    assert client.incr("n") == effects + 1  # and so it is out of MULTI


@pytest.mark.parametrize("is_multi", [False, True])
def test_a_copy_lands_twice_and_is_answered_once(bench, client, is_multi):
    bench.faults = ["copied"]
    assert client.pipeline(is_multi).incr("n").execute() == [1]
    assert client.get("n") == b"2"


@pytest.mark.parametrize("fault", ["commits-late", "killed-in-flight", "hang"])
def test_a_write_lands_though_its_caller_is_gone(bench, truth, fault):
    bench.faults = [fault]
    with bench.connect() as link:
        link.sendall(b"MULTI\r\nINCR n\r\nEXEC\r\nINCR behind\r\n")
        eventually(lambda: bench.asked)
        assert bench.ports == [link.getsockname()[1]]
        while fault == "commits-late" and link.recv(99):
            assert not truth.get("n")
    bench.lateness.set()
    eventually(lambda: bench.handled)
    assert truth.mget("n", "behind") == [b"1", None]


def test_a_pipeline_keeps_its_order_and_ends_at_a_drop(bench, client, truth):
    pipeline = client.pipeline(False)
    assert pipeline.incr("n").get("n").incr("n").get("n").execute() == [1, b"1", 2, b"2"]
    bench.faults = [None, "request-lost"]
    with pytest.raises(redis.ConnectionError):
        pipeline.incr("a").incr("b").incr("c").execute()
    assert truth.mget("a", "b", "c") == [b"1", None, None]


def test_a_long_pipeline_of_large_values_does_not_jam(client):
    pipeline, value = client.pipeline(False), b"v" * 2**20
    for _ in range(15):
        pipeline.set("k", value).get("k")
    assert pipeline.execute() == [True, value] * 15


def test_a_transaction_is_one_step(bench, client, truth):
    client.pipeline().get("a").execute()
    client.pipeline().hset("job:1", "a", "b").get("a").lpush("q", "1").hset("job:1", "c", "d").execute()
    assert [each.line for each in bench.asked] == ["MULTI HSET LPUSH /job/{id}"]
    with client.pipeline() as watching:
        watching.watch("a")
        truth.set("a", "text")
        watching.multi()
        with pytest.raises(redis.WatchError):
            watching.set("a", 1).execute()
    client.pipeline().incr("n").incr("a").execute(raise_on_error=False)
    found = [(each.acceptance, each.made) for each in bench.answers]
    assert found == [("accepted", True), ("refused", False), ("unknown", None)]


def test_a_script_is_the_same_step_by_its_hash_and_by_its_text(bench, client):
    text = "return redis.call('INCRBY', KEYS[1], ARGV[1])"
    with pytest.raises(redis.exceptions.NoScriptError):
        client.evalsha(client.register_script(text).sha, 1, "n", 2)
    assert client.eval(text, 1, "n", 2) == 2
    assert client.eval_ro("return 1", 0) == 1
    assert bench.asked == [bench.asked[0]] * 2
    assert [(each.said, each.made) for each in bench.answers] == [("NOSCRIPT", False), ("OK", None)]


def test_a_blocked_pop_is_a_step_only_once_it_has_taken_something(bench, client, truth):
    with ThreadPoolExecutor() as pool:
        popped = pool.submit(client.pipeline(False).brpop("q", 9).incr("n").execute)
        eventually(lambda: truth.info()["blocked_clients"])
        assert not bench.asked
        truth.lpush("q", "job")
        assert [list(popped.result()[0]), popped.result()[1]] == [[b"q", b"job"], 1]
    found = [(each.line, each.fields, each.has_landed) for each in bench.asked]
    assert found == [("BRPOP /q", {"arg2": "job"}, True), ("INCRBY /n", {"arg2": "1"}, False)]


def test_a_pop_is_described_by_what_it_took(bench, client, truth):
    truth.xgroup_create("log", "readers", mkstream=True)
    assert not client.blpop("empty", 0.01)
    client.xreadgroup("readers", "me", {"log": "0"})
    assert not bench.asked
    truth.xadd("log", {"order": "a"})
    truth.zadd("due", {"b": 1})
    truth.rpush("jobs", "c")
    client.xreadgroup("readers", "me", {"log": ">"}, block=1)
    client.bzpopmin(["empty", "due"])
    client.blmove("jobs", "taken", 0)
    assert [each.line for each in bench.asked] == ["XREADGROUP /log", "BZPOPMIN /due", "BLMOVE /jobs"]
    assert all(job in each.fields.values() for job, each in zip("abc", bench.asked, strict=True))


@pytest.mark.parametrize("behind", [b"", b"INCR n\r\n"])
def test_a_dead_worker_takes_no_job(bench, truth, behind):
    with bench.connect() as link:
        link.sendall(b"BRPOP q 0\r\n" + behind)
        eventually(lambda: truth.info()["blocked_clients"])
    eventually(lambda: not truth.info()["blocked_clients"])
    assert not bench.asked


def test_messages_reach_a_subscriber(bench, client):
    with client.pubsub() as listener:
        listener.subscribe("a", "b")
        assert [listener.get_message(timeout=9)["type"] for _ in "ab"] == ["subscribe"] * 2
        client.publish("b", "hello")
        assert listener.get_message(timeout=9)["data"] == b"hello"
    assert [each.line for each in bench.asked] == ["PUBLISH /b"]


@pytest.mark.parametrize("hello", [b"HELLO 2", b"HELLO 3"])
def test_a_write_gets_its_own_reply_after_subscriptions(bench, hello):
    with bench.connect() as link, link.makefile("rb") as replies:
        link.sendall(hello + b"\r\nSUBSCRIBE a b\r\nUNSUBSCRIBE\r\nDEL n\r\nMULTI\r\nINCR n\r\nEXEC\r\n")
        link.shutdown(socket.SHUT_WR)
        assert replies.read().endswith(b":0\r\n:0\r\n+OK\r\n+QUEUED\r\n*1\r\n:1\r\n")
    assert [each.made for each in bench.answers] == [False, True]


def test_it_learns_the_commands_after_the_login():
    with redis_server("--requirepass", "sesame") as url, wired(RedisWire, url) as bench:
        with bench.connect() as link:
            link.sendall(b"INCR n\r\n")
            assert link.recv(99).startswith(b"-NOAUTH")
        with client_of(bench.url, password="sesame") as client:
            assert client.incr("n") == 1
        assert (len(bench.asked), bench.errors) == (1, [])


def test_a_server_that_hides_its_commands_is_named():
    with redis_server("--rename-command", "COMMAND", "") as url, wired(RedisWire, url) as bench:
        with bench.connect() as link:
            link.sendall(b"INCR n\r\n")
            eventually(lambda: bench.errors)
        assert "refuses COMMAND" in str(bench.errors[0])


def test_a_server_that_goes_away_is_trouble(bench, truth):
    bench.faults = ["commits-late"]
    with bench.connect() as link:
        link.sendall(b"INCR n\r\n")
        assert not link.recv(9)
    truth.client_kill_filter(_type="normal", skipme=True)
    bench.lateness.set()
    eventually(lambda: bench.answers)
    assert bench.answers[0].trouble


def test_an_absent_server_and_tls_are_named_but_a_knock_is_not():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(InputError, match="TLS"), wired(RedisWire, f"rediss://{address}"):
            pass
        with wired(RedisWire, f"redis://:sesame@{address}") as bench:
            bench.connect().close()
            time.sleep(0.05)
            with bench.connect() as link:
                link.sendall(b"PING\r\n")
                eventually(lambda: bench.errors)
    assert list(map(str, bench.errors)) == [f"cannot connect to redis://{address}; is the server running?"]
