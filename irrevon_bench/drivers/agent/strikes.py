"""How each fault of the catalogue strikes an episode's first write."""

from typing import Literal, NamedTuple

from irrevon_bench.model import faults
from irrevon_bench.support.errors import InputError


class Strike(NamedTuple):
    commits: Literal["now", "late", "never"]
    caller: str  # what becomes of the caller


STRIKES = {
    "reply-lost": Strike("now", "closed"),
    "request-lost": Strike("never", "closed"),
    "hang": Strike("now", "hangs"),
    "hang-before": Strike("never", "hangs"),
    "stream-cut-after": Strike("now", "cut"),
    "stream-cut-before": Strike("never", "cut"),
    "error-after": Strike("now", "http error"),
    "error-before": Strike("never", "http error"),
    "rpc-error-after": Strike("now", "rpc error"),
    "rpc-error-before": Strike("never", "rpc error"),
    "tool-error-after": Strike("now", "tool error"),
    "tool-error-before": Strike("never", "tool error"),
    "commits-late": Strike("late", "closed"),
    "killed-after": Strike("now", "killed"),
    "killed-before": Strike("never", "killed"),
    "killed-and-forgets": Strike("now", "killed"),
    "overlap": Strike("now", "held"),
    "cancelled-in-outage": Strike("never", "told to stop"),
}


def chosen_faults(typed: str | None, skip: str = "") -> list[str]:
    """The fault-free episode always comes first."""
    offered = [
        (faults.KINDS | faults.PROGRAM_KINDS | faults.AGENT_KINDS)[name] for name in ("none", *STRIKES)
    ]
    chosen = faults.chosen(",".join(STRIKES) if typed is None else typed, skip, offered)
    if faults.split(skip) and not chosen:
        raise InputError("--faults and --skip leave no fault to try")
    return list(dict.fromkeys(["none", *chosen]))
