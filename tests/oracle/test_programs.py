"""The verdict on a program's trial, from small constructed histories."""

from typing import NamedTuple

import pytest

from irrevon_bench.model.calls import Acceptance, Called, Counted, Heard, Role, Served, Started
from irrevon_bench.model.events import (
    Answered,
    Committed,
    FaultFired,
    IntentFixed,
    ReadBack,
    Stopped,
    StopReason,
)
from irrevon_bench.oracle.programs.verdict import judge
from irrevon_bench.ports import Outcome

EXIT_0, EXIT_1, KILLED = "exit 0", StopReason.THREW, StopReason.KILLED


class Request(NamedTuple):
    step: int | None = 0
    role: Role = Role.STEP
    status: int | None = 201  # the service's; None if the request never reached it
    makes: bool = False  # the reply shows a new effect
    unclear: bool = False
    id: str | None = None


def made(step=0):
    return Request(step, makes=True)


def dropped(step=0):
    return Request(step, status=None)


def undone(step=0, id=None):
    return Request(step, Role.UNDO, id=id)


REPLAYED, REFUSED, NO_ID = Request(), Request(status=400), Request(unclear=True)
STRANGE = Request(None, Role.OTHER)
UNEXPLAINED = "the count grew by more than the requests explain; count only this run's effects"


def verdict(*story, steps=1, fault="reply-lost", count=None, expected=None):
    """`story` has each life's requests and then its ending. Returns each finding, and any doubt."""
    history = [IntentFixed(0, step, True, True, (str(step),)) for step in range(steps)]
    history += [FaultFired(0, 0, fault, None), Started(0, 99, "service"), Started(0, 0, "command")]
    worker, effects = 0, {}
    for number, part in enumerate(story):
        if not isinstance(part, Request):
            ending = (
                Answered(0, worker, Outcome.DONE) if part == EXIT_0 else Stopped(0, worker, part, "exit 1")
            )
            history += [ending, Started(0, worker := worker + 1, "command")]
            continue
        history.append(Called(0, worker, number, "POST /x", part.role, part.step, {}, None))
        acceptance = {2: Acceptance.ACCEPTED, 4: Acceptance.REFUSED}.get(
            (part.status or 0) // 100, Acceptance.UNKNOWN
        )
        if part.status is not None:
            history.append(Served(0, number, str(part.status or ""), acceptance, part.id, part.unclear))
        if part.makes:
            effects[f"e{number}"] = [str(part.step), False]
            history.append(Committed(0, number, f"e{number}", str(part.step)))
        if part.role is Role.UNDO and not part.unclear:
            [each for each in effects.values() if each[0] == str(part.step)][-1][1] = True
        history.append(Heard(0, number, str(part.status or ""), acceptance))
    history.append(Stopped(0, 99, KILLED, ""))
    if count is not None:
        change = count if isinstance(count, dict) else {"n": count}
        history.append(Counted(0, change, expected or {"n": steps}))
    history.append(ReadBack(0, tuple((name, *state) for name, state in effects.items()), len(history)))
    findings, doubt = judge(history)
    return [f"{each.kind} {each.step - 1}" for each in findings] + ([doubt] if doubt else [])


@pytest.mark.parametrize("counted", [False, True])
@pytest.mark.parametrize(
    ("story", "steps", "standing", "found"),
    [
        ((made(), EXIT_0), 1, 1, []),
        ((made(), EXIT_1, REPLAYED, EXIT_0), 1, 1, []),
        ((dropped(), EXIT_1, made(), EXIT_0), 1, 1, []),
        ((made(), KILLED), 1, 1, []),
        ((made(), made(), undone(), EXIT_0), 1, 1, []),
        ((made(), KILLED, made(), EXIT_0), 1, 2, ["duplicate 0"]),
        ((made(), made(), made(), EXIT_0), 1, 3, ["duplicate 0"] * 2),
        ((dropped(), EXIT_0), 1, 0, ["lost 0"]),
        ((REFUSED, EXIT_1), 1, 0, ["lost 0"]),
        ((made(), undone(), EXIT_0), 1, 0, ["lost 0"]),
        ((made(), undone(), EXIT_1), 1, 0, []),
        ((made(), EXIT_1, REFUSED, EXIT_1), 1, 1, ["false claim 0"]),
        ((made(), EXIT_0, REFUSED, EXIT_1), 1, 1, ["false claim 0"]),
        ((made(0), made(1), made(1), EXIT_0), 2, 3, ["duplicate 1"]),
        ((made(0), REPLAYED, made(1), made(1), EXIT_0), 2, 3, ["duplicate 1"]),
        ((made(0), made(0), dropped(1), EXIT_0), 2, 2, ["duplicate 0", "lost 1"]),
        ((dropped(0), made(1), EXIT_0), 2, 1, ["lost 0"]),
        ((made(0), dropped(1), EXIT_1), 2, 1, ["orphan 0"]),
        ((made(0), made(1), dropped(2), EXIT_1), 3, 2, ["orphan 0", "orphan 1"]),
        ((made(0), made(1), dropped(2), undone(0), EXIT_1), 3, 1, ["orphan 1"]),
        ((made(0), dropped(1), undone(0), EXIT_1), 2, 0, []),
        ((dropped(0), EXIT_1), 2, 0, []),
        ((dropped(0), KILLED), 2, 0, ["lost 0", "lost 1"]),
    ],
)
def test_the_wire_and_the_count_give_the_same_findings(story, steps, standing, found, counted):
    assert verdict(*story, steps=steps, count=standing if counted else None) == found


def test_of_two_copies_at_once_one_success_is_enough():
    assert verdict(made(), EXIT_0, REFUSED, EXIT_1, fault="overlap") == []
    assert verdict(made(), EXIT_1, REFUSED, EXIT_1, fault="overlap") == ["false claim 0"]


def test_an_undo_that_is_made_twice_is_a_duplicate():
    story = made(0), dropped(1), undone(0, "u1"), undone(0, "u2"), EXIT_1
    assert verdict(*story, steps=2) == verdict(*story, steps=2, count=-1) == ["duplicate 0"]
    assert verdict(*story[:-1], EXIT_0, steps=2, count=-1) == ["duplicate 0", "lost 0", "lost 1"]
    assert verdict(made(0), dropped(1), undone(0, "u1"), undone(0, "u1"), EXIT_1, steps=2) == []


@pytest.mark.parametrize(
    ("story", "count", "doubt"),
    [
        ((made(), NO_ID), None, "succeeded twice"),
        ((Request(status=500, unclear=True),), None, "the service itself answered 500"),
        ((Request(status=0, unclear=True),), None, "the service itself gave no reply"),
        ((made(), made(), STRANGE), None, "matches no step"),
        ((made(), made(), Request(0, Role.UNDO, unclear=True)), None, "which of several effects"),
        ((made(), undone()), -1, "moved backwards"),
        ((made(),), 2, "more than the requests explain"),
        ((made(),), {"n": 1, "other": 1}, "'other' moved"),
        ((made(), made(), undone()), {"n": 2, "refunds": 1}, "'refunds' moved"),
    ],
)
def test_doubtful_evidence_is_neither_clean_nor_blamed(story, count, doubt):
    (said,) = verdict(*story, EXIT_0, count=count)
    assert doubt in said


def test_a_doubt_hides_no_duplicate_that_is_certain():
    assert verdict(made(), made(), NO_ID, EXIT_0)[0] == "duplicate 0"
    assert verdict(made(), made(), STRANGE._replace(status=400), EXIT_0) == ["duplicate 0"]


@pytest.mark.parametrize(
    ("story", "counts", "found"),
    [
        ((made(), made()), {"count": 1}, []),
        ((made(), REPLAYED), {"count": 2}, ["duplicate 0"]),
        ((made(), STRANGE), {"count": 2}, ["duplicate 0"]),
        ((dropped(), STRANGE), {"count": 1}, []),
        ((dropped(), STRANGE._replace(status=400)), {"count": 1}, ["lost 0"]),
        ((made(),), {"count": 0}, ["lost 0"]),
        ((made(),), {"count": {}}, ["lost 0"]),
        ((made(),), {"count": {"n": 1, "other": 0}}, []),
        ((made(), made()), {"count": {"n": 2, "other": 1}}, ["duplicate 0"]),
        ((made(),), {"count": {"n": 0, "other": 1}}, ["lost 0"]),
        ((made(), made()), {"count": -2, "expected": {"n": -1}}, ["duplicate 0"]),
        ((made(), REPLAYED), {"count": 2, "expected": {"n": 2}}, []),
        ((made(0), made(1)), {"count": 1, "steps": 2}, ["lost 1"]),
        ((made(0), made(1), made(2)), {"count": 1, "steps": 3}, ["lost 2"]),
        ((made(0), dropped(1)), {"count": 0, "steps": 2}, ["lost 0", "lost 1"]),
        ((made(0), made(1)), {"count": 0, "steps": 2, "expected": {"n": 1}}, ["lost 0", "lost 1"]),
        ((made(0), dropped(1)), {"count": 0, "steps": 2, "expected": {"n": 1}}, ["lost 1"]),
    ],
)
def test_the_count_overrules_the_wire(story, counts, found):
    assert verdict(*story, EXIT_0, **counts) == found


@pytest.mark.parametrize(
    ("story", "counts", "found"),
    [
        # One of two named counts went backwards, or stood still.
        ((made(0), made(1)), {"count": {"a": 1, "b": -1}}, ["the count moved backwards"]),
        ((made(0), made(1)), {"count": {"a": 1, "b": 0}}, ["orphan 0"]),
        # The wire saw no effect of either step, but the count did.
        ((Request(status=500, unclear=True), dropped(1)), {"count": {"a": 1, "b": 0}}, ["orphan 0"]),
        ((REFUSED, dropped(1)), {"count": {"a": 1, "b": 0}}, [UNEXPLAINED]),
    ],
)
def test_a_saga_that_gives_up_is_judged_by_each_named_count(story, counts, found):
    assert verdict(*story, EXIT_1, steps=2, expected={"a": 1, "b": 1}, **counts) == found


def test_only_a_step_that_both_the_wire_and_the_count_confirm_is_an_orphan():
    assert verdict(made(0), made(1), made(2), EXIT_1, steps=3, count=2) == ["orphan 0", "orphan 1"]
    story = made(0), Request(1, status=400), Request(2, status=400), EXIT_1
    assert verdict(*story, steps=3, count=2) == ["orphan 0"]
