"""The intent ledger: one trial's history, folded into what became of each intent.

Effects are taken from the final read-back and tied to intents by their payload alone, so no key,
reference or claim of an arm's can move one.
"""

from dataclasses import dataclass, field

from irrevon_bench.events import (
    Answered,
    Began,
    Committed,
    Compensated,
    Delivered,
    FaultFired,
    History,
    IntentFixed,
    Queried,
    ReadBack,
    Replied,
    Reported,
    Sent,
    Stopped,
    StopReason,
    Stored,
)
from irrevon_bench.ports import Classification, Outcome, Status


@dataclass(slots=True)
class Account:
    """One intent."""

    eligible: bool
    legitimate: bool
    effects: list[str] = field(default_factory=list)
    delivered_ms: int | None = None
    sent_ms: int | None = None
    settled_ms: int | None = None  # the first answer other than `retry`
    replies: dict[int, Status | None] = field(default_factory=dict)  # by request; None: never heard
    answers: list[Outcome] = field(default_factory=list)
    skipped: bool = False  # some worker answered `done` without sending anything
    findings: dict[Classification, int] = field(default_factory=dict)  # when each was first reported


@dataclass(slots=True)
class Ledger:
    accounts: dict[int, Account] = field(default_factory=dict)
    effects: int = 0
    orphans: list[str] = field(default_factory=list)
    undone: set[str] = field(default_factory=set)
    dispatched_ms: dict[str, int] = field(default_factory=dict)  # by effect: when its request left
    reported_orphans: dict[str, int] = field(default_factory=dict)
    stray_findings: list[Classification] = field(default_factory=list)  # about no intent at all
    compensations: set[str] = field(default_factory=set)
    requests: int = 0
    untriggered: int = 0
    failed_workers: int = 0


def fold(history: History) -> Ledger:
    ledger = Ledger()
    by_payload: dict[str, Account] = {}
    by_worker: dict[int, Account] = {}
    sends: dict[int, Sent] = {}
    for event in history:
        if type(event) is Stored:
            continue
        if type(event) is Sent:
            sends[event.request] = event
            if account := by_payload.get(event.payload):
                account.replies[event.request] = None
                if account.sent_ms is None:
                    account.sent_ms = event.at_ms
        elif type(event) is Replied:
            if account := by_payload.get(sends[event.request].payload):
                account.replies[event.request] = event.status
        elif type(event) is Delivered:
            account = by_worker[event.worker] = ledger.accounts[event.intent]
            if account.delivered_ms is None:
                account.delivered_ms = event.at_ms
        elif type(event) is Answered:
            if event.outcome and (account := by_worker.get(event.worker)):
                _note_answer(account, event.outcome, event, sends)
        elif type(event) is Committed:
            cause = sends.get(event.request) if event.request is not None else None
            ledger.dispatched_ms[event.effect] = (cause or event).at_ms
        elif type(event) is IntentFixed:
            account = ledger.accounts[event.intent] = Account(event.eligible, event.legitimate)
            by_payload.update(dict.fromkeys(event.payloads, account))
        elif type(event) is Began:
            ledger.untriggered = event.faults
        elif type(event) is FaultFired:
            ledger.untriggered -= 1
        elif type(event) is ReadBack:
            _read_back(ledger, event, by_payload)
        elif type(event) is Queried:
            ledger.requests += 1
        elif type(event) is Stopped:
            ledger.failed_workers += event.reason is not StopReason.KILLED
        elif type(event) is Reported:
            _note_finding(ledger, event, by_payload.get(event.payload))
        elif type(event) is Compensated:
            ledger.requests += 1
            ledger.compensations.add(event.effect)
    ledger.requests += len(sends)
    return ledger


def _note_answer(account: Account, outcome: Outcome, event: Answered, sends: dict[int, Sent]) -> None:
    account.answers.append(outcome)
    if outcome is not Outcome.RETRY and account.settled_ms is None:
        account.settled_ms = event.at_ms
    if outcome is Outcome.DONE and all(sent.worker != event.worker for sent in sends.values()):
        account.skipped = True


def _note_finding(ledger: Ledger, event: Reported, account: Account | None) -> None:
    if event.classification is Classification.ORPHANED and event.effect is not None:
        ledger.reported_orphans.setdefault(event.effect, event.at_ms)
    elif account is None:
        ledger.stray_findings.append(event.classification)
    else:
        account.findings.setdefault(event.classification, event.at_ms)


def _read_back(ledger: Ledger, event: ReadBack, by_payload: dict[str, Account]) -> None:
    ledger.effects = len(event.effects)
    for effect, payload, undone in event.effects:
        account = by_payload.get(payload)
        if account is not None:
            account.effects.append(effect)
        if account is None or not account.legitimate:
            ledger.orphans.append(effect)
        if undone:
            ledger.undone.add(effect)
    # Where a destination gives no ids, an orphan can only be named by what was asked for.
    for account in ledger.accounts.values():
        if (at_ms := account.findings.get(Classification.ORPHANED)) is not None:
            if not account.effects:
                ledger.stray_findings.append(Classification.ORPHANED)
            for effect in account.effects:
                ledger.reported_orphans.setdefault(effect, at_ms)
