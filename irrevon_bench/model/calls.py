"""The events of a trial on a real wire. They stand in one log with those of `events`, and know no protocol.

There an intent is a *step* of an *order*, and a worker is one life of a process. A worker that exits 0 has
`Answered` done, and any other has `Stopped`.
"""

from enum import StrEnum

from irrevon_bench.model.events import Event, Timed


class Role(StrEnum):
    READ = "read"
    STEP = "step"
    UNDO = "undo"  # a write that takes a step back
    OTHER = "other"  # a write that the fault-free runs did not make, and that is no undo


class Acceptance(StrEnum):
    """What a reply says of its request."""

    ACCEPTED = "accepted"
    REFUSED = "refused"  # and nothing was done
    UNKNOWN = "unknown"


class Started(Timed, tag="started"):
    worker: int
    what: str  # "command", "service", or "outsider" for a sender that somebody else started


class Called(Timed, tag="called"):
    """A request reaches the wire. Its values may be secret, so only salted digests of them are kept."""

    worker: int
    request: int
    line: str  # where it goes, with ids masked
    role: Role
    step: int | None  # the one that it makes or undoes, from 0
    parts: dict[str, str]  # a digest for its address, and for each of its other values
    key: str | None  # the name of the part that is its idempotency key


class Served(Timed, tag="served"):
    """The service has answered, whether or not the caller will hear it."""

    request: int
    said: str  # in the protocol's own words, such as "201"; empty if it gave no reply
    acceptance: Acceptance
    id: str | None
    unclear: bool  # the reply leaves open whether the request made a new effect


class Heard(Timed, tag="heard"):
    """What the caller was given. There is none if it was killed first."""

    request: int
    said: str
    acceptance: Acceptance
    flaw: str = ""  # what a fault did to the reply


class Counted(Timed, tag="counted"):
    """A witness's counts, by name: how they changed in this trial, and in a fault-free run."""

    change: dict[str, int]
    expected: dict[str, int]


WireEvent = Event | Started | Called | Served | Heard | Counted
WireHistory = list[WireEvent]
