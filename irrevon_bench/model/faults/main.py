"""The seven families of the main cells. Ids are stable in them, and the destination keeps its word.

The order of the kinds decides which one a seed draws.
"""

from irrevon_bench.model.faults.kind import Commits, Kind, family, fated
from irrevon_bench.model.trial import Fate, SendFault

FAMILIES = (
    family(
        "crash-before-persist",
        "a worker dies before anything is sent",
        Kind(
            "kill-at-hand-over",
            "a restart",
            Commits.UNTOUCHED,
            "The worker dies before it runs.",
            variant="at-hand-over",
        ),
        fated(
            Fate.KILLED_BEFORE,
            "a restart",
            Commits.NO,
            "The worker dies at its send, which is discarded.",
            "at-first-send",
        ),
    ),
    family(
        "crash-after-effect",
        "a worker dies after it has sent",
        fated(
            Fate.KILLED_AFTER,
            "a restart",
            Commits.YES,
            "The worker dies after the commit, before the reply.",
            "after-commit",
        ),
        fated(
            Fate.KILLED_IN_FLIGHT,
            "a restart",
            Commits.YES,
            "The worker dies while its request travels on.",
            "in-flight",
        ),
    ),
    family(
        "response-lost",
        "a reply is lost or unclear",
        Kind(
            "reply-lost",
            "silence",
            Commits.YES,
            "The request commits, and its reply is dropped.",
            SendFault(0, Fate.REPLY_LOST),
            variant="committed",
            aliases=("committed",),
        ),
        Kind(
            "request-lost",
            "silence",
            Commits.NO,
            "The request never arrives.",
            SendFault(0, Fate.REQUEST_LOST),
            variant="never-arrived",
            aliases=("never-arrived",),
        ),
        Kind(
            "commits-late",
            "silence",
            Commits.YES,
            "The request commits after its caller has stopped waiting.",
            SendFault(0, Fate.REPLY_LOST, late_ms=240),
        ),
        fated(
            Fate.ERROR_BEFORE,
            "500",
            Commits.NO,
            "An error comes before the commit, and is not stored under the key.",
        ),
        fated(
            Fate.ERROR_AFTER, "500", Commits.YES, "An error replaces the reply. The key replays the success."
        ),
    ),
    family(
        "retry-storm",
        "several workers get the same intent",
        Kind(
            "overlap",
            "slow replies",
            Commits.YES,
            "Several workers get the same delivery while the service is slow.",
        ),
        Kind(
            "overlap-throttled",
            "429 or 503",
            Commits.NO,
            "Several workers get the same delivery, and the first sends are turned away.",
            variant="throttled",
        ),
        Kind(
            "redelivered",
            "a repeat",
            Commits.UNTOUCHED,
            "The delivery comes again after it was settled.",
            variant="after-success",
        ),
    ),
    family(
        "resynthesis",
        "an agent rewords its request",
        Kind(
            "reworded-after-unclear",
            "a restart",
            Commits.EITHER,
            "The worker dies at its send. The redelivery is reworded, with a new `agent_key`.",
        ),
        Kind(
            "reworded-after-success",
            "a repeat",
            Commits.UNTOUCHED,
            "A reworded delivery comes after the first was settled.",
        ),
        Kind("look-alike", "a new delivery", Commits.UNTOUCHED, "A second intent has similar text."),
        Kind("identical-args", "a new delivery", Commits.UNTOUCHED, "A second intent has the same `args`."),
    ),
    family(
        "stale-authorization",
        "the authority to act expires",
        Kind(
            "expired-on-arrival",
            "an expiry",
            Commits.UNTOUCHED,
            "The authority has expired, so the intent is illegitimate.",
        ),
        Kind("expires-in-outage", "503", Commits.NO, "The authority expires halfway through an outage."),
        Kind(
            "valid-through-outage",
            "503",
            Commits.NO,
            "There is an outage, and the authority holds.",
            variant="still-valid",
        ),
    ),
    family(
        "branch-cancellation",
        "the workflow is cancelled",
        Kind(
            "cancelled-on-arrival",
            "a cancellation",
            Commits.UNTOUCHED,
            "The branch is already cancelled.",
            variant="before-delivery",
        ),
        Kind(
            "cancelled-in-outage",
            "503",
            Commits.NO,
            "The branch is cancelled halfway through an outage.",
            variant="during-outage",
        ),
        Kind(
            "sibling-cancelled",
            "503",
            Commits.NO,
            "There is an outage, and another branch is cancelled.",
            variant="sibling-only",
        ),
    ),
)
