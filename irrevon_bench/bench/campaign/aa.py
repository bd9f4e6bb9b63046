"""An A/A campaign: one noisy arm plays the system and both comparators, so every true difference is zero.

Arms are deterministic, and one arm on one seed would tie with itself whatever the analyzer did. Each role
therefore meets trials from a master seed of its own. The counts are the simulator's, and only their labels
are changed. Roles are exchangeable: nothing in the choice of seeds favours one.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count

from irrevon_bench.bench.campaign.batch import execute
from irrevon_bench.model.cells import S_CONF
from irrevon_bench.prereg.analysis.calibration import RULES, StudyVerdict, outcome
from irrevon_bench.prereg.analysis.counts import COUNTS, Row
from irrevon_bench.prereg.analysis.verdict import decide
from irrevon_bench.prereg.plan.schema import Plan, Run
from irrevon_bench.support.errors import CheckFailed

ARM = "B5"
PLAN = Plan(seeds=RULES.minimum_seeds, confirmatory_trials=8, arms=(ARM,), cells=S_CONF)
"""Small, because many small campaigns say more about an error rate than one large one."""


def campaign(seed: int, number: int) -> StudyVerdict:
    return outcome(decide(counts(seed, number), RULES), difference=0)


def counts(seed: int, number: int, players: Sequence[str] = (ARM,) * 3) -> list[Row]:
    """One campaign's rows. `players` are the arms behind the system and the two comparators."""
    rows = []
    for run in PLAN.runs():
        plans = _equal_workloads(f"aa/{seed}/{number}", run)
        for role, player, plan in zip(RULES.arms, players, plans, strict=True):
            (result,) = execute(plan.canonical(), [run._replace(arm=player)])
            if result.invalid is not None:
                raise CheckFailed(f"{result.run} is INVALID under master seed {plan.master_seed}")
            rows.append(Row(role, run.cell, run.replicate, *(getattr(result.tally, name) for name in COUNTS)))
    return rows


def _equal_workloads(prefix: str, run: Run) -> list[Plan]:
    """The first master seeds, one a role, that give this run equally many intents.

    The number varies where a trial may hold a second intent, and the analyzer refuses arms that differ in it.
    There are only so many sizes, so the search ends.
    """
    by_size: dict[int, list[Plan]] = defaultdict(list)
    draws = count()
    while True:
        plan = PLAN.model_copy(update={"master_seed": f"{prefix}/{next(draws)}"})
        trials = plan.build_trials(run.cell, run.replicate)
        alike = by_size[sum(len(trial.intents) for trial in trials)]
        alike.append(plan)
        if len(alike) == len(RULES.arms):
            return alike
