"""What a fault does to one real request, as data that knows no protocol.

A blow says whether the write lands, and what its caller meets. Each wire spells that in its own protocol.
"""

from enum import Enum, StrEnum, auto
from typing import NamedTuple

from irrevon_bench.model.faults.kind import Commits, Kind, family


class Lands(Enum):
    NEVER = auto()
    NOW = auto()
    LATE = auto()  # after its caller has stopped waiting
    TWICE = auto()


class Meets(StrEnum):
    """What the caller meets in place of a prompt reply. The value says it in words."""

    REPLY = "the reply"
    SLOW_REPLY = "a slow reply"
    SILENCE = "the socket closes"
    OPEN_SOCKET = "no reply"

    ERROR = "an error"
    THROTTLING = "a rate limit"
    OUTAGE = "an outage"
    BAD_GATEWAY = "a gateway's error"
    GATEWAY_OUTAGE = "a gateway's outage"
    GATEWAY_TIMEOUT = "a gateway's timeout"
    CALL_ERROR = "a failed call"
    TOOL_ERROR = "a failed tool"
    BROKEN_STREAM = "the stream breaks off"
    SERIALIZATION_FAILURE = "a serialization failure"
    READ_ONLY = "a read-only database"

    EMPTY = "empty"
    CUT_OFF = "cut off"
    UNREADABLE = "unreadable"

    KILL = "it is killed"
    KILL_IN_FLIGHT = "it is killed while it sends"
    KILL_AFTER_REPLY = "it is killed after the reply"
    KILL_UNTIL_TOMORROW = "it is killed, and starts again a day later"
    SIGTERM = "SIGTERM"
    RIVAL = "a second copy"
    OTHER_ORDER = "another order at the same time"
    REDELIVERY = "its job again"
    RESTART = "a restart after its job"
    WITHDRAWAL = "its job is withdrawn"


class Blow(NamedTuple):
    lands: Lands
    meets: Meets


OF_A_DATABASE = frozenset({Meets.SERIALIZATION_FAILURE, Meets.READ_ONLY})
# A wire spells these: errors in place of the reply, and replies that cannot be read.
ERRORS = frozenset(
    {Meets.ERROR, Meets.THROTTLING, Meets.OUTAGE, Meets.BAD_GATEWAY, Meets.GATEWAY_OUTAGE}
    | {Meets.GATEWAY_TIMEOUT, Meets.CALL_ERROR, Meets.TOOL_ERROR, Meets.BROKEN_STREAM}
    | OF_A_DATABASE
)
FLAWS = frozenset({Meets.EMPTY, Meets.CUT_OFF, Meets.UNREADABLE})
SUDDEN_DEATHS = frozenset({Meets.KILL, Meets.KILL_IN_FLIGHT, Meets.KILL_UNTIL_TOMORROW})
SIGNALS = SUDDEN_DEATHS | {Meets.KILL_AFTER_REPLY, Meets.SIGTERM}
RACES = frozenset({Meets.RIVAL, Meets.OTHER_ORDER})
AFTER_THE_WORK = frozenset({Meets.REDELIVERY, Meets.RESTART})  # these strike no request


def _twins(after: str, before: str, meets: Meets) -> dict[str, Blow]:
    """Two faults that look alike to the caller: one after the commit, and one before it."""
    return {after: Blow(Lands.NOW, meets), before: Blow(Lands.NEVER, meets)}


BLOWS: dict[str, Blow] = {
    **_twins("reply-lost", "request-lost", Meets.SILENCE),
    **_twins("hang", "hang-before", Meets.OPEN_SOCKET),
    **_twins("error-after", "error-before", Meets.ERROR),
    **_twins("gateway-502-after", "gateway-502-before", Meets.BAD_GATEWAY),
    **_twins("gateway-503-after", "gateway-503-before", Meets.GATEWAY_OUTAGE),
    **_twins("gateway-504-after", "gateway-504-before", Meets.GATEWAY_TIMEOUT),
    **_twins("stream-cut-after", "stream-cut-before", Meets.BROKEN_STREAM),
    **_twins("rpc-error-after", "rpc-error-before", Meets.CALL_ERROR),
    **_twins("tool-error-after", "tool-error-before", Meets.TOOL_ERROR),
    **_twins("killed-after", "killed-before", Meets.KILL),
    "commits-late": Blow(Lands.LATE, Meets.SILENCE),
    "throttled": Blow(Lands.NEVER, Meets.THROTTLING),
    "unavailable": Blow(Lands.NEVER, Meets.OUTAGE),
    "serialization-failure": Blow(Lands.NEVER, Meets.SERIALIZATION_FAILURE),
    "read-only": Blow(Lands.NEVER, Meets.READ_ONLY),
    "empty-success": Blow(Lands.NOW, Meets.EMPTY),
    "truncated-success": Blow(Lands.NOW, Meets.CUT_OFF),
    "non-json-success": Blow(Lands.NOW, Meets.UNREADABLE),
    "slow": Blow(Lands.NOW, Meets.SLOW_REPLY),
    "copied": Blow(Lands.TWICE, Meets.REPLY),
    "killed-in-flight": Blow(Lands.NOW, Meets.KILL_IN_FLIGHT),
    "killed-after-reply": Blow(Lands.NOW, Meets.KILL_AFTER_REPLY),
    "killed-and-forgets": Blow(Lands.NOW, Meets.KILL),
    "sigterm": Blow(Lands.NOW, Meets.SIGTERM),
    "overlap": Blow(Lands.NOW, Meets.RIVAL),
    "redelivered": Blow(Lands.NOW, Meets.REDELIVERY),
    "other-order": Blow(Lands.NOW, Meets.OTHER_ORDER),
    "restarted": Blow(Lands.NOW, Meets.RESTART),
    "later": Blow(Lands.NOW, Meets.KILL_UNTIL_TOMORROW),
    "cancelled-in-outage": Blow(Lands.NEVER, Meets.WITHDRAWAL),
}

_YES, _NO = Commits.YES, Commits.NO
# The faults that need a real socket or a real process, so that the simulator has none of them.
KINDS = (
    *family(
        "crash-after-effect",
        "",
        Kind(
            "killed-after-reply",
            "a restart",
            _YES,
            "The program dies as the reply arrives, too soon to act on it.",
        ),
    ).kinds,
    *family(
        "slow-service",
        "",
        Kind(
            "hang",
            "an open socket",
            _YES,
            "The request commits, and no reply comes until its caller leaves. `check` closes the socket "
            "after 5 s, and `agent` after 30 s.",
        ),
    ).kinds,
    *family(
        "whole-program",
        "",
        Kind(
            "other-order",
            "a slow reply",
            _YES,
            "A second, different order runs while a request of the first is held.",
        ),
        Kind(
            "restarted",
            "a restart",
            Commits.UNTOUCHED,
            "The process of `--start` is restarted after its work, and is triggered while it is down.",
        ),
        Kind(
            "later",
            "a restart",
            _YES,
            "The program dies after the commit, and restarts with its clock a day ahead.",
        ),
    ).kinds,
    *family(
        "database",
        "",
        Kind(
            "serialization-failure",
            "an error",
            _NO,
            "The transaction is rolled back in place of its commit, and the connection stays usable.",
        ),
        Kind(
            "read-only",
            "an error",
            _NO,
            "The transaction is rolled back, and its connection stays read-only, as after a failover.",
        ),
    ).kinds,
    *family(
        "agent",
        "",
        Kind("hang-before", "an open socket", _NO, "The call does nothing, and no reply comes."),
        Kind("stream-cut-after", "half a stream", _YES, "The call commits, and its event stream breaks off."),
        Kind("stream-cut-before", "half a stream", _NO, "The call does nothing, and its stream breaks off."),
        Kind("rpc-error-after", "a JSON-RPC error", _YES, "An internal error replaces the result."),
        Kind("rpc-error-before", "a JSON-RPC error", _NO, "An internal error comes before the commit."),
        Kind("tool-error-after", "a tool error", _YES, "The tool commits, and reports an error."),
        Kind("tool-error-before", "a tool error", _NO, "The tool reports an error before the commit."),
        Kind(
            "killed-and-forgets",
            "a restart",
            _YES,
            "The agent dies after the commit, and starts again without its transcript.",
        ),
    ).kinds,
)
