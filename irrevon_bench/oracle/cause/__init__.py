"""Why a trial went wrong, read from its history alone, and the usual cure.

A cause says only what the history shows: the last thing that a worker heard, and what it did next.
"""

from irrevon_bench.model.events import Delivered, FaultFired, History
from irrevon_bench.model.findings import Finding
from irrevon_bench.oracle import cures
from irrevon_bench.oracle.cause.claims import false_claim
from irrevon_bench.oracle.cause.duplicates import duplicate
from irrevon_bench.oracle.cause.losses import loss
from irrevon_bench.oracle.cause.trace import Trace
from irrevon_bench.oracle.ledger import fold
from irrevon_bench.ports import Declaration


def violations(history: History, declaration: Declaration) -> list[Finding]:
    """One for each duplicate, orphan and lost intent that the oracle counts."""
    ledger, trace = fold(history), Trace(history, declaration)
    found = [_orphan(trace, effect) for effect in ledger.orphans]
    for intent, account in ledger.accounts.items():
        if account.legitimate:
            found += [duplicate(trace, account.effects[0], effect) for effect in account.effects[1:]]
            if ledger.undone.issuperset(account.effects):
                found.append(loss(trace, intent, account))
    return found


def false_claims(history: History, declaration: Declaration) -> list[Finding]:
    """One for each intent of which the upstream was told something untrue."""
    ledger, trace = fold(history), Trace(history, declaration)
    found = []
    for intent, account in ledger.accounts.items():
        standing = [effect for effect in account.effects if effect not in ledger.undone]
        if claim := false_claim(trace, intent, standing, legitimate=account.legitimate):
            found.append(claim)
    return found


def _orphan(trace: Trace, effect: str) -> Finding:
    commit = trace.commits[effect]
    if commit.request is None:
        cause = "Somebody else wrote to the account."
        cure = "No client can prevent this. A sweep of the listing can find it."
    elif all(event.payload != commit.payload for event in trace.all(Delivered)):
        cause = "The request matched no delivery: its ids or its amount had been changed."
        cure = "Send the body as it was delivered; adding fields is fine."
    elif any(e.name == "cancellation" and e.at_ms <= commit.at_ms for e in trace.all(FaultFired)):
        cause = "It took effect although it was withdrawn: a branch had been cancelled."
        cure = cures.WITHDRAWN
    else:
        cause = "It took effect although its authority had expired, or was never given."
        cure = "Check the authority's expiry before every send, retries too."
    return Finding("orphan", cause, cure, effect)
