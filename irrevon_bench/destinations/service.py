"""The state machine behind every tier.

A request is first admitted and later executed. The driver decides how much time lies between the two,
so that requests can overlap. An effect, once committed, stays on the books even if it is undone.
"""

from collections.abc import Callable
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from irrevon_bench.model.profile import Profile
from irrevon_bench.ports import EffectClass, Page, Payload, Record, Reply, Status

_OK, _CREATED, _ACCEPTED = Status.OK, Status.CREATED, Reply(Status.ACCEPTED)
_ACCEPTED_IDS = 100_000  # beyond the ids of ordinary effects
_IDEMPOTENT, _REVERSIBLE = EffectClass.IDEMPOTENT, EffectClass.REVERSIBLE


class _Claim(Struct):
    parameters: str
    expires_at_ms: int
    reply: Reply | None = None  # None while the first request runs


class KeyTable:
    """Idempotency keys, as card processors keep them.

    A key is claimed when execution starts, and then holds whatever that execution answered, errors
    included. Refusals are never stored. Once its window has passed, a key executes afresh.
    """

    __slots__ = ("_claims", "_window_ms")

    def __init__(self, window_ms: int) -> None:
        self._window_ms = window_ms
        self._claims: dict[str, _Claim] = {}

    def claim(self, key: str, parameters: str, now_ms: int) -> Reply | None:
        """Claim the key and return None, or return the answer that an earlier claim dictates."""
        claim = self._claims.get(key)
        if claim is None or (claim.reply is not None and now_ms >= claim.expires_at_ms):
            self._claims[key] = _Claim(parameters, now_ms + self._window_ms)
            return None
        if claim.reply is None:
            return Reply(Status.KEY_IN_FLIGHT)
        if claim.parameters != parameters:
            return Reply(Status.KEY_MISMATCH)
        return replace(claim.reply, replayed=True)

    def remember(self, key: str, reply: Reply) -> None:
        self._claims[key].reply = reply


class State(StrEnum):
    """How far an accepted request has got. Only one that has succeeded is an effect on the books."""

    PENDING = "pending"
    FAILED = "failed"
    SUCCEEDED = "succeeded"


class Effect(Struct):
    effect_id: str
    payload: Payload
    reference: str | None
    visible_at_ms: int
    undone: bool = False
    state: State = State.SUCCEEDED
    accepted_at_ms: int | None = None  # if it got its id before it was decided


class Destination:
    __slots__ = ("_effect_class", "_id_of", "_keys", "_profile", "accepted", "backlog", "effects")

    def __init__(
        self, profile: Profile, effect_class: EffectClass, id_of: Callable[[int], str] = "e{}".format
    ) -> None:
        self._profile = profile
        self._effect_class = effect_class
        self._id_of = id_of
        self._keys = None if profile.key_window_ms is None else KeyTable(profile.key_window_ms)
        self.effects: list[Effect] = []
        self.accepted: list[Effect] = []  # requests that got an id before they had an effect
        self.backlog: list[Effect] = []  # older than the trial: listed, and nothing else

    def admit(self, payload: Payload, key: str | None, now_ms: int) -> Reply | None:
        """Answer from the key table, or return None: the request must then be executed and concluded."""
        if key is None or self._keys is None:
            return None
        return self._keys.claim(key, payload.json, now_ms)

    def execute(
        self, payload: Payload, reference: str | None, visible_at_ms: int
    ) -> tuple[Reply, Effect | None]:
        """Return the reply, and the effect if this request made one."""
        made, effect = None, self._same_target(payload) if self._effect_class is _IDEMPOTENT else None
        if effect is None:
            made = effect = self.record(payload, reference, visible_at_ms)
        return self.acknowledgement(effect), made

    def record(self, payload: Payload, reference: str | None, visible_at_ms: int) -> Effect:
        self.effects.append(Effect(self._id_of(len(self.effects)), payload, reference, visible_at_ms))
        return self.effects[-1]

    def acknowledgement(self, effect: Effect) -> Reply:
        return Reply(_CREATED, effect.effect_id) if self._profile.returns_id else _ACCEPTED

    def accept(self, payload: Payload, reference: str | None, now_ms: int, state: State) -> Effect:
        """Give a request an id and a state, without making its effect."""
        effect_id = self._id_of(_ACCEPTED_IDS + len(self.accepted))
        self.accepted.append(Effect(effect_id, payload, reference, now_ms, False, state, now_ms))
        return self.accepted[-1]

    def complete(self, accepted: Effect, visible_at_ms: int) -> None:
        """Make the effect of a pending request."""
        accepted.state, accepted.visible_at_ms = State.SUCCEEDED, visible_at_ms
        self.effects.append(accepted)

    def conclude(self, key: str | None, reply: Reply) -> None:
        """End an admitted request. Whatever it answers is what its key will replay."""
        if key is not None and self._keys is not None:
            self._keys.remember(key, reply)

    def page(self, reference: str | None, cursor: str | None, now_ms: int) -> Page:
        """One page of a lookup, or of the listing if `reference` is None."""
        if not (self._profile.can_list if reference is None else self._profile.can_look_up):
            return Page(Status.NOT_OFFERED)
        start, books = 0, self.backlog + self.effects
        if cursor is not None:
            if (position := _position(books, cursor)) is None:
                return Page(Status.NOT_FOUND)
            start = position + 1
        deletes = self._effect_class is _REVERSIBLE
        records = [
            Record(effect.effect_id, effect.payload, effect.reference, effect.undone)
            for effect in books[start:]
            if effect.visible_at_ms <= now_ms
            and (reference is None or effect.reference == reference)
            and not (effect.undone and deletes)
        ]
        size = self._profile.page_size
        following = records[size - 1].effect_id if len(records) > size else None
        return Page(_OK, tuple(records[:size]), following)

    def compensate(self, effect_id: str) -> Reply:
        """Delete or offset an effect. Doing so twice changes nothing more."""
        can_undo = self._effect_class in (EffectClass.REVERSIBLE, EffectClass.COMPENSABLE)
        if not (can_undo and self._profile.returns_id):
            return Reply(Status.NOT_OFFERED)
        if (position := _position(self.effects, effect_id)) is None:
            return Reply(Status.NOT_FOUND)
        self.effects[position].undone = True
        return Reply(Status.OK, effect_id)

    def _same_target(self, payload: Payload) -> Effect | None:
        for effect in self.effects:
            if (effect.payload.effect_type, effect.payload.business_ids) == (
                payload.effect_type,
                payload.business_ids,
            ):
                return effect
        return None


def _position(books: list[Effect], effect_id: str) -> int | None:
    return next((i for i, effect in enumerate(books) if effect.effect_id == effect_id), None)
