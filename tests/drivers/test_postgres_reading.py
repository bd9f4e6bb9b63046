"""What the PostgreSQL wire reads from bytes and from SQL, with no socket."""

import pytest

from irrevon_bench.drivers.trial.values import lists_in
from irrevon_bench.drivers.wires.postgres.framing import SYNC, Frame, Framer, Problem, parameters
from irrevon_bench.drivers.wires.postgres.session import PostgresSession
from irrevon_bench.drivers.wires.postgres.sql import statements
from irrevon_bench.drivers.wires.postgres.transaction import Execution, Transaction
from irrevon_bench.support.errors import InputError


def committed(sql):
    return Transaction().would_commit(map(Execution, statements(sql)), then_ends=True)


@pytest.mark.parametrize("size", [1, 2, 7, 99])
def test_messages_are_whole_however_the_bytes_arrive(size):
    messages, framer = [Frame.of("Q", b"SELECT 1\0"), SYNC, Frame.of("d", bytes(20))], Framer("it")
    raw = b"".join(each.raw for each in messages)
    assert [m for n in range(0, len(raw), size) for m in framer.feed(raw[n : n + size])] == messages


@pytest.mark.parametrize(("raw", "words"), [(b"Q\x10\0\0\0", "64 MiB"), (b"Q\0\0\0\1", "does not speak")])
def test_a_length_that_cannot_be_is_an_input_error(raw, words):
    with pytest.raises(InputError, match=words):
        Framer("it").feed(raw)


def test_binary_parameters_count_only_if_they_are_text():
    values = b"".join(len(each).to_bytes(4) + each for each in (b"abc", b"\0\0\0\7", b"\1{}"))
    bind = Frame.of("B", b"\0\0" + b"\0\1\0\1" + b"\0\4" + values + b"\xff" * 4 + b"\0\0")
    assert parameters(bind) == ["abc", "", "{}", ""]
    with pytest.raises(InputError, match="malformed"):
        parameters(Frame.of("B", b"\0\0\0"))


def test_after_an_error_nothing_is_awaited_until_a_sync():
    session = PostgresSession()
    session.heard(Frame.of("Z", b"I"))
    session.sent(session.read(Frame.of("E", bytes(5))))
    session.heard(Problem("ERROR", "23505", "").message)
    session.sent(session.read(Frame.of("E", bytes(5))))
    assert not session.pending
    session.sent(session.read(SYNC))
    assert len(session.pending) == 1


@pytest.mark.parametrize(
    ("sql", "verb"),
    [
        ('insert into "shop"."Orders" values ($1) on conflict (a) do update set a = 1', "INSERT Orders"),
        ("UPDATE ONLY a x SET n = 1; DELETE FROM b; UPDATE a SET n = 2", "UPDATE a, DELETE b"),
        ("UPDATE temp SET n = 1", "UPDATE temp"),
        ("WITH x AS (DELETE FROM a RETURNING *) INSERT INTO b SELECT * FROM x", "DELETE a, INSERT b"),
        ("MERGE INTO a USING b ON true WHEN MATCHED THEN UPDATE SET n = 1", "MERGE a"),
        ("TRUNCATE TABLE a, s.b; CALL pay(1); DO $$ BEGIN; END $$", "TRUNCATE a, TRUNCATE b, CALL pay, DO"),
        ("SELECT * INTO TEMP b FROM a", "SELECT INTO b"),
        ("EXPLAIN (ANALYZE) DELETE FROM a", "DELETE a"),
        ("CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; END; ROLLBACK", ""),
        ("SELECT shop.pay(1), refund(2)", "SELECT pay, SELECT refund"),
        ("BEGIN; DELETE FROM a; SAVEPOINT s; DELETE FROM b; ROLLBACK TO s; END", "DELETE a"),
        ("BEGIN; SAVEPOINT s; DELETE FROM b; RELEASE s; COMMIT AND CHAIN; DELETE FROM c", "DELETE b"),
        ("INSERT INTO a VALUES ('unended", "SQL"),
        ("BEGIN; DELETE FROM a", ""),
        ("DELETE FROM a; ROLLBACK", ""),
        ("SELECT count(*), now(), 'x; DELETE FROM a' FROM a WHERE n IN (1) FOR UPDATE -- ; COMMIT", ""),
        ("SELECT 1 AS n WHERE EXISTS (SELECT 1) AND NOT (a = ANY(b)) ORDER BY (1)", ""),
        ("EXPLAIN DELETE FROM a; COPY a TO STDOUT; NOTIFY c, 'x'; SET a = 1; SELECT pg_notify('a', 'b')", ""),
    ],
)
def test_a_step_is_named_by_what_it_commits(sql, verb):
    assert ", ".join(committed(sql).verbs) == verb


def test_fields_are_capped_and_reads_leave_room_for_the_write():
    fields = committed("SELECT 1, 2;" * 500 + r"INSERT INTO a VALUES ($1, E'to\'ken', $$x$$)").fields
    assert list(fields.values())[100:] == ["to'ken", "x"]
    assert not lists_in(fields)
