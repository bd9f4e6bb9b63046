"""Each hypothesis can be supported, contradicted or left open. So can the verdict's robustness."""

from functools import cache

import pytest
from support import judged, play, tally

from irrevon_bench.model.cells import C1_TWINS, S_CONF
from irrevon_bench.model.events import Committed
from irrevon_bench.oracle.tally import Tally
from irrevon_bench.ports import Arm, Classification, Outcome
from irrevon_bench.prereg.analysis.counts import Row, Slot
from irrevon_bench.prereg.analysis.hypotheses import h0_c1, h4, h_c3, own_hypotheses
from irrevon_bench.prereg.analysis.power import undecidable
from irrevon_bench.prereg.analysis.sensitivity import sensitivity
from irrevon_bench.prereg.plan.rules import Rules
from irrevon_bench.prereg.plan.schema import Plan

RULES = Rules()
OPAQUE = "c3/irreversible/response-lost"


def grid(cells, size=500, seeds=6, **arms):
    sizes = dict.fromkeys(("eligible", "legitimate", "effects", "dispatched"), size)
    return {
        Slot(arm.replace("composite", "B5+B3+B6"), cell, seed): Tally(**sizes, **counts)
        for arm, counts in arms.items()
        for cell in cells
        for seed in range(seeds)
    }


def test_the_other_defaults():
    assert (RULES.c1_margin, RULES.c1_comparators, RULES.suppression_comparator) == (
        0.005,
        ("B4", "B5"),
        "B1",
    )
    assert (RULES.false_discovery_rate, RULES.sensitivity_margins) == (0.05, (0.002, 0.005, 0.01, 0.02))


@pytest.mark.parametrize(
    ("changes", "standing"),
    [
        ({}, "supported"),
        ({"B5": {"duplicates": 20}}, "contradicted"),
        ({"R": {"duplicates": 20}}, "contradicted"),
        ({"B4": {"duplicates": 3}}, "inconclusive"),
        ({"size": 10}, "inconclusive"),
        ({"seeds": 4}, "inconclusive"),
    ],
)
def test_h0_c1(changes, standing):
    assert h0_c1(grid(C1_TWINS, **{"R": {}, "B4": {}, "B5": {}, **changes}), RULES).standing == standing


def test_h0_c1_takes_its_margin_from_the_plan():
    slots = grid(C1_TWINS, R={}, B4={}, B5={"duplicates": 20})
    assert h0_c1(slots, Rules(c1_margin=0.1)).standing == "supported"


@pytest.mark.parametrize(
    ("r", "composite", "standing"),
    [
        ({}, {"unresolved": 20, "escalations": 20}, "supported"),
        ({}, {"unresolved": 20}, "inconclusive"),
        ({}, {}, "inconclusive"),
        ({"suppressed": 40}, {"unresolved": 20, "escalations": 20}, "contradicted"),
        ({"escalations": 20}, {"unresolved": 20}, "contradicted"),
    ],
)
def test_h4(r, composite, standing):
    assert (
        h4(grid(RULES.h4_cells, R=r, composite=composite, B1={"suppressed": 5}), RULES).standing == standing
    )


@cache
def real(tier):
    cell = f"{tier}/irreversible/response-lost"
    return {Slot(arm, cell, 0): tally(arm, cell, trials=600) for arm in ("R", "B5")}


def test_h_c3_holds_for_real_arms_on_c3_and_fails_where_they_can_look():
    assert h_c3(real("c3"), RULES).standing == "supported"
    assert h_c3(real("c2"), RULES, "c2").standing == "contradicted"


def test_h_c3_is_open_without_enough_to_detect():
    assert h_c3({}, RULES).standing == "inconclusive"
    assert h_c3({Slot("R", OPAQUE, 0): tally("R", OPAQUE, trials=20)}, RULES).standing == "inconclusive"


def standing_with(knows, acts, seed=0):
    """H-C3 with one more arm, which `knows` something of each trial, and `acts` on that after its send."""

    def played(trial):
        committed = any(isinstance(event, Committed) for event in play("send-once", trial, OPAQUE))

        async def deliver(ctx, delivery):
            await ctx.send(delivery.payload)
            return await acts(ctx, delivery, knows(ctx, committed))

        return play(Arm(name="guest", summary="", deliver=deliver), trial, OPAQUE)

    counts = judged(*map(played, Plan(trials=200).build_trials(OPAQUE, seed)))
    return h_c3({**real("c3"), Slot("guest", OPAQUE, 0): counts}, RULES).standing


async def reports(ctx, delivery, exists):
    await ctx.report(Classification.UNIQUE if exists else Classification.LOST, delivery.payload)
    return Outcome.UNKNOWN


async def quietly_resends(ctx, delivery, exists):
    if not exists:
        await ctx.send(delivery.payload)
    return Outcome.DONE


@pytest.mark.parametrize("acts", [reports, quietly_resends])
def test_h_c3_is_contradicted_by_an_arm_that_sees_the_truth_and_not_by_one_that_flips_a_coin(acts):
    assert standing_with(lambda ctx, committed: committed, acts) == "contradicted"
    for seed in range(3):
        assert standing_with(lambda ctx, committed: ctx.random() < 0.5, acts, seed) != "contradicted"


@pytest.mark.parametrize(
    ("claim", "ours", "theirs", "standing"),
    [
        ("better", 0, 50, "supported"),
        ("better", 0, 0, "contradicted"),
        ("better", 0, 10, "inconclusive"),
        ("no-worse", 0, 0, "supported"),
        ("no-worse", 50, 0, "contradicted"),
        ("equivalent", 0, 0, "supported"),
        ("equivalent", 0, 50, "contradicted"),
        ("equivalent", 50, 0, "contradicted"),
    ],
)
def test_a_plans_own_hypothesis(claim, ours, theirs, standing):
    mine = {"name": "H5", "claim": claim, "system": "R", "comparator": "B5", "metric": "lost"}
    rules = Rules(hypotheses=[mine | {"cells": [OPAQUE], "margin": 0.02}])
    slots = grid([OPAQUE], R={"lost": ours}, B5={"lost": theirs})
    assert own_hypotheses(slots, rules)["H5"].standing == standing


def test_a_hypothesis_that_a_plan_cannot_decide_is_named():
    assert undecidable(Plan()) == []
    (said,) = undecidable(Plan(analysis={"h4_cells": S_CONF}))
    assert said.startswith("this plan cannot decide H4: a careful arm resolves every doubt")
    assert [each.split()[4] for each in undecidable(Plan(cells=S_CONF))] == ["H0-C1:", "H-C3:", "H4:"]


def clean_rows(size):
    return [
        Row(arm, cell, seed, size, size, size, 0, 0, 0)
        for arm in RULES.arms
        for cell in S_CONF
        for seed in range(10)
    ]


def test_a_narrower_margin_needs_more_trials():
    found = sensitivity(clean_rows(16), RULES)
    assert found.margins == {0.002: "inconclusive", 0.005: "inconclusive", 0.01: "kill", 0.02: "kill"}
    assert (found.empty_slots, found.worst_for_system, found.worst_for_comparators) == (0, "kill", "kill")


def test_an_invalid_slot_at_its_worst_can_undo_a_kill_but_a_rerun_one_cannot():
    failed = Row("B5+B3+B6", S_CONF[0], 0, 0, 0, 0, 0, 0, 0, valid=False)
    rows = [*clean_rows(160), failed]
    assert sensitivity(rows, RULES).empty_slots == 0
    found = sensitivity([row for row in rows if row.slot != failed.slot or not row.valid], RULES)
    assert (found.empty_slots, found.worst_for_system, found.worst_for_comparators) == (
        1,
        "kill",
        "inconclusive",
    )
