"""Writes one trial's log from what passes the proxy."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import islice
from secrets import token_bytes

from irrevon_bench.drivers.processes.child import Failure
from irrevon_bench.drivers.trial.steps import Step, Write, id_fields
from irrevon_bench.drivers.wires.base import RUN, Answer, Asked, is_word
from irrevon_bench.model import events as ev
from irrevon_bench.model.calls import Acceptance, Called, Heard, Role, Served, Started, WireHistory
from irrevon_bench.ports import Outcome, Status

_MAX_PARTS = 60
_UNDO = re.compile(
    r"cancel|refund|void|release|roll.?back|revert|revers|undo|delet|compensat|offset|unreserve|remove|restock",
    re.IGNORECASE,
)


@dataclass(eq=False)
class Made:
    name: str  # in the log, where it must be unique
    id: str | None
    step: int
    asked: Asked
    undone: bool = False


def undone_by(asked: Asked, effects: Sequence[Made]) -> list[Made]:
    """The effects that this write may mean to undo: none if it is no undo, and several if it is unclear."""
    verbs = [value for value in asked.fields.values() if is_word(value)]
    if not _UNDO.search(" ".join([asked.verb, *asked.address, asked.operation, *verbs])):
        return []
    mine = [effect for effect in effects if effect.asked.upstream == asked.upstream]
    values = {
        *asked.address,
        *(v for n, v in asked.fields.items() if not re.search("amount|quantity|qty", n)),
    }
    named = [effect for effect in mine if effect.id in values]
    found = named or [effect for effect in mine if not effect.undone] or mine
    # Ids may repeat between collections, and a saga undoes its latest step first.
    best = max(reversed(found), key=lambda effect: _kinship(asked, effect.asked), default=None)
    return [effect for effect in found if best and effect.step == best.step]


def _kinship(undo: Asked, made: Asked) -> int:
    text = " ".join([*undo.address, undo.operation, *undo.fields]).lower()
    return sum(word.lower()[:5] in text for word in (*made.address, made.operation) if word and is_word(word))


class Recorder:
    def __init__(self, run: str, steps: Sequence[Step], faults: Sequence[str]) -> None:
        self.run, self._steps, self._faults = run, steps, faults
        self.writes: list[Write] = []  # those that succeeded, while there are no steps yet
        self.last_write_s = self._origin_s = time.monotonic()
        self.events: WireHistory = [ev.Began(0, 0, "+".join(faults), len(faults), 0)]
        self.events += [ev.IntentFixed(0, step.number, True, True, (_name(step),)) for step in steps]
        self._salt = token_bytes(16)
        self._workers = self._requests = 0
        self._effects: list[Made] = []
        self._sent: list[tuple[Called, Asked]] = []  # the steps
        self._in_flight: dict[int, int | None] = {}  # by request: its step
        self._undoes: dict[int, list[Made]] = {}  # by request
        self._undid: dict[str, list[Made]] = {}  # by what the undo said

    @property
    def now_ms(self) -> int:
        return int(1000 * (time.monotonic() - self._origin_s))

    @property
    def steps(self) -> int:
        return len(self._steps)

    @property
    def is_complete(self) -> bool:
        """Whether every step seems to stand."""
        return len({effect.step for effect in self._effects if not effect.undone}) == len(self._steps)

    def started(self, what: str) -> int:
        self.events.append(Started(self.now_ms, self._workers, what))
        self._workers += 1
        return self._workers - 1

    def ended(self, worker: int, failure: Failure | None) -> None:
        now_ms = self.now_ms
        done = ev.Answered(now_ms, worker, Outcome.DONE)
        self.events.append(ev.Stopped(now_ms, worker, *failure) if failure else done)

    def fired(self, fault: int, worker: int | None) -> None:
        self.events.append(ev.FaultFired(self.now_ms, fault, self._faults[fault], worker))

    def identify(self, worker: int, asked: Asked, *, is_read: bool) -> Called:
        """What a request is. It is not in the log until it is `called`."""
        request, self._requests = self._requests, self._requests + 1
        role, number, line = Role.READ if is_read else Role.OTHER, None, asked.line
        if not is_read and (step := self._step_of(asked)):
            role, number, line = Role.STEP, step.number, step.label
        elif not is_read and (targets := self._targets_of(asked)):
            role, number, self._undoes[request] = Role.UNDO, targets[0].step, targets
        parts = {} if is_read else {n: self._digest(v) for n, v in islice(asked.parts.items(), _MAX_PARTS)}
        return Called(self.now_ms, worker, request, line, role, number, parts, asked.key)

    def called(self, call: Called, asked: Asked) -> None:
        call.at_ms = self.now_ms
        self.events.append(call)
        if call.role is Role.STEP:
            self._sent.append((call, asked))
            self._in_flight[call.request] = call.step

    def dropped(self, call: Called) -> None:
        """Nothing more will come of the request."""
        self._in_flight.pop(call.request, None)

    def heard(self, call: Called, answer: Answer, flaw: str = "") -> None:
        self.events.append(Heard(self.now_ms, call.request, answer.said, answer.acceptance, flaw))

    def served(self, call: Called, asked: Asked, answer: Answer) -> None:
        self.dropped(call)
        is_write = call.role is not Role.READ
        if is_write:
            self.last_write_s = time.monotonic()
        is_unclear = is_write and answer.acceptance is Acceptance.UNKNOWN
        served = Served(self.now_ms, call.request, answer.said, answer.acceptance, None, is_unclear)
        self.events.append(served)
        if not (answer.ok and is_write):
            return
        if call.role is Role.STEP and call.step is not None:
            self._commit(served, self._steps[call.step], asked, answer)
            return
        served.id = next((answer.fields[name][:80] for name in id_fields(asked, answer, self.run)), None)
        if call.role is Role.UNDO:
            self._undo(served, call, asked)
        elif not self._steps:
            self.writes.append(Write(asked, answer, self.run))

    def close(self) -> WireHistory:
        effects = tuple((each.name, _name(self._steps[each.step]), each.undone) for each in self._effects)
        return [*self.events, ev.ReadBack(self.now_ms, effects, len(self.events))]

    def _step_of(self, asked: Asked) -> Step | None:
        if not (fitting := [step for step in self._steps if step.fits(asked)]):
            return None
        best = max(step.likeness(asked) for step in fitting)
        twins = [step for step in fitting if step.likeness(asked) == best]
        earlier = [
            (call.step, sketch) for call, sketch in self._sent if call.step in {s.number for s in twins}
        ]
        # Steps that differ only in what is masked: by that if it is kept between sends, or else in turn.
        if len({_identity(step.example) for step in twins}) == len(twins):
            for number, sketch in earlier:
                if _identity(sketch) == _identity(asked) and number is not None:
                    return self._steps[number]
        taken = {*self._in_flight.values(), *(effect.step for effect in self._effects if not effect.undone)}
        return next((step for step in twins if step.number not in taken), twins[len(earlier) % len(twins)])

    def _targets_of(self, asked: Asked) -> list[Made]:
        """An undo that is sent again means what it meant before, unless that step has been made anew."""
        before = self._undid.get(_request_text(asked), [])
        is_remade = before and any(e.step == before[0].step and not e.undone for e in self._effects)
        return before if before and not is_remade else undone_by(asked, self._effects)

    def _commit(self, served: Served, step: Step, asked: Asked, answer: Answer) -> None:
        served.id = made = answer.fields.get(step.id_field or "", "")[:200] or None
        earlier = [effect for effect in self._effects if effect.step == step.number]
        stands = any(not effect.undone for effect in earlier)
        general = made and made.replace(self.run, RUN)
        is_chosen = general and general in (*asked.address, asked.fields.get("id"))
        is_known = made is not None and any(
            effect.id == general and self._steps[effect.step].fits(asked) for effect in self._effects
        )
        if (answer.is_replay and earlier) or (is_known and (stands or not is_chosen)):
            return
        if made is None and stands:
            served.unclear = True
            return
        name = made or f"#r{served.request}"
        name += f" (r{served.request})" if any(effect.name == name for effect in self._effects) else ""
        self._effects.append(Made(name, general, step.number, asked))
        self.events.append(ev.Committed(self.now_ms, served.request, name, _name(step)))

    def _undo(self, served: Served, call: Called, asked: Asked) -> None:
        targets = self._undid[_request_text(asked)] = self._undoes[call.request]
        standing = [effect for effect in targets if not effect.undone]
        served.unclear = len(standing) > 1
        for effect in standing[-1:]:
            effect.undone = True
            self.events.append(ev.Compensated(self.now_ms, call.worker, effect.name, Status.OK))

    def _digest(self, value: str) -> str:
        return blake2b(value.encode(errors="replace"), key=self._salt, digest_size=4).hexdigest()


def _name(step: Step) -> str:
    return f"step {step.number + 1}"


def _request_text(asked: Asked) -> str:
    return repr((asked.upstream, asked.verb, asked.address, asked.fields))


def _identity(asked: Asked) -> str:
    return asked.parts[asked.key] if asked.key else _request_text(asked)
