"""R's ledger: for each intent, a numbered list of entries that only ever grows.

An append claims the next number, so of two workers that read the same state only one can act on it.
That is what makes one dispatcher at a time.
"""

from enum import StrEnum
from typing import Self

import msgspec

from irrevon_bench.baselines.doubt import Doubt
from irrevon_bench.ports import Delivery, Payload, Store

_PREFIX = "ledger/"


class IntentState(StrEnum):
    INTENDED = "intended"  # known to this worker only; never written
    PERSISTED = "persisted"
    DISPATCHED = "dispatched"
    COMMITTED = "committed"
    FAILED = "failed"  # every send so far is known to have left nothing
    AMBIGUOUS = "ambiguous"
    CANCELLED = "cancelled"  # refused by the gate; a delivery with fresh authority may revive it


class PersistedIntent(msgspec.Struct, frozen=True, array_like=True):
    payload: str
    branch: str
    authority_expires_at_ms: int


class LedgerEntry(msgspec.Struct, frozen=True, array_like=True):
    state: IntentState
    doubt: Doubt | None = None
    reserved: int = 0  # entries are logged as they are written, so this slot is part of the digest
    intent: PersistedIntent | None = None  # in the first entry only


_UNWRITTEN = LedgerEntry(IntentState.INTENDED)
_decode = msgspec.json.Decoder(LedgerEntry).decode


class IntentLedger:
    """One worker's view of one intent."""

    def __init__(self, store: Store, identity: str, entries: list[LedgerEntry]) -> None:
        self.identity = identity
        self._store = store
        self._entries = entries
        self.head = entries[-1] if entries else _UNWRITTEN

    @classmethod
    async def everything(cls, store: Store) -> list[Self]:
        entries: dict[str, list[LedgerEntry]] = {}
        for key, text in await store.scan(_PREFIX):
            entries.setdefault(key.split("/")[1], []).append(_decode(text))
        return [cls(store, identity, found) for identity, found in entries.items()]

    @property
    def intent(self) -> PersistedIntent:
        intent = self._entries[0].intent
        assert intent is not None
        return intent

    @property
    def payload(self) -> Payload:
        """The intent as it was first worded. Every dispatch sends this, so a replay always matches."""
        return Payload.from_json(self.intent.payload)

    async def persist(self, delivery: Delivery) -> None:
        """Write the intent down, or catch up with whoever has."""
        intent = PersistedIntent(delivery.payload.json, delivery.branch, delivery.authority_expires_at_ms)
        await self._append(LedgerEntry(IntentState.PERSISTED, intent=intent))

    async def move(self, state: IntentState, doubt: Doubt | None = None) -> bool:
        """Append a state, or catch up and return False if another worker appended first."""
        return await self._append(LedgerEntry(state, doubt))

    async def commit(self) -> None:
        """Record that the effect exists. That is true whatever other workers have appended."""
        while self.head.state is not IntentState.COMMITTED:
            await self.move(IntentState.COMMITTED)

    async def refresh(self) -> None:
        for _, text in (await self._store.scan(f"{_PREFIX}{self.identity}/"))[len(self._entries) :]:
            self.head = _decode(text)
            self._entries.append(self.head)

    async def _append(self, entry: LedgerEntry) -> bool:
        key = f"{_PREFIX}{self.identity}/{len(self._entries):04}"
        if await self._store.compare_and_set(key, None, msgspec.json.encode(entry).decode()):
            self.head = entry
            self._entries.append(entry)
            return True
        await self.refresh()
        return False
