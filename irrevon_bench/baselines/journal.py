"""A durable runtime's journal: one entry a step, holding its input, its lease and its result.

Every change but the last is a compare-and-set on the entry as it was read, so a worker that has been
overtaken cannot act on what it believed before.
"""

from typing import Self

import msgspec
from msgspec.structs import replace

from irrevon_bench.baselines.doubt import Doubt
from irrevon_bench.ports import Context, Delivery, Payload

_PREFIX = "step/"


class JournalEntry(msgspec.Struct, frozen=True, array_like=True):
    done: bool
    leased_until_ms: int  # 0: nobody is executing it
    doubt: Doubt | None
    reserved: int  # entries are logged as they are written, so this slot is part of the digest
    payload: str
    branch: str
    authority_expires_at_ms: int


_decode = msgspec.json.Decoder(JournalEntry).decode


class Journal:
    """One worker's view of one step."""

    def __init__(self, ctx: Context, name: str, text: str | None, entry: JournalEntry) -> None:
        self.name = name
        self.entry = entry
        self._ctx = ctx
        self._text = text
        self._holds_lease = False

    @classmethod
    async def open(cls, ctx: Context, name: str, delivery: Delivery) -> Self:
        """The step of this name. The first delivery to write it fixes its input for good."""
        first = JournalEntry(
            False, 0, None, 0, delivery.payload.json, delivery.branch, delivery.authority_expires_at_ms
        )
        journal = cls(ctx, name, None, first)
        await journal._read()
        return journal

    @classmethod
    async def interrupted(cls, ctx: Context) -> list[Self]:
        """The steps that some worker began and has neither finished nor let go."""
        rows = await ctx.store.scan(_PREFIX)
        journals = [cls(ctx, key.removeprefix(_PREFIX), text, _decode(text)) for key, text in rows]
        return [journal for journal in journals if journal.entry.leased_until_ms]

    @property
    def payload(self) -> Payload:
        return Payload.from_json(self.entry.payload)

    async def wait_for_turn(self) -> JournalEntry:
        """Wait until the step is done, or until no other worker holds its lease."""
        while not self._holds_lease and self.entry.leased_until_ms > self._ctx.now_ms():
            await self._ctx.sleep(self._ctx.budget.backoff_ms)
            await self._read()
        return self.entry

    async def update(self, **changes: object) -> bool:
        """Change the entry, or read it again and return False if another worker changed it first."""
        entry = replace(self.entry, **changes)
        text = msgspec.json.encode(entry).decode()
        self._holds_lease = await self._ctx.store.compare_and_set(_PREFIX + self.name, self._text, text)
        if not self._holds_lease:
            await self._read()
            return False
        self.entry, self._text = entry, text
        return True

    async def complete(self) -> None:
        """Record success. That is true whoever holds the lease, so it needs no comparison."""
        entry = replace(self.entry, done=True, leased_until_ms=0, doubt=None)
        await self._ctx.store.put(_PREFIX + self.name, msgspec.json.encode(entry).decode())

    async def _read(self) -> None:
        text = await self._ctx.store.get(_PREFIX + self.name)
        if text is not None and text != self._text:
            self.entry, self._text = _decode(text), text
