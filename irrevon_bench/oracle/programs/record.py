"""A program's history, indexed by request and by step."""

from typing import TypeVar, cast

from irrevon_bench.model.calls import Acceptance, Called, Counted, Heard, Role, Served, Started, WireHistory
from irrevon_bench.model.events import Answered, Committed, FaultFired, History, Stopped
from irrevon_bench.oracle.ledger import fold

E = TypeVar("E")


class WireTrace:
    def __init__(self, history: WireHistory, tier: str | None = None) -> None:
        self.history, self.tier = history, tier
        self.ledger = fold(cast(History, history))  # it passes over the events that it does not know
        self.calls = {event.request: event for event in self.all(Called)}
        self.served = {event.request: event for event in self.all(Served)}
        self.heard = {event.request: event for event in self.all(Heard)}
        self.made = {event.request: event.effect for event in self.all(Committed)}
        self.faults = [event.name for event in self.all(FaultFired)]
        self.counted = next(iter(self.all(Counted)), None)
        self.endings: dict[int, Answered | Stopped] = {e.worker: e for e in self.all(Answered)}
        self.endings |= {event.worker: event for event in self.all(Stopped)}
        self._places = {id(event): place for place, event in enumerate(history)}

    def all(self, kind: type[E]) -> list[E]:
        return [event for event in self.history if isinstance(event, kind)]

    def place(self, event: object) -> int:
        return self._places[id(event)]

    def sends(self, step: int, role: Role = Role.STEP) -> list[Called]:
        return [call for call in self.calls.values() if (call.role, call.step) == (role, step)]

    def reached(self, step: int, role: Role = Role.STEP) -> list[Called]:
        """Its requests that the service accepted, or may have."""
        return [call for call in self.sends(step, role) if self.may_have_worked(call)]

    def may_have_worked(self, call: Called) -> bool:
        served = self.served.get(call.request)
        return served is not None and served.acceptance is not Acceptance.REFUSED

    def heard_success(self, call: Called) -> bool:
        return call.request in self.heard and self.heard[call.request].acceptance is Acceptance.ACCEPTED

    @property
    def last_word(self) -> Answered | Stopped | None:
        """How the command ended in the end. Of two copies at once, one success is enough."""
        commands = [each.worker for each in self.all(Started) if each.what == "command"]
        endings = [self.endings[worker] for worker in commands if worker in self.endings]
        successes = [each for each in endings if isinstance(each, Answered)]
        return successes[-1] if successes and "overlap" in self.faults else next(reversed(endings), None)

    def words(self, call: Called) -> str:
        """What the caller got, as the object of "got"."""
        heard = self.heard.get(call.request)
        if heard is None or not heard.said:
            return "no reply"
        return f"a {heard.said} whose body was {heard.flaw}" if heard.flaw else f"a {heard.said}"
