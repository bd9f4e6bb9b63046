"""Whether a campaign's attempts kept the rules: every planned slot, no other, and INVALID only for cause."""

from collections import Counter

from irrevon_bench.bench.campaign.by_run import ByRun
from irrevon_bench.bench.campaign.records import MAX_FAULTY_ATTEMPTS, Finished, Launched, RunStarted
from irrevon_bench.bench.campaign.state import Campaign
from irrevon_bench.oracle.judge import Reason
from irrevon_bench.prereg.plan.schema import Run
from irrevon_bench.support.errors import CheckFailed


def check_attempts(campaign: Campaign) -> None:
    attempts = _Attempts(campaign)
    for number, record, _ in campaign.store.read():
        if isinstance(record, Launched):
            attempts.launch += 1
        elif isinstance(record, RunStarted | Finished):
            cause = attempts.start(record) if isinstance(record, RunStarted) else attempts.finish(record)
            if cause:
                raise CheckFailed(f"record {number} ({record.run}, attempt {record.attempt}): {cause}")
    for run in attempts.running:
        raise CheckFailed(f"attempt {attempts.count[run]} of {run} started, and its result is missing")
    for run in campaign.plan.runs():
        if campaign.is_due(run):
            raise CheckFailed(f"{run} is planned, and has no result")


class _Attempts:
    def __init__(self, campaign: Campaign) -> None:
        self.plan = campaign.plan
        self.launch = 0
        self.count = ByRun(self.plan, 4)
        self.running: dict[Run, int] = {}  # the launch that started it
        self._faulty: Counter[Run] = Counter()
        self._valid = ByRun(self.plan, 1)

    def start(self, started: RunStarted) -> str | None:
        run = started.run
        if run in self._valid:
            return "this run had a valid result already"
        if run in self.running:
            return "the attempt before it has no result"
        if self._faulty[run] >= MAX_FAULTY_ATTEMPTS:
            return f"this run had used its {MAX_FAULTY_ATTEMPTS} attempts"
        self.count[run] += 1
        self.running[run] = self.launch
        return None if started.attempt == self.count[run] else f"attempt {self.count[run]} is missing"

    def finish(self, result: Finished) -> str | None:
        run, reason = result.run, result.invalid and result.invalid.reason
        launch = self.running.pop(run, None)
        if launch is None or result.attempt != self.count[run]:
            return "no such attempt was running"
        if (result.seed != self.plan.seed_of(run)) != (reason is Reason.SEED_MISMATCH):
            return f"its seed {result.seed} and its status do not fit the plan"
        if (launch != self.launch) != (reason is Reason.INTERRUPTED):
            return "only an attempt whose process has ended is interrupted, and it has no other result"
        if (result.events is None) != (reason is Reason.INTERRUPTED):
            return "only an interrupted attempt has no events"
        if reason is None:
            self._valid[run] = 1
        elif result.tally is not None:
            return "an INVALID attempt has no counts"
        else:
            self._faulty[run] += reason is not Reason.INTERRUPTED
        return None
