"""The PostgreSQL wire between a real client and a real server, with the real injector."""

import asyncio
import socket
import threading
import time
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import pytest
from servers_postgres import postgres

from irrevon_bench.drivers.processes.supervisor import Supervisor
from irrevon_bench.drivers.trial.injector import NO_FAULT, Injector
from irrevon_bench.drivers.wires.postgres import PostgresWire
from irrevon_bench.drivers.wires.postgres.framing import Problem
from irrevon_bench.model.calls import Acceptance
from irrevon_bench.model.faults.blows import BLOWS, Lands
from irrevon_bench.support.errors import InputError

psycopg = pytest.importorskip("psycopg")
pytestmark = pytest.mark.ci
INSERT = "INSERT INTO orders (name) VALUES (%s)"


class Noting(Injector):
    longest_hang_s = 0.05

    async def kill(self):
        self.exchange.drop()

    async def await_lateness(self):
        await asyncio.sleep(0.05)

    def served(self, answer):
        self.answers.append(answer)


class Proxy:
    def __init__(self):
        self.faults, self.asked, self.answers, self.failures = [], [], [], []

    async def handle(self, exchange):
        self.asked.append(exchange.asked)
        injector = Noting(exchange)
        injector.answers = self.answers
        await injector.impose(BLOWS[self.faults.pop()] if self.faults else NO_FAULT)

    def connect(self, **options):
        return psycopg.connect(self.url, autocommit=True, **options)

    @property
    def verbs(self):
        return [each.verb for each in self.asked]


@contextmanager
def proxied(url):
    proxy, loop = Proxy(), asyncio.new_event_loop()
    wire = PostgresWire(proxy.handle, proxy.failures.append, Supervisor({}))
    (thread := threading.Thread(target=loop.run_forever)).start()
    try:
        proxy.url = asyncio.run_coroutine_threadsafe(wire.open("db", url, 0), loop).result().url
        yield proxy
    finally:
        asyncio.run_coroutine_threadsafe(wire.close(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.run_until_complete(asyncio.sleep(0))
        loop.close()


def soon(condition):
    deadline_s = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.005)


@pytest.fixture(scope="module")
def server():
    with postgres("secret") as url:
        yield url


@pytest.fixture
def names(server):
    """Gives the orders that stand, once no transaction holds a lock on them."""
    with psycopg.connect(server, autocommit=True) as db:
        db.execute("SET lock_timeout = '10s'; DROP TABLE IF EXISTS orders")
        db.execute("CREATE TABLE orders (id serial, name text UNIQUE DEFERRABLE INITIALLY DEFERRED)")

        def read():
            with db.transaction():
                db.execute("LOCK orders")
                return [name for (name,) in db.execute("SELECT name FROM orders ORDER BY id")]

        yield read


@pytest.fixture
def proxy(server, names):
    with proxied(server) as proxy:
        yield proxy
    assert not proxy.failures


@pytest.mark.parametrize("is_simple", [True, False])
def test_a_client_cannot_tell_that_its_statement_ran_ahead(proxy, names, is_simple, tmp_path):
    """The second insert fails at its commit, and the third as it runs."""

    def heard(fault):
        with proxy.connect() as db, (tmp_path / "trace").open("w+") as trace:
            db.execute("TRUNCATE orders")
            db.pgconn.trace(trace.fileno())
            db.pgconn.set_trace_flags(psycopg.pq.Trace.SUPPRESS_TIMESTAMPS)
            for value in ("'a'", "'a'", "1 / (random() * 0)", "'b'"):
                proxy.faults[:] = fault
                sql = f"INSERT INTO orders (name) VALUES ({value}) RETURNING name".encode()
                db.pgconn.exec_(sql) if is_simple else db.pgconn.exec_params(sql, [])
            db.pgconn.untrace()
            trace.seek(0)
            return trace.read(), [(each.said, each.made) for each in proxy.answers[-4:]], names()

    plain = heard([])
    assert "23505" in plain[0]
    assert heard(["overlap"]) == plain


def simple(db, name):
    db.execute(f"INSERT INTO orders (name) VALUES ('{name}')")


def in_one_query(db, name):
    db.execute(f"BEGIN; INSERT INTO orders (name) VALUES ('{name}'); COMMIT")


def extended(db, name):
    db.execute(INSERT.replace("%s", "%b"), [name])


def explicit(db, name):
    with db.transaction():
        db.execute(INSERT, [name], prepare=True)


def pipelined(db, name):
    with db.pipeline():
        db.execute("BEGIN")
        db.execute(INSERT, [name])
        db.execute("COMMIT")
        db.execute("SELECT 1")


def flushed(db, name):
    with db.pipeline():
        db.execute(f"{INSERT} RETURNING id", [name]).fetchall()


def many(db, name):
    db.cursor().executemany(INSERT, [[name]])


def copy(db, name):
    with db.cursor().copy("COPY orders (name) FROM STDIN") as rows:
        rows.write_row([name])


def extended_copy(db, name):
    link = db.pgconn
    link.send_query_params(b"COPY orders (name) FROM STDIN", [])
    db.wait(psycopg.generators.execute(link))
    link.put_copy_data(name.encode())
    link.put_copy_end()
    for result in db.wait(psycopg.generators.execute(link)):  # get_result would keep the GIL from the wire
        if result.error_message:
            raise psycopg.errors.error_from_result(result)


WAYS = [simple, in_one_query, extended, explicit, pipelined, copy, extended_copy]


# These two are apart, since psycopg cannot leave a pipeline whose Sync fails, even with no proxy.
@pytest.mark.parametrize("write", [flushed, many])
def test_a_pipeline_outside_a_transaction_is_held_at_its_sync(proxy, names, write):
    proxy.faults.append("request-lost")
    with proxy.connect() as db, pytest.raises(psycopg.OperationalError):
        write(db, "a")
    with proxy.connect() as db:
        write(db, "b")
    assert (proxy.verbs, names()) == (["INSERT orders"] * 2, ["b"])


@pytest.mark.parametrize("write", WAYS)
def test_each_way_to_write_is_one_step(proxy, names, write):
    with proxy.connect() as db:
        write(db, "first")
        with pytest.raises(psycopg.errors.UniqueViolation):
            write(db, "first")
        write(db, "second")
    assert names() == ["first", "second"]
    assert proxy.verbs == ["COPY orders" if "copy" in write.__name__ else "INSERT orders"] * 3
    assert [*proxy.asked[2].fields.values()] == ["second"]
    good, bad = ("COMMIT", Acceptance.ACCEPTED, True), ("ERROR 23505", Acceptance.REFUSED, False)
    assert [(each.said, each.acceptance, each.made) for each in proxy.answers] == [good, bad, good]


@pytest.mark.parametrize("write", [simple, extended, explicit, pipelined, copy])
@pytest.mark.parametrize(
    "fault",
    [
        "request-lost",
        "reply-lost",
        "commits-late",
        "error-before",
        "error-after",
        "hang",
        "hang-before",
        "killed-in-flight",
    ],
)
def test_the_connection_dies_and_the_write_lands_as_the_fault_says(proxy, names, write, fault):
    proxy.faults.append(fault)
    with proxy.connect() as db, pytest.raises(psycopg.OperationalError):
        write(db, "a")
    lands = BLOWS[fault].lands is not Lands.NEVER
    soon(lambda: len(proxy.answers) == lands)
    assert names() == ["a"] * lands


@pytest.mark.parametrize("write", [*WAYS, many])
@pytest.mark.parametrize(("fault", "code"), [("serialization-failure", "40001"), ("unavailable", "53100")])
def test_a_refusal_leaves_the_connection_usable(proxy, names, write, fault, code):
    proxy.faults.append(fault)
    with proxy.connect() as db:
        with pytest.raises(psycopg.Error) as caught:
            write(db, "a")
        assert (caught.value.sqlstate, names()) == (code, [])
        write(db, "b")
    assert names() == ["b"]


@pytest.mark.parametrize("write", [simple, extended, explicit, copy])
def test_a_connection_stays_read_only_until_the_client_reconnects(proxy, names, write):
    proxy.faults.append("read-only")
    with proxy.connect() as db:
        for between in ("SELECT 1", "SELECT 1", "RESET ALL"):
            db.execute(between)
            with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
                write(db, "a")
    with proxy.connect() as db:
        write(db, "b")
    assert names() == ["b"]


@pytest.mark.parametrize("fault", ["copied", "slow"])
def test_a_reply_that_comes_is_for_one_write(proxy, names, fault):
    proxy.faults.append(fault)
    with proxy.connect() as db:
        pipelined(db, "a")
    assert names() == ["a"]


def test_what_commits_no_write_is_no_step(proxy):
    with proxy.connect() as db:
        db.execute("LISTEN news; NOTIFY news, 'x'")
        assert [each.payload for each in db.notifies(stop_after=1, timeout=5)] == ["x"]
        with db.transaction():
            db.execute("SELECT * FROM orders FOR UPDATE")
            with db.transaction(force_rollback=True):
                simple(db, "a")
        for sql in ("BEGIN", "DELETE FROM orders", "SELECT 1/0", "COMMIT"):
            with suppress(psycopg.errors.DivisionByZero):
                db.execute(sql)
        with suppress(KeyError), db.cursor().copy("COPY orders FROM STDIN"):
            raise KeyError
        assert len(db.execute("SELECT repeat('x', 999) FROM generate_series(1, 9999)").fetchall()) == 9999
        (timer := threading.Timer(0.5, db.cancel_safe)).start()
        with pytest.raises(psycopg.errors.QueryCanceled):
            db.execute("SELECT pg_sleep(20)")
        timer.join()
    assert not proxy.asked


def test_a_step_has_the_values_of_its_reads_and_not_of_what_was_undone(proxy):
    with proxy.connect() as db, db.transaction():
        db.execute("SELECT %s::text", ["token"])
        with suppress(psycopg.errors.DivisionByZero), db.transaction():
            db.execute("DELETE FROM orders WHERE name = 'undone'; SELECT 1/0")
        db.execute(f"{INSERT} RETURNING id", ["a"], binary=True)
    assert (proxy.verbs, proxy.asked[0].fields) == (["INSERT orders"], {"s1p1": "token", "s2p1": "a"})
    assert proxy.answers[0].fields == {"r1": "1"}


def test_an_answer_says_only_what_the_server_showed(proxy):
    with proxy.connect() as db:
        db.execute("CREATE FUNCTION pg_temp.pay() RETURNS int AS 'SELECT 1' LANGUAGE sql")
        db.execute("SELECT pg_temp.pay()")
        db.execute("PREPARE gone AS DELETE FROM orders")
        db.execute("EXECUTE gone")
        for sql in (
            "INSERT INTO orders DEFAULT VALUES; COMMIT; SELECT 1/0",
            "DO $$ BEGIN COMMIT; PERFORM 1/0; END $$",
            "DELETE FROM orders; SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(9)",
        ):
            with pytest.raises(psycopg.Error):
                db.execute(sql)
    found = [(a.verb, a.is_read, b.said, b.made) for a, b in zip(proxy.asked, proxy.answers, strict=True)]
    assert found[1:] == [
        ("SELECT pay", True, "COMMIT", None),
        ("DELETE orders", False, "COMMIT", False),
        ("INSERT orders", False, "COMMIT", True),
        ("DO", False, "ERROR 22012", None),
        ("DELETE orders", False, "FATAL 57P01", None),
    ]


def test_a_long_batch_and_a_long_reply_are_one_step_each(proxy, names):
    with proxy.connect() as db:
        db.cursor().executemany(INSERT, [[f"{n:0500}"] for n in range(2000)])
        assert len(db.execute("DELETE FROM orders RETURNING name").fetchall()) == 2000
    assert proxy.verbs == ["INSERT orders", "DELETE orders"]
    assert len(proxy.asked[0].fields) == 300


@pytest.mark.parametrize(
    ("sent", "words"),
    [(b"\0\0\0\x08\x04\xd2\x16\x2f", "TLS"), (b"\x16\3\1\2\0", "TLS"), (b"GET / HTTP/1.1\r\n", "not speak")],
)
def test_a_client_that_cannot_be_served_is_named_and_a_health_check_is_not(server, sent, words):
    with proxied(server) as proxy:
        for each in (b"", sent):
            with socket.create_connection(("127.0.0.1", urlsplit(proxy.url).port)) as link:
                link.sendall(each)
                link.shutdown(socket.SHUT_WR)
                while link.recv(9):
                    pass
    (failure,) = proxy.failures
    assert isinstance(failure, InputError)
    assert words in str(failure)


def test_a_url_that_insists_on_tls_is_refused(server):
    with pytest.raises(InputError, match="sslmode"), proxied(f"{server}?sslmode=require"):
        pass


def test_a_server_that_insists_on_tls_or_is_down_says_so():
    def refuse():
        with listener.accept()[0] as link:
            link.recv(999)
            link.sendall(Problem("FATAL", "28000", "no pg_hba.conf entry, no encryption").message.raw)

    listener = socket.create_server(("127.0.0.1", 0))
    with proxied(f"postgresql://app@127.0.0.1:{listener.getsockname()[1]}/shop") as proxy:
        (thread := threading.Thread(target=refuse)).start()
        with listener, pytest.raises(psycopg.OperationalError):
            proxy.connect()
        thread.join()
        with pytest.raises(psycopg.OperationalError):
            proxy.connect()
    assert "without TLS" in str(proxy.failures[0])
    assert "cannot be reached" in proxy.answers[0].trouble
