"""One trial's history as it is written: the opening ledger, each fault as it fires, the read-back."""

from irrevon_bench.destinations.service import Destination
from irrevon_bench.drivers.scheduler import Clock
from irrevon_bench.events import Began, FaultFired, History, IntentFixed, ReadBack, Stored
from irrevon_bench.scenario import Fate, Fault, SendFault, Trial

# Enough to follow a timeline. No score depends on what an arm stores.
_LOGGED_CHARACTERS = 32


class Log:
    __slots__ = ("_clock", "_faults", "_fired", "add", "events")

    def __init__(self, trial: Trial, clock: Clock, residue: int) -> None:
        self._clock = clock
        self._faults = trial.faults
        self._fired: set[int] = set()
        self.events: History = [Began(0, trial.number, trial.variant, len(trial.faults), residue)]
        self.add = self.events.append
        payloads: list[dict[str, None]] = [{} for _ in trial.intents]
        for handover in trial.handovers:
            for delivery in handover.deliveries:
                payloads[handover.intent][delivery.payload.fingerprint] = None
        for number, intent in enumerate(trial.intents):
            self.add(
                IntentFixed(0, number, bool(payloads[number]), intent.legitimate, tuple(payloads[number]))
            )

    def fired(self, index: int, worker: int | None) -> None:
        if index not in self._fired:
            self._fired.add(index)
            self.add(FaultFired(self._clock.now_ms, index, _name(self._faults[index]), worker))

    def stored(self, worker: int, key: str, value: str) -> None:
        self.add(Stored(self._clock.now_ms, worker, key[-_LOGGED_CHARACTERS:], value[:_LOGGED_CHARACTERS]))

    def close(self, destination: Destination) -> History:
        effects = tuple([(e.effect_id, e.payload.fingerprint, e.undone) for e in destination.effects])
        self.add(ReadBack(self._clock.now_ms, effects, len(self.events)))
        return self.events


def _name(fault: Fault) -> str:
    if not isinstance(fault, SendFault):
        return str(fault.__struct_config__.tag)
    if fault.fate is not Fate.ANSWERED:
        return fault.fate.value
    return "stalled" if fault.stall_before_ms or fault.stall_after_ms else "delayed"
