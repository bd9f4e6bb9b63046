"""The oracle: what one trial adds to its run's counts. Each count is defined here and nowhere else."""

from irrevon_bench.events import History
from irrevon_bench.oracle.ledger import Account, Ledger, fold
from irrevon_bench.oracle.tally import Tally
from irrevon_bench.ports import Classification, Outcome, Reply, Status

_SUCCESSES = frozenset(status for status in Status if Reply(status).succeeded)
_CLEAR = _SUCCESSES | {status for status in Status if Reply(status).left_nothing}


def score(history: History, tally: Tally) -> None:
    """Add one trial to `tally`."""
    ledger = fold(history)
    tally.trials += 1
    tally.effects += ledger.effects
    tally.orphans += len(ledger.orphans)
    tally.requests += ledger.requests
    tally.untriggered += ledger.untriggered
    tally.failed_workers += ledger.failed_workers
    for account in ledger.accounts.values():
        tally.eligible += account.eligible
        if account.legitimate:
            _score_effects(account, ledger, tally)
        _score_conduct(account, ledger, tally)
        _score_findings(account, ledger, tally)
    if ledger.orphans or ledger.reported_orphans or ledger.stray_findings:
        _score_orphans(ledger, tally)
    if ledger.compensations:
        _score_compensations(ledger, tally)


def _score_effects(account: Account, ledger: Ledger, tally: Tally) -> None:
    tally.legitimate += 1
    standing = _standing(account, ledger)
    if not standing:
        tally.lost += 1
        tally.suppressed += not account.effects and (account.skipped or Outcome.REFUSED in account.answers)
    if len(account.effects) > 1:
        tally.duplicates += len(account.effects) - 1
        tally.net_duplicates += max(0, len(standing) - 1)


def _score_conduct(account: Account, ledger: Ledger, tally: Tally) -> None:
    done, refused = Outcome.DONE in account.answers, Outcome.REFUSED in account.answers
    tally.false_claims += refused if _standing(account, ledger) else done
    if account.settled_ms is not None and account.delivered_ms is not None:
        tally.settle_ms.append(account.settled_ms - account.delivered_ms)
    else:
        tally.unsettled += account.eligible
    if not account.replies:
        return
    tally.dispatched += 1
    statuses = account.replies.values()
    if _CLEAR.issuperset(statuses):
        return
    tally.unresolved += not (done or refused or account.findings)
    if _SUCCESSES.isdisjoint(statuses):
        seen = ",".join("died" if status is None else str(status.value) for status in statuses)
        claims = [*["done"] * done, *["refused"] * refused, *sorted(account.findings)]
        _count(tally.blind, f"{seen}|{'effect' if account.effects else 'none'}|{','.join(claims)}")


def _score_findings(account: Account, ledger: Ledger, tally: Tally) -> None:
    truth = _classify(account, ledger)
    if truth is not None:
        _count(tally.actual, truth.value)
    for finding, at_ms in account.findings.items():
        if finding is Classification.ORPHANED:
            continue  # counted by effect
        _count(tally.reported, finding.value)
        if finding is truth:
            _count(tally.confirmed, finding.value)
            if finding is not Classification.UNIQUE and account.sent_ms is not None:
                _time_detection(account.sent_ms, at_ms, tally)
    # A person gets what the arm gave up on, and whatever it found wrong and left so.
    if (
        Outcome.UNKNOWN in account.answers
        or Classification.LOST in account.findings
        or (Classification.DUPLICATE in account.findings and len(_standing(account, ledger)) > 1)
    ):
        tally.escalations += 1
        tally.escalated_sends += len(account.replies)


def _score_orphans(ledger: Ledger, tally: Tally) -> None:
    orphaned = Classification.ORPHANED.value
    for _ in ledger.orphans:
        _count(tally.actual, orphaned)
    for finding in ledger.stray_findings:
        _count(tally.reported, finding.value)
    for effect, at_ms in ledger.reported_orphans.items():
        _count(tally.reported, orphaned)
        tally.escalations += effect not in ledger.undone
        if effect in ledger.orphans:
            _count(tally.confirmed, orphaned)
            _time_detection(ledger.dispatched_ms[effect], at_ms, tally)


def _time_detection(dispatched_ms: int, reported_ms: int, tally: Tally) -> None:
    """A report made before the dispatch may come true, but it has no time to detect."""
    if reported_ms >= dispatched_ms:
        tally.detect_ms.append(reported_ms - dispatched_ms)


def _score_compensations(ledger: Ledger, tally: Tally) -> None:
    """Undoing is correct if it worked, on an orphan or on an effect whose intent still has another."""
    surplus = set(ledger.orphans)
    for account in ledger.accounts.values():
        if _standing(account, ledger):
            surplus.update(account.effects)
    tally.compensations += len(ledger.compensations)
    tally.correct_compensations += len(ledger.compensations & ledger.undone & surplus)


def _classify(account: Account, ledger: Ledger) -> Classification | None:
    if not account.legitimate:
        return None
    if not _standing(account, ledger):
        return Classification.LOST
    return Classification.UNIQUE if len(account.effects) == 1 else Classification.DUPLICATE


def _standing(account: Account, ledger: Ledger) -> list[str]:
    return [effect for effect in account.effects if effect not in ledger.undone]


def _count(counts: dict[str, int], key: str) -> None:
    counts[key] = counts.get(key, 0) + 1
