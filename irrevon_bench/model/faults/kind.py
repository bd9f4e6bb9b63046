"""What the catalogue says of one fault, and of a family of faults."""

from enum import StrEnum
from typing import NamedTuple

from irrevon_bench.model.trial import KILLS, Fate, SendFault

TIERS = ("c1", "c2", "c3")


class Commits(StrEnum):
    """Whether the request that a fault strikes takes effect."""

    YES = "yes"
    NO = "no"
    EITHER = "either"
    UNTOUCHED = "-"  # the fault strikes no request


class Kind(NamedTuple):
    """One fault. Every command takes and prints its `name`."""

    name: str
    sees: str  # what the caller notices
    commits: Commits
    sentence: str
    send: SendFault | None = None  # the whole fault, if it is no more than the fate of one request
    variant: str = ""  # how plans, events and a check's JSON spell it within its family
    aliases: tuple[str, ...] = ()
    family: str = ""

    @property
    def path(self) -> str:
        """As stored results spell it. Every command takes this too."""
        return f"{self.family}/{self.variant}"

    @property
    def is_on_the_wire(self) -> bool:
        """Whether a server can impose it, with no control over its client."""
        return self.send is not None and self.send.fate not in KILLS


class Family(NamedTuple):
    name: str
    summary: str
    kinds: tuple[Kind, ...]
    tiers: tuple[str, ...]  # those on which it means something

    @property
    def variants(self) -> tuple[str, ...]:
        return tuple(kind.variant for kind in self.kinds)


def family(name: str, summary: str, *kinds: Kind, tiers: tuple[str, ...] = TIERS) -> Family:
    """A kind's variant is its name, unless it states another."""
    members = tuple(kind._replace(family=name, variant=kind.variant or kind.name) for kind in kinds)
    return Family(name, summary, members, tiers)


def fated(fate: Fate, sees: str, commits: Commits, sentence: str, variant: str = "") -> Kind:
    """A fault that is no more than this fate of the first request, and is named after it."""
    return Kind(fate.value, sees, commits, sentence, SendFault(0, fate), variant)
