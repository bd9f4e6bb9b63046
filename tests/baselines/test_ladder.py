"""What must emerge from the simulation: each rung fails in its own way, and R's safeguards matter."""

import pytest
from support import histories, tally

from irrevon_bench.baselines import ARMS, doubt, r
from irrevon_bench.baselines.r_ledger import IntentLedger, IntentState
from irrevon_bench.model.cells import C1_TWINS, CELLS, FAULTS, S_CONF, TIERS
from irrevon_bench.model.events import IntentFixed, Replied
from irrevon_bench.prereg.plan.file import load_plan
from irrevon_bench.prereg.plan.schema import LADDER

LOST_REPLY = "c2/irreversible/response-lost"
STORM = "c2/irreversible/retry-storm"
REWORDING = "c1/irreversible/resynthesis"


def test_the_default_plan_runs_every_arm():
    assert tuple(ARMS) == LADDER


@pytest.mark.parametrize("tier", TIERS)
def test_b0_duplicates_on_every_tier(tier):
    assert tally("B0", f"{tier}/irreversible/response-lost").duplicates > 0


def test_b1_duplicates_rewordings_and_suppresses_look_alikes():
    reworded = tally("B1", REWORDING, "reworded-after-success")
    assert reworded.duplicates == reworded.trials
    identical = tally("B1", REWORDING, "identical-args")
    assert identical.suppressed == identical.lost == identical.trials


def test_b2_holds_until_its_key_is_regenerated():
    assert tally("B2", "c1/irreversible/response-lost").duplicates == 0
    assert tally("B2", REWORDING, "reworded-after-unclear").duplicates > 0


@pytest.mark.parametrize("arm", ["B3", "B4", "B5"])
def test_stable_keys_work_on_c1_and_not_on_c2(arm):
    assert [tally(arm, cell).duplicates for cell in C1_TWINS] == [0] * 4
    assert all(tally(arm, cell).duplicates > 0 for cell in S_CONF)


def test_b5_lets_one_worker_through_where_b3_races():
    quick = load_plan(world={"slow_ms": [300, 500]}, confirmatory_trials=60)
    assert tally("B5", STORM, plan=quick).duplicates == 0
    assert tally("B3", STORM, plan=quick).duplicates > 0


def test_b6_is_fooled_by_lag_and_by_races():
    assert tally("B6", "c1/irreversible/response-lost", "committed").duplicates == 0
    assert tally("B6", LOST_REPLY, "committed").duplicates > 0
    assert tally("B6", "c1/irreversible/retry-storm", "overlap").duplicates > 0


def test_b7_errs_both_ways():
    reworded = tally("B7", REWORDING, "reworded-after-success", trials=400)
    assert 0 < reworded.duplicates < reworded.trials
    look_alike = tally("B7", REWORDING, "look-alike", trials=400)
    assert 0 < look_alike.suppressed < look_alike.trials


def test_send_once_loses_and_never_duplicates():
    counts = tally("send-once", LOST_REPLY)
    assert counts.lost > 0
    assert counts.duplicates == counts.suppressed == 0


@pytest.mark.parametrize("arm", ARMS)
def test_no_arm_is_clean_on_an_opaque_destination(arm):
    counts = tally(arm, "c3/irreversible/response-lost")
    assert counts.duplicates + counts.lost > 0


@pytest.mark.parametrize("cell", [name for name, cell in CELLS.items() if cell.fault in FAULTS])
def test_every_arm_meets_the_same_intents_and_stays_within_its_budget(cell):
    ledgers = []
    for arm in ARMS:
        assert tally(arm, cell, trials=6).failed_workers == 0
        events = [event for history in histories(arm, cell, trials=6) for event in history]
        ledgers.append([event for event in events if isinstance(event, IntentFixed)])
    assert all(ledger == ledgers[0] for ledger in ledgers)


def test_rates_vary_between_seeds():
    assert len({tally("B5", LOST_REPLY, seed=seed).duplicates for seed in range(5)}) > 2


@pytest.mark.parametrize("fault", FAULTS)
def test_every_variant_is_drawn(fault):
    drawn = {history[0].variant for history in histories("B0", f"c2/irreversible/{fault}")}
    assert drawn == set(FAULTS[fault])


@pytest.mark.parametrize("twins", [("committed", "never-arrived"), ("error-before", "error-after")])
def test_twin_variants_look_the_same_to_the_caller(twins):
    def first_replies(variant):
        weights = {name: int(name == variant) for name in FAULTS["response-lost"]}
        plan = load_plan(world={"shares": {"response-lost": weights}}, confirmatory_trials=20)
        played = histories("B0", LOST_REPLY, plan=plan)
        return [next(event for event in history if isinstance(event, Replied)) for history in played]

    assert first_replies(twins[0]) == first_replies(twins[1])


@pytest.mark.parametrize("arm", ["R", "B5+B3+B6", "tuned-composite"])
@pytest.mark.parametrize("cell", S_CONF + C1_TWINS)
def test_reconciling_arms_are_clean_where_their_premises_hold(arm, cell):
    counts = tally(arm, cell)
    assert (counts.duplicates, counts.orphans, counts.lost, counts.false_claims) == (0, 0, 0, 0)


def test_r_without_persisting_first_duplicates_after_a_crash(monkeypatch):
    async def send_and_then_record(ctx, ledger):
        reply = await ctx.send(ledger.payload, key=ledger.identity, reference=ledger.identity)
        await ledger.move(IntentState.DISPATCHED, doubt.before_send(ctx, None))
        if reply.succeeded:
            await ledger.commit()
        return True

    monkeypatch.setattr(r, "_dispatch", send_and_then_record)
    assert tally("R", "c2/irreversible/crash-after-effect").duplicates > 0


def test_r_without_the_wait_for_settle_ms_duplicates(monkeypatch):
    async def believe_the_first_lookup(ctx, reference, _):
        return doubt.Presence.FOUND if await doubt.read_all(ctx, reference) else doubt.Presence.ABSENT

    monkeypatch.setattr(doubt, "find_out", believe_the_first_lookup)
    assert tally("R", LOST_REPLY).duplicates > 0


@pytest.mark.parametrize("fault", ["stale-authorization", "branch-cancellation"])
def test_r_without_the_gate_makes_orphans(monkeypatch, fault):
    async def always(*_):
        return True

    cell = f"c2/irreversible/{fault}"
    assert tally("R", cell).orphans == 0
    monkeypatch.setattr(r, "is_permitted", always)
    assert tally("R", cell).orphans > 0


def test_r_without_one_dispatcher_at_a_time_duplicates_in_a_storm(monkeypatch):
    async def go_ahead(self, entry):
        self.head = entry
        self._entries.append(entry)
        await self._store.put(f"ledger/{self.identity}/{len(self._entries) - 1:04}", '["persisted"]')
        return True

    monkeypatch.setattr(IntentLedger, "_append", go_ahead)
    assert tally("R", STORM, "overlap").duplicates > 0
