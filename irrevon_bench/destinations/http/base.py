"""What every API has in common: its messages, and the service behind it."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Awaitable, Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, ClassVar, NamedTuple, Protocol
from urllib.parse import parse_qsl

import msgspec

from irrevon_bench.destinations.service import Effect, State
from irrevon_bench.model.same_intent import recognise
from irrevon_bench.ports import Page, Payload, Reply, Status

MAX_API_BODY_BYTES = 1_000_000


class HttpRequest(NamedTuple):
    method: str
    path: str
    query: Mapping[str, str]
    headers: Mapping[str, str]  # in any letter case
    body: bytes

    def form(self) -> dict[str, str]:
        return numbered(parse_qsl(self.body.decode(errors="replace"), keep_blank_values=True))


@dataclass(frozen=True, slots=True)
class HttpResponse:
    status: int
    json: object = None  # None: an empty body
    headers: dict[str, str] = field(default_factory=dict)
    html: str | None = None  # the body, in place of `json`
    cut_off: bool = False  # the connection closes halfway through the body
    media_type: str | None = None  # of `html`, if that is something else
    doubt: str | None = None  # what the client did that a real service would have answered otherwise
    made: bool | None = None  # whether the request made an effect, where that is told
    removes: bool = False  # it undid the effect that it names

    @property
    def content(self) -> bytes:
        if self.html is not None:
            return self.html.encode()
        return b"" if self.json is None else msgspec.json.encode(self.json)

    @property
    def content_type(self) -> str:
        return self.media_type or ("application/json" if self.html is None else "text/html")


# Is given a request and its sender's port. None closes the socket.
Handler = Callable[[HttpRequest, int], Awaitable[HttpResponse | None]]


class EffectRequest(NamedTuple):
    """A request for an effect. Its driver puts it on the wire, and brings the reply to `Api.answer`."""

    payload: Payload
    key: str | None = None
    reference: str | None = None


class Backend(Protocol):
    """The destination behind an API. A driver provides it, and logs what is asked of it."""

    @property
    def wordings(self) -> Sequence[Payload]:
        """Every payload that the trial delivers."""

    @property
    def effects(self) -> Sequence[Effect]:
        """Every commit, oldest first, whether or not a listing shows it yet."""

    @property
    def accepted(self) -> Sequence[Effect]:
        """The requests that got an id while they were pending, or were rejected."""

    @property
    def now_ms(self) -> int: ...

    @property
    def epoch_ms(self) -> int:
        """The time of day at which `now_ms` was 0."""

    def query(self, worker: int, reference: str | None, cursor: str | None) -> Page: ...

    def compensate(self, worker: int, effect_id: str) -> Reply: ...


class Api(ABC):
    tier: ClassVar[str | None] = None  # the only one that it fits

    def __init__(self, service: Backend, origin: str, *, is_scored: bool = False) -> None:
        self.is_scored = is_scored  # whether an oracle will take each effect for a charge or a message
        self.service = service
        self.origin = origin

    @property
    def url(self) -> str:
        """The address that a worker is told to call."""
        return self.origin

    @abstractmethod
    def body(self, payload: Payload) -> dict[str, Any]:
        """A payload, ready to send to this API."""

    @abstractmethod
    def is_optional(self, name: str) -> bool:
        """Whether a worker may reword or drop this field and still be asking for the same effect."""

    @abstractmethod
    def route(self, request: HttpRequest, worker: int) -> HttpResponse | EffectRequest: ...

    @abstractmethod
    def answer(self, reply: Reply) -> HttpResponse:
        """The HTTP response for a reply of the destination. Silence has none."""

    def visible(self, worker: int) -> list[Effect] | None:
        """All that a listing shows now, newest first; None while lookups are down."""
        shown, cursor = set[str](), None
        while (page := self.service.query(worker, None, cursor)).status is Status.OK:
            shown.update(record.effect_id for record in page.records)
            if (cursor := page.next) is None:
                return [effect for effect in reversed(self.service.effects) if effect.effect_id in shown]
        return None

    def with_accepted(self, effects: Sequence[Effect], *states: State) -> list[Effect]:
        """These effects and the accepted requests in these states, newest first."""
        accepted = [each for each in reversed(self.service.accepted) if each.state in states]
        return sorted([*accepted, *effects], key=lambda each: -created_at_ms(each))

    def effect(self, effect_id: str | None) -> Effect:
        """What a reply names. It may still be pending, or have failed."""
        known = chain(self.service.accepted, reversed(self.service.effects))
        return next(effect for effect in known if effect.effect_id == effect_id)

    def recognise(self, fields: Mapping[str, Any], effect_type: str | None = None) -> Payload | None:
        """The delivered wording that these fields ask for. A worker may add fields of its own."""
        of_its_type = (w for w in self.service.wordings if effect_type in (None, w.effect_type))
        return recognise(fields, of_its_type, self.body, self.is_optional)


def unsimulated(request: HttpRequest, parameter: str | None = None) -> str:
    """The `doubt` of a response to a call, or to one of its parameters, outside the simulated subset."""
    given = "" if parameter is None else f" with {parameter:.100}"
    return f"called {request.method} {request.path:.200}{given}, which is not simulated"


def doubt_about(request: HttpRequest, given: Iterable[str], simulated: Container[str]) -> str | None:
    """The `doubt` for the first of these parameters that is not simulated. `a[b]` counts as `a`."""
    other = next((name for name in given if name.partition("[")[0] not in simulated), None)
    return None if other is None else unsimulated(request, other)


def numbered(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Parameters by name, with none lost: `a[]` becomes `a[0]`, and a second `a` becomes `a[1]`."""
    seen, found = Counter[str](), {}
    for name, value in pairs:
        is_item = name.endswith("[]") or name in seen
        found[f"{name.removesuffix('[]')}[{seen[name]}]" if is_item else name] = value
        seen[name] += 1
    return found


def created_at_ms(effect: Effect) -> int:
    return effect.visible_at_ms if effect.accepted_at_ms is None else effect.accepted_at_ms


def attributed(sent: Payload, wording: Payload | None) -> Payload:
    """Have the log name a payload by the wording that it stands for. The destination keeps what was sent."""
    if wording is not None:
        object.__setattr__(sent, "fingerprint", wording.fingerprint)
    return sent
