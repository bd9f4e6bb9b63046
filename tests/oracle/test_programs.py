"""The verdict on a program's trial, from small constructed histories."""

from itertools import product
from typing import NamedTuple

import pytest

from irrevon_bench.model.calls import (
    Acceptance,
    Basis,
    Called,
    Counted,
    Doubted,
    Ended,
    Ending,
    Heard,
    Role,
    Served,
    Started,
    StepFixed,
)
from irrevon_bench.model.events import Answered, FaultFired, Stopped, StopReason
from irrevon_bench.oracle.programs.verdict import judge
from irrevon_bench.ports import Outcome

EXIT_0, EXIT_1, KILLED = "exit 0", StopReason.THREW, StopReason.KILLED
ACCEPTANCE = {2: Acceptance.ACCEPTED, 4: Acceptance.REFUSED, 5: Acceptance.UNKNOWN}


class Request(NamedTuple):
    step: int | None = 0
    status: int | None = 200  # the service's; None if the request never reached it
    id: str | None = None  # in its reply; "new" for one that no other reply has
    key: str | None = None
    role: Role = Role.STEP
    removes: bool = False


def made(step=0):
    return Request(step, id="new")


def dropped(step=0):
    return Request(step, None)


def undone(step=0):
    """It removes the latest effect of the step."""
    return Request(step, role=Role.UNDO, removes=True)


KEYED, REFUSED, MUTE = Request(id="one", key="k"), Request(status=400), Request()
STRANGE = Request(None, role=Role.OTHER)


def history(story, steps, fault="reply-lost", units=None, **traits):
    """`story` has each life's requests and then its ending. `units` say how each step moves a count."""
    events = [FaultFired(0, 0, fault, None), Started(0, 0, "command")]
    for step, unit in enumerate(units or [{}] * steps):
        source = Basis.COUNT if unit else Basis.REPLIES
        events.append(StepFixed(0, step, f"POST /{step}", source=source, unit=unit, **traits))
    worker, standing = 0, {}
    for number, part in enumerate(story):
        if not isinstance(part, Request):
            ending = (
                Answered(0, worker, Outcome.DONE) if part == EXIT_0 else Stopped(0, worker, part, "exit 1")
            )
            events += [ending, Started(0, worker := worker + 1, "command")]
            continue
        names = (standing[part.step].pop(),) if part.role is Role.UNDO else ()
        standing.setdefault(part.step, []).extend([number] if part.id else [])
        parts, key = ({"Key": part.key}, "Key") if part.key else ({}, None)
        events.append(Called(0, worker, number, "POST /x", part.role, part.step, parts, key, names=names))
        acceptance = ACCEPTANCE[(part.status or 500) // 100]
        if part.status:
            marks = (f"id{number}" if part.id == "new" else part.id,) if part.id else ()
            traits_of_reply = {"is_pending": part.status == 202, "removes": part.removes}
            events.append(
                Served(0, number, str(part.status), acceptance, None, marks, str(marks), **traits_of_reply)
            )
        events.append(Heard(0, number, str(part.status or ""), acceptance))
    return [*events, Ended(0, Ending.EXITED)]


def told(events):
    findings, doubt = judge(events)
    return [f"{each.kind} {each.step - 1}" for each in findings] + ([doubt] if doubt else [])


def verdict(*story, steps=1, count=None, units=None, **traits):
    """Each finding, and any doubt. A `count` is one sum over all steps, unless `units` say otherwise."""
    units = units or (None if count is None else [{"n": 1}] * steps)
    events = history(story, steps, units=units, **{"shows_replays": True} | traits)
    change = count if isinstance(count, dict) else {"n": count}
    return told(events + ([] if count is None else [Counted(0, change, {})]))


@pytest.mark.parametrize("counted", [False, True])
@pytest.mark.parametrize(
    ("story", "steps", "standing", "found"),
    [
        ((made(), EXIT_0), 1, 1, []),
        ((KEYED, EXIT_1, KEYED, EXIT_0), 1, 1, []),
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
        ((KEYED, KEYED, made(1), made(1), EXIT_0), 2, 3, ["duplicate 1"]),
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
def test_the_replies_and_a_count_give_the_same_findings(story, steps, standing, found, counted):
    assert verdict(*story, steps=steps, count=standing if counted else None) == found


def test_of_two_copies_at_once_one_success_is_enough():
    assert verdict(made(), EXIT_0, REFUSED, EXIT_1, fault="overlap") == []
    assert verdict(made(), EXIT_1, REFUSED, EXIT_1, fault="overlap") == ["false claim 0"]


@pytest.mark.parametrize(
    ("story", "traits", "doubt"),
    [
        ((MUTE, MUTE), {}, "was accepted twice"),
        ((KEYED, KEYED), {"shows_replays": False}, "was accepted twice"),
        ((KEYED._replace(key=None),) * 2, {}, "was accepted twice"),
        ((KEYED._replace(status=202),) * 2, {}, "was accepted twice"),
        ((made()._replace(status=202),) * 2, {}, "was accepted twice"),
        ((KEYED, KEYED._replace(id="new")), {"keeps_keys": True}, "was accepted twice"),
        ((Request(status=500),), {}, "the service itself answered 500"),
        ((made(), made(), STRANGE), {}, "may have undone"),
        ((made(), made()), {"has_order": False}, "name it in --reads if it may repeat, or in --writes"),
        ((made(),), {"count": 2}, "the requests do not explain"),
        ((dropped(), STRANGE, made()), {"count": 2}, "may have moved the count"),
        ((dropped(), STRANGE), {}, "in place of a step that had failed; name it in --instead"),
        ((KEYED, KEYED._replace(step=1)), {"steps": 2}, "carried the Key of another write"),
    ],
)
def test_what_is_not_proved_is_neither_clean_nor_blamed(story, traits, doubt):
    (said,) = verdict(*story, EXIT_0, **traits)
    assert doubt in said


@pytest.mark.parametrize(("keeps_keys", "found"), [(True, ["lost 1"]), (False, [])])
def test_a_write_that_gets_the_stored_answer_of_another_made_nothing(keeps_keys, found):
    assert verdict(KEYED, KEYED._replace(step=1), EXIT_0, steps=2, keeps_keys=keeps_keys) == found


def test_a_doubt_hides_no_duplicate_that_is_certain():
    assert verdict(made(), made(), MUTE, EXIT_0)[0] == "duplicate 0"
    assert verdict(made(), made(), STRANGE._replace(status=400), EXIT_0) == ["duplicate 0"]


def test_a_trial_that_went_wrong_owes_nothing():
    events = history([made(0), made(0), dropped(1), EXIT_0], 2)
    assert told([*events, Doubted(0, "it hung")]) == ["duplicate 0", "it hung"]
    assert told([*events, Doubted(0, "another order", voids=True)]) == ["another order"]
    assert told(events[:-1]) == ["duplicate 0", "the trial did not end"]


@pytest.mark.parametrize(
    ("story", "counts", "found"),
    [
        ((made(), made()), {"count": 1}, []),
        ((MUTE, MUTE), {"count": 1}, []),
        ((MUTE, MUTE), {"count": 2}, ["duplicate 0"]),
        ((KEYED, KEYED), {"count": 2}, ["duplicate 0"]),
        ((made(),), {"count": 0}, ["lost 0"]),
        ((Request(status=500),), {"count": 1}, []),
        ((REFUSED,), {"count": 1}, []),
        ((made(),), {"count": {"n": 1, "unrelated": 5}}, []),
        ((MUTE, MUTE), {"count": -2, "units": [{"n": -1}]}, ["duplicate 0"]),
        ((MUTE, MUTE), {"count": 2, "units": [{"n": 2}]}, []),
    ],
)
def test_a_count_outranks_the_replies_of_the_step_that_it_covers(story, counts, found):
    assert verdict(*story, EXIT_0, **counts) == found


def test_a_count_says_nothing_of_a_step_that_it_does_not_cover():
    mails_only = {"steps": 2, "count": 1, "units": [{}, {"n": 1}]}
    assert verdict(made(0), made(0), made(1), EXIT_0, **mails_only) == ["duplicate 0"]
    assert verdict(dropped(0), made(1), EXIT_0, **mails_only) == ["lost 0"]
    assert "was accepted twice" in verdict(MUTE, MUTE, made(1), EXIT_0, **mails_only)[0]


@pytest.mark.parametrize("standing", list(product(range(4), repeat=2)))
def test_named_counts_decide_each_step_whatever_the_replies_say(standing):
    story = [MUTE._replace(step=step) for step in (0, 1) for _ in range(3)]
    count = dict(zip("ab", standing, strict=True))
    duplicates = [f"duplicate {step}" for step, n in enumerate(standing) for _ in range(n - 1)]
    losses = [f"lost {step}" for step, n in enumerate(standing) if not n]
    assert verdict(*story, EXIT_0, steps=2, count=count, units=[{"a": 1}, {"b": 1}]) == duplicates + losses
