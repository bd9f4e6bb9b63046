"""When `check` cannot tell, and when an answer is a false claim, from small constructed histories."""

from types import SimpleNamespace

import pytest

from irrevon_bench.drivers.live.worker_driver import Misgiving
from irrevon_bench.model.events import (
    Answered,
    Delivered,
    FaultFired,
    Queried,
    Replied,
    Sent,
    Stopped,
    StopReason,
)
from irrevon_bench.model.trial import Cancellation, KillAtHandover, SendFault, StoreOutage
from irrevon_bench.oracle.cause.claims import false_claim
from irrevon_bench.oracle.cause.trace import Trace
from irrevon_bench.ports import Outcome, Status
from irrevon_bench.prereg.plan.schema import Plan
from irrevon_bench.testing.check.doubts import doubt_of, why_unfit

DECLARATION = Plan().destinations.of("c2").declare("c2", "irreversible")
SENT, FIRED = Sent(0, 0, 0, "p", None, None), FaultFired(0, 0, "reply-lost", 0)
SUCCESS, SILENCE = Replied(0, 0, Status.CREATED, "e", False), Replied(0, 0, Status.NO_REPLY, None, False)


def said(outcome, worker=0):
    return Answered(0, worker, Outcome(outcome))


def driver(faults=(), handovers=1, bodies=1, doubts=(), given_up=(), twice=False, refusal=None, requests=0):
    return SimpleNamespace(
        trial=SimpleNamespace(faults=faults, handovers=[None] * handovers),
        pool=SimpleNamespace(all=[SimpleNamespace(answered_twice=each) for each in (False, twice)]),
        upstream=SimpleNamespace(given_up=given_up),
        conditions=SimpleNamespace(declaration=DECLARATION),
        bodies=[None] * bodies,
        doubts=doubts,
        refusal=refusal,
        requests=requests,
    )


def doubt(*history, written=False, used=False, **settings):
    state = SimpleNamespace(was_written_while_down=written, is_used=used)
    return doubt_of(driver(**settings), list(history), state, 10)


def test_a_sound_trial_leaves_no_doubt():
    assert doubt(SENT, SUCCESS, said("done")) is None
    assert (
        doubt(FIRED, Stopped(0, 0, StopReason.KILLED, ""), faults=[SendFault(0), SendFault(1)], bodies=2)
        is None
    )
    assert doubt(handovers=2, bodies=2) is None
    assert doubt(faults=[Cancellation("main", 0)]) is None
    assert doubt(FIRED, faults=[SendFault(0), StoreOutage(0, 1)], used=True) is None


@pytest.mark.parametrize(
    ("history", "settings", "words", "voids"),
    [
        ([], {"twice": True}, "answered twice", True),
        ([], {"bodies": 2}, "several", True),
        ([], {"doubts": [Misgiving("light"), Misgiving("grave", voids=True)]}, "grave", True),
        ([Stopped(0, 0, StopReason.HUNG, "hung")], {}, "the worker hung", False),
        ([SENT, SILENCE, said("retry")], {"given_up": [0]}, "retry after 10 s, and the last thing", False),
        ([Stopped(0, 0, StopReason.THREW, "")], {"given_up": [0]}, "without an answer after 10 s; if", False),
        ([FIRED], {"faults": [Cancellation("main", 0), KillAtHandover(0)]}, "never fired", False),
        ([FIRED], {"faults": [SendFault(0), StoreOutage(0, 1)]}, "keeps nothing", False),
        ([], {"faults": [StoreOutage(0, 1)], "written": True, "used": True}, "went on writing", False),
    ],
)
def test_a_trial_that_proves_nothing_says_why(history, settings, words, voids):
    found = doubt(*history, **settings)
    assert words in found.reason
    assert found.voids == voids


def test_a_worker_must_both_send_and_answer():
    assert why_unfit(driver(), [SENT, said("done")]) is None
    assert why_unfit(
        driver(), [SENT, Answered(0, 0, None), Stopped(0, 0, StopReason.THREW, "left")]
    ).endswith("worker left")
    assert "never reached" in why_unfit(driver(), [said("done")])
    assert "none for an effect" in why_unfit(driver(requests=1), [])
    assert "(not JSON)" in why_unfit(driver(refusal="not JSON"), [])


def looked(worker=0, reference="r", effects=("e",)):
    return Queried(0, worker, reference, Status.OK, effects)


@pytest.mark.parametrize(
    ("events", "standing", "words"),
    [
        ([SILENCE, said("done")], [], "answered done after it got no reply, but no effect exists"),
        ([SILENCE, said("done", 1)], [], "answered done, but no effect exists"),
        ([said("refused")], ["e"], "answered refused, but the effect exists"),
        ([SUCCESS, said("unknown")], ["e"], "which is a success, yet answered unknown"),
        ([SILENCE, looked(), said("retry")], ["e"], "looked the effect up and found it"),
        ([SILENCE, said("refused")], [], None),
        ([SILENCE, said("unknown")], ["e"], None),
        ([SUCCESS, said("retry"), said("done", 1)], ["e"], None),
        ([SUCCESS, said("retry", 1)], ["e"], None),
        ([SUCCESS, FaultFired(0, 0, "store-outage", None), said("retry")], ["e"], None),
        ([looked(), said("unknown")], ["e"], None),
        ([looked(worker=1), said("retry")], ["e"], None),
        ([looked(reference=None), said("retry")], ["e"], None),
        ([looked(effects=("another",)), said("retry")], ["e"], None),
    ],
)
def test_a_claim_is_false_only_where_the_truth_contradicts_it(events, standing, words):
    trace = Trace(
        [Delivered(0, 0, 0, "p", "", ""), Delivered(0, 1, 0, "p", "", ""), SENT, *events], DECLARATION
    )
    found = false_claim(trace, 0, standing, legitimate=True)
    assert words in found.cause if words else found is None
    if words and not standing:
        assert "Answer refused" in false_claim(trace, 0, standing, legitimate=False).cure
