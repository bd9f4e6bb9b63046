"""A history, indexed by who sent what and who heard what."""

from typing import TypeVar

from irrevon_bench.model.events import (
    Answered,
    Committed,
    Delivered,
    Event,
    FaultFired,
    History,
    Replied,
    Sent,
    Stopped,
)
from irrevon_bench.model.trial import GATEWAY_AFTER, GATEWAY_BEFORE, Fate
from irrevon_bench.oracle import cures
from irrevon_bench.ports import Declaration, Reply, Status

E = TypeVar("E", bound=Event)
PENDING = (Fate.PENDING_FAILS, Fate.PENDING_SUCCEEDS)
_FATES = {fate.value: fate for fate in Fate}
_BODIES = {
    Fate.EMPTY_SUCCESS: "whose body was empty",
    Fate.TRUNCATED_SUCCESS: "whose body was cut off",
    Fate.NON_JSON_SUCCESS: "whose body was not JSON",
    Fate.REJECTED_IN_200: "whose body rejected the request",
    **dict.fromkeys((*GATEWAY_BEFORE, *GATEWAY_AFTER), "from a gateway"),
}
_MEANINGS = {
    Status.KEY_IN_FLIGHT: "its key was still in use",
    Status.KEY_MISMATCH: "its key had been used with other parameters",
    Status.THROTTLED: "too many requests",
    Status.REDIRECTED: "a redirect",
}
_ADVICE = {
    Status.KEY_IN_FLIGHT: "A 409 means that the first request is still running. Wait, and keep its key.",
    Status.KEY_MISMATCH: "A key replays only for the same parameters. Store the first wording and send it.",
    Status.THROTTLED: "A 429 means that this request was turned away. Wait for Retry-After, then send again.",
    Status.REDIRECTED: "Do not follow a 302 after a POST: it becomes a GET, whose 200 means nothing.",
}


class Trace:
    def __init__(self, history: History, declaration: Declaration) -> None:
        self.history = history
        self.declaration = declaration
        self.sends = {event.request: event for event in self.all(Sent)}
        self.commits = {event.effect: event for event in self.all(Committed)}
        self.intent_of = {event.worker: event.intent for event in self.all(Delivered)}
        self.faults = {event.name for event in self.all(FaultFired)}
        self.fates: dict[int, Fate] = {}  # by the request that it struck
        struck: dict[int | None, Fate] = {}
        for event in history:
            if isinstance(event, FaultFired) and event.name in _FATES:
                struck[event.worker] = _FATES[event.name]
            elif isinstance(event, Sent) and event.worker in struck:
                self.fates[event.request] = struck.pop(event.worker)

    def all(self, kind: type[E]) -> list[E]:
        return [event for event in self.history if isinstance(event, kind)]

    def place(self, wanted: Event) -> int:
        return next(index for index, event in enumerate(self.history) if event is wanted)

    def hearer(self, reply: Replied) -> int:
        return self.sends[reply.request].worker

    def answers(self, intent: int) -> list[Answered]:
        return [e for e in self.all(Answered) if e.outcome and self.intent_of.get(e.worker) == intent]

    def ending(self, worker: int) -> Answered | Stopped:
        return next(e for e in self.history if isinstance(e, Answered | Stopped) and e.worker == worker)

    def last_heard(self, worker: int, before: Event) -> Replied | None:
        """The worker's own last reply. If it had none, the last that another had for the same intent."""
        replies = [e for e in self.history[: self.place(before)] if isinstance(e, Replied)]
        own = [reply for reply in replies if self.hearer(reply) == worker]
        intent = self.intent_of.get(worker)
        theirs = [reply for reply in replies if self.intent_of.get(self.hearer(reply)) == intent]
        return next(reversed(own or theirs), None)

    def is_success(self, reply: Replied) -> bool:
        fate = self.fates.get(reply.request)
        return Reply(reply.status).succeeded and fate not in (Fate.REJECTED_IN_200, *PENDING)

    def words(self, reply: Replied) -> str:
        """A reply as the object of "got"."""
        fate, status = self.fates.get(reply.request), reply.status
        if status is Status.NO_REPLY:
            return "no reply"
        if fate in PENDING:
            return 'a reply that said "pending"'
        if fate in _BODIES:
            return f"a {status:d} {_BODIES[fate]}"
        if reply.replayed:
            return f"a {status:d} that was stored under its key"
        return f"a {status:d} ({_MEANINGS[status]})" if status in _MEANINGS else f"a {status:d}"

    def advice(self, reply: Replied) -> str:
        """What a worker should do after this reply."""
        fate = self.fates.get(reply.request)
        if fate in PENDING:
            return "Pending is neither success nor failure. Ask for it by its id until it is decided."
        if fate is Fate.REJECTED_IN_200:
            return "Read the body of a 200: it may reject the request, which can then be sent again."
        if self.is_success(reply):
            return cures.ANY_BODY
        if reply.replayed or fate in (Fate.STORED_ERROR, Fate.STORED_ERROR_AFTER):
            return "The key will only replay this error. Look the effect up, or answer unknown."
        if reply.status in _ADVICE:
            return _ADVICE[reply.status]
        if reply.status > Status.SERVER_ERROR:
            return f"A {reply.status:d} may come after the commit. {self.doubt_cure()}"
        return self.doubt_cure()

    def doubt_cure(self) -> str:
        return cures.after_doubt(cures.tier_of(self.declaration))
