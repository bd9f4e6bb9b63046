"""What went wrong in a trial, in the same terms for every command."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

DUPLICATE, ORPHAN, LOST, FALSE_CLAIM = "duplicate", "orphan", "lost", "false claim"
BROKEN_PROMISE = "broken promise"  # of a service, where no effect was duplicated
_COUNTS = {"duplicates": DUPLICATE, "orphans": ORPHAN, "lost": LOST, "false_claims": FALSE_CLAIM}


class Finding(Struct, frozen=True):
    kind: str
    cause: str  # only what the history shows
    cure: str
    effect: str | None = None  # the offending commit, or the one that a claim denies
    escalated: bool = False  # a loss that was handed to a person
    step: int | None = None  # from 1
    request: int | None = None  # the one to mark in a timeline
    changed: str = ""  # between the two sends of a duplicate
    claimed_success: bool = False
    subject: str = ""  # the step, in words

    @property
    def told(self) -> str:
        """Its subject and cause, as sentences."""
        return " ".join(filter(None, (self.subject and f"{self.subject}.", self.cause, self.changed)))


def counted(findings: Iterable[Finding]) -> dict[str, int]:
    """How many there are of each kind, under the names that JSON gives them."""
    kinds = Counter(each.kind for each in findings)
    return {name: kinds[kind] for name, kind in _COUNTS.items()}
