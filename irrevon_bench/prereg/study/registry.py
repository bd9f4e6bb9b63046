"""A study's log: numbered entries, each naming the hash of the one before, the binding ones signed.

The same entries are copied into every campaign that the study runs, so this module checks them wherever they
are found. One key signs a whole study.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from hashlib import sha256
from typing import Any

import msgspec

from irrevon_bench.support.errors import CannotTell, CheckFailed
from irrevon_bench.support.files import Versioned
from irrevon_bench.support.version import STUDY_FORMAT


class EntryKind(StrEnum):
    STAGE_A = "stage-a"
    SEALED = "sealed"
    STAGE_B = "stage-b"
    AMENDMENT = "amendment"
    UNSEALED = "unsealed"
    COMPLETED = "completed"


SIGNED = (EntryKind.STAGE_A, EntryKind.STAGE_B, EntryKind.AMENDMENT)


class Seal(msgspec.Struct, frozen=True):
    """All that a study knows of its holdout. None of it helps to guess the plaintext."""

    ciphertext: str
    root: str
    settings: str


class LogEntry(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    format: int
    number: int
    kind: EntryKind
    at: str
    previous: str  # SHA-256 of the entry before; empty in the first
    # An amendment's own account.
    amendment: int | None = None
    reason: str | None = None
    data_seen: str | None = None
    changed: tuple[str, ...] = ()

    seal: Seal | None = None
    run: str | None = None  # the hash of the token in the one folder that may hold the confirmatory run
    digest: str | None = None  # of the confirmatory campaign, once it is complete
    environment: dict[str, str] = {}
    frozen: dict[str, Any] = {}  # in a signed entry: everything that is bound from here on


class Document(msgspec.Struct, frozen=True, omit_defaults=True):
    """An entry as it was written, since hashes and signatures are of its exact text."""

    text: str
    signature: str | None = None
    timestamp: bytes | None = None  # of the signature, which covers the text

    @property
    def hash(self) -> str:
        return sha256(self.text.encode()).hexdigest()


@dataclass(slots=True)
class Registry:
    documents: list[Document] = field(default_factory=list)
    entries: list[LogEntry] = field(default_factory=list)
    signer: str | None = None

    @classmethod
    def of(cls, documents: Sequence[Document]) -> "Registry":
        registry = cls()
        for document in documents:
            registry.add(document)
        return registry

    def last(self, *kinds: EntryKind) -> LogEntry | None:
        return next((entry for entry in reversed(self.entries) if entry.kind in kinds), None)

    @property
    def stage(self) -> str | None:
        return "B" if self.last(EntryKind.STAGE_B) else "A" if self.last(EntryKind.STAGE_A) else None

    @property
    def frozen(self) -> dict[str, Any]:
        return entry.frozen if (entry := self.last(*SIGNED)) else {}

    @property
    def release(self) -> str | None:
        """The release of irrevon-bench whose code is bound. There is none before Stage B."""
        return entry.environment.get("irrevon-bench") if (entry := self.last(*SIGNED)) else None

    @property
    def seal(self) -> Seal | None:
        return entry.seal if (entry := self.last(EntryKind.SEALED)) else None

    @property
    def holdout_is_open(self) -> bool:
        """Whether the confirmatory run has begun and is not complete. Nothing can be amended meanwhile."""
        return bool(self.entries) and self.entries[-1].kind is EntryKind.UNSEALED

    @property
    def amendments(self) -> list[LogEntry]:
        return [entry for entry in self.entries if entry.kind is EntryKind.AMENDMENT]

    @property
    def head(self) -> str:
        return self.documents[-1].hash if self.documents else ""

    def through(self, *kinds: EntryKind) -> tuple[Document, ...]:
        """The log up to its last entry of these kinds."""
        entry = self.last(*kinds)
        return tuple(self.documents[: entry.number if entry else 0])

    def add(self, document: Document) -> None:
        number = len(self.entries) + 1
        place = f"entry {number} of the study's log"
        try:
            if (written := msgspec.json.decode(document.text, type=Versioned).format) > STUDY_FORMAT:
                raise CannotTell(f"{place} has format {written}; upgrade irrevon-bench to read it")
            entry = msgspec.json.decode(document.text, type=LogEntry)
        except msgspec.DecodeError as error:
            raise CheckFailed(f"{place} is malformed: {error}") from None
        if entry.kind in SIGNED:
            from irrevon_bench.prereg.study import signing  # slow to import, and a pilot has no use for it

            signer = signing.signer(document.signature or "", document.text.encode())
            if signer is None:
                raise CheckFailed(f"{place} ({entry.kind}) does not match its signature")
            if signer != (self.signer or signer):
                raise CheckFailed(f"{place} ({entry.kind}) is signed by {signer}, not by {self.signer}")
            self.signer = signer
        if (entry.number, entry.previous) != (number, self.head):
            raise CheckFailed(f"{place} does not follow the one before: an entry was edited or removed")
        if not self.allows(entry.kind):
            raise CheckFailed(f"{place} ({entry.kind}) is out of order")
        self.documents.append(document)
        self.entries.append(entry)

    def allows(self, kind: EntryKind) -> bool:
        unsealed, completed = self.last(EntryKind.UNSEALED), self.last(EntryKind.COMPLETED)
        if unsealed:
            return kind is (EntryKind.AMENDMENT if completed else EntryKind.COMPLETED)
        return {
            EntryKind.STAGE_A: self.stage is None,
            EntryKind.SEALED: True,
            EntryKind.STAGE_B: self.stage == "A",
            EntryKind.AMENDMENT: self.stage is not None,
            EntryKind.UNSEALED: self.stage == "B" and "holdout.root" in self.frozen,
            EntryKind.COMPLETED: False,
        }[kind]
