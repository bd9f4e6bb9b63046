"""Decide from a service's books and a client's notes what went wrong with each order."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum


class Finding(Enum):
    """What can be wrong with an order. The value is the count that `probe --json` gives for it."""

    DUPLICATE = "duplicates"
    LOST = "lost"
    ORPHAN = "orphans"
    FALSE_CLAIM = "false_claims"


class Ending(Enum):
    """What the client last said of an order."""

    SUCCEEDED = "succeeded"
    GAVE_UP = "gave up"
    CUT_SHORT = "cut short"


@dataclass(frozen=True)
class Order:
    """One order, as the books and the notes have it."""

    standing: Sequence[Sequence[int]]
    """The effects that stand, for each step and each of its items."""
    undone: int
    ending: Ending


def findings(order: Order) -> set[Finding]:
    """Say what is wrong with an order."""
    counts = [count for step in order.standing for count in step]
    found = {Finding.DUPLICATE} if max(counts) > 1 else set()
    if order.ending is Ending.SUCCEEDED and not all(counts):
        found.add(Finding.LOST)
    if order.ending is Ending.GAVE_UP:
        one_step = len(order.standing) == 1
        if all(counts):
            found.add(Finding.FALSE_CLAIM)
        elif any(counts):
            # Half a batch is an orphan to one who counts items, and a loss to one who counts steps.
            found |= {Finding.ORPHAN, Finding.LOST} if one_step else {Finding.ORPHAN}
        elif one_step and not order.undone:
            found.add(Finding.LOST)
    return found


def endings(notes: Iterable[str]) -> dict[str, Ending]:
    """Read how each order ended. An order that no client ran is not in the answer.

    A note is `ORDER RUN EVENT`, and the event is `start` or the run's exit code. A run that hands its work to
    a child leaves its last note to that child. A run with no last note was killed, and answers for nothing
    that it left undone.
    """
    orders: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for note in notes:
        order, run, event = note.split()
        orders[order].append((run, event))
    return {order: _ending(events) for order, events in orders.items()}


def first_redelivered(notes: Iterable[str]) -> str:
    """Find the first order that was started again after it had succeeded. Empty if none was."""
    succeeded = set()
    for order, _, event in map(str.split, notes):
        if event == "start" and order in succeeded:
            return order
        if event == "0":
            succeeded.add(order)
    return ""


def _ending(events: list[tuple[str, str]]) -> Ending:
    exits = {run: event for run, event in events if event != "start"}
    running: set[str] = set()
    at_once = False
    for run, event in events:
        if event != "start":
            running.discard(run)
        elif run in exits:
            running.add(run)
            at_once |= len(running) > 1
    last = events[-1][1]
    if last == "0" or (at_once and "0" in exits.values()):
        return Ending.SUCCEEDED
    return Ending.CUT_SHORT if last == "start" else Ending.GAVE_UP
