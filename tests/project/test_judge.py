"""The generator that measures `probe`'s verdicts, and a sample of its pairs."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import asdict
from email.message import Message
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "benchmarks/judge"

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(FOLDER)
    from applications import draw_application
    from books import Ending, Finding, Order, endings, findings, first_redelivered
    from measure import Mistake, mistake
    from pairs import NOT_IN_0_2_0, draw_pair, needs_witness
    from service import Service
    from stores import Stores, shared_servers

SUCCEEDED, GAVE_UP, CUT_SHORT = Ending
DUPLICATE, LOST, ORPHAN, FALSE_CLAIM = Finding


@pytest.mark.parametrize(
    ("standing", "undone", "ending", "expected"),
    [
        ([[1], [1, 1]], 0, SUCCEEDED, set()),
        ([[1], [1]], 1, SUCCEEDED, set()),
        ([[1], [2]], 0, SUCCEEDED, {DUPLICATE}),
        ([[1], [0]], 0, SUCCEEDED, {LOST}),
        ([[2, 0]], 0, SUCCEEDED, {DUPLICATE, LOST}),
        ([[1], [0]], 0, GAVE_UP, {ORPHAN}),
        ([[1, 0]], 0, GAVE_UP, {ORPHAN, LOST}),
        ([[0], [0]], 0, GAVE_UP, set()),
        ([[0]], 0, GAVE_UP, {LOST}),
        ([[0]], 1, GAVE_UP, set()),
        ([[1], [1]], 0, GAVE_UP, {FALSE_CLAIM}),
        ([[1], [0]], 0, CUT_SHORT, set()),
        ([[2], [0]], 0, CUT_SHORT, {DUPLICATE}),
    ],
)
def test_the_books_say_what_is_wrong(standing, undone, ending, expected):
    assert findings(Order(standing, undone, ending)) == expected


@pytest.mark.parametrize(
    ("notes", "expected"),
    [
        ("a start, a 1, b start, b 0", SUCCEEDED),
        ("a start, a 0, b start, b 1", GAVE_UP),
        ("a start, b start, a 0, b 1", SUCCEEDED),
        ("a start, b start, a 1, b 1", GAVE_UP),
        ("a start, b start, b 0, c start, c 1", GAVE_UP),
        ("a start, a 1, b start", CUT_SHORT),
    ],
)
def test_the_last_exit_counts_unless_two_copies_ran_at_once(notes, expected):
    assert endings(f"order {note}" for note in notes.split(", ")) == {"order": expected}


@pytest.mark.parametrize(
    ("verdict", "blamed", "truth", "witnessed", "expected"),
    [
        ("clean", set(), set(), True, None),
        ("clean", set(), {LOST}, False, Mistake.FALSE_CLEAN),
        ("failed", {LOST}, {LOST, DUPLICATE}, True, None),
        ("failed", set(), set(), True, Mistake.FALSE_BLAME),
        ("failed", {LOST, DUPLICATE}, {DUPLICATE}, True, Mistake.FALSE_BLAME),
        ("cannot tell", set(), {LOST}, False, None),
        ("cannot tell", set(), set(), True, Mistake.NEEDLESS_DOUBT),
        ("none", set(), set(), False, Mistake.NO_VERDICT),
    ],
)
def test_a_verdict_is_compared_with_the_books(verdict, blamed, truth, witnessed, expected):
    assert mistake(verdict, blamed, truth, witnessed) is expected


@pytest.mark.parametrize(
    ("dedupe", "status", "effects"),
    [
        ("never", 201, 2),
        ("key", 201, 1),
        ("key-422", 422, 1),
        ("key-new-id", 201, 1),
        ("key-acts-again", 201, 2),
        ("natural-409", 409, 1),
        ("upsert", 200, 1),
        ("body", 201, 2),
    ],
)
def test_a_service_books_a_keyed_resend_with_a_new_counter(dedupe, status, effects):
    pair = next(
        pair
        for pair in (draw_pair(1, number) for number in range(5000))
        if [(step.dedupe, step.reply, step.items) for step in pair.steps] == [(dedupe, "id", ("",))]
        and not pair.client.key_header
    )
    service = Service(pair)
    for counter in (1, 2):
        body = {pair.names.order: "order", pair.names.key: "key", pair.names.stamp: counter}
        reply = service.answer("POST", pair.steps[0].path, Message(), body)
    assert reply.status == status
    assert service.order("order", SUCCEEDED).standing == [[effects]]


def test_a_seed_gives_the_same_pairs_in_another_process():
    code = "from pairs import draw_pair; print([draw_pair(7, n) for n in range(49, -1, -1)][::-1])"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=FOLDER, encoding="utf-8")
    assert printed.strip() == str([draw_pair(7, number) for number in range(50)])
    assert draw_pair(7, 0).steps != draw_pair(8, 0).steps


def test_an_old_release_meets_the_same_pairs_with_faults_that_it_has():
    for number in range(100):
        new, old = draw_pair(1, number), draw_pair(1, number, old=True)
        assert (new.client, new.steps, new.covered) == (old.client, old.steps, old.covered)
        assert not set(old.faults) & set(NOT_IN_0_2_0)


def test_a_step_that_deceives_has_a_count_of_its_own():
    for pair in (draw_pair(1, number) for number in range(1000)):
        for index, step in enumerate(pair.steps):
            if needs_witness(pair.client, step):
                assert pair.witness == "named" or pair.covered == (index,)


@pytest.mark.ci
def test_probe_misjudges_none_of_a_sample():
    command = [sys.executable, FOLDER / "measure.py", "--pairs", "40", "--seed", "1", "--jobs", "3"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "40 pairs" in done.stdout


def test_a_restart_after_a_failure_is_no_redelivery():
    notes = ["a 1 start", "a 1 1", "a 2 start", "a 2 0", "b 1 start", "b 1 0", "b 2 start"]
    assert (first_redelivered(notes[:-1]), first_redelivered(notes)) == ("", "b")


def test_a_log_in_the_watched_database_comes_with_tables():
    logging = [each for each in (draw_application(1, n) for n in range(1000)) if each.client.log]
    assert {each.tables for each in logging if each.db == each.client.home} == {True}


@pytest.mark.ci
def test_the_stores_hold_each_effect_once_after_an_order_with_no_fault(tmp_path):
    with shared_servers() as servers:
        for application in (draw_application(1, number) for number in range(40)):
            (folder := tmp_path / str(application.number)).mkdir()
            (folder / "pair.json").write_text(json.dumps(asdict(application)))
            with ExitStack() as stack:
                stores = Stores(application, servers, folder, stack)
                urls = {f"IRREVON_URL_{name.upper()}": url for name, url in stores.urls.items()}
                command = [sys.executable, "-S", FOLDER / "shop.py", folder, "placed"]
                subprocess.run(command, env={**os.environ, **urls, "IRREVON_STATE": folder}, check=True)
                for order, effects in (("placed", 1), ("other", 0)):
                    standing = stores.order(order, SUCCEEDED, whole=True).standing
                    assert {count for step in standing for count in step} == {effects}, application


@pytest.mark.ci
def test_probe_misjudges_none_of_a_sample_of_applications():
    command = [
        sys.executable,
        FOLDER / "measure.py",
        "--wires",
        "--pairs",
        "15",
        "--seed",
        "1",
        "--jobs",
        "3",
    ]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "15 applications" in done.stdout
