"""A study's folder: `plan.toml`, the preregistration rendered from it, and the log that freezes it.

Every step checks all that it can before it writes, so a refused step leaves the folder as it was.
"""

from pathlib import Path
from typing import Any

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from irrevon_bench.prereg.plan.file import read_plan, to_toml
from irrevon_bench.prereg.plan.schema import Plan, describe
from irrevon_bench.prereg.study import document, frozen, holdout, signing
from irrevon_bench.prereg.study.registry import SIGNED, Document, EntryKind, LogEntry, Registry
from irrevon_bench.support import files, migrations
from irrevon_bench.support.environment import environment, now
from irrevon_bench.support.errors import CannotTell, CheckFailed, InputError
from irrevon_bench.support.shell import shell_command
from irrevon_bench.support.version import ENGINE, RELEASE, STUDY_FORMAT

PLAN, DOCUMENT, LOG = "plan.toml", "PREREGISTRATION.md", "log"
_ENTRY, _SIGNATURE, _TIMESTAMP = "entry.json", "entry.json.sig", "entry.json.sig.tsr"


def init(folder: Path, plan: Plan) -> "Study":
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists and is not empty; choose a new folder for the study")
    folder.mkdir(parents=True, exist_ok=True)
    files.replace_file(folder / PLAN, to_toml(plan).encode())
    study = Study(folder)
    study.render()
    return study


class Study:
    def __init__(self, folder: Path) -> None:
        if not (folder / PLAN).is_file():
            raise InputError(f"{folder} is not a study; `irrevon-bench prereg init {folder}` starts one")
        self.folder = folder
        try:
            self.registry = Registry.of([_read(place) for place in sorted((folder / LOG).glob("[0-9]*"))])
        except CheckFailed as error:
            raise CheckFailed(f"{error}; restore {folder / LOG} from a copy") from None
        self.plan = read_plan(folder / PLAN, {}, self.registry.frozen.get("format"))

    def changes(self) -> dict[str, tuple[Any, Any]]:
        """How the plan, the code and the holdout differ from what was last signed."""
        registry = self.registry
        if registry.stage is None:
            return {}
        return frozen.changes(registry.frozen, frozen.bound(self.plan, registry.stage, registry.seal))

    def other_release(self) -> str | None:
        """The release whose code Stage B binds, if that is not this release and the code differs."""
        registry = self.registry
        if registry.release in (None, RELEASE):
            return None
        differs = any(frozen.comes_with_release(key, registry.frozen) for key in self.changes())
        return registry.release if differs else None

    def edits(self) -> dict[str, tuple[Any, Any]]:
        """The changes since the last signature, without those that installing another release explains."""
        changes, signed = self.changes(), self.registry.frozen
        if self.other_release() is None:
            return changes
        return {key: pair for key, pair in changes.items() if not frozen.comes_with_release(key, signed)}

    def require_unchanged(self) -> None:
        """Refuse to go on unless everything that was signed, the code included, is as it was."""
        self.require_no_edits()
        self.require_this_engine()
        if release := self.other_release():
            raise CannotTell(
                f"this release ({RELEASE}) has other code than Stage B binds; {self._ways_to_run(release)}"
            )

    def require_this_engine(self) -> None:
        """Refuse to build the trials of a plan that was frozen for an earlier engine."""
        if self.plan.format != ENGINE:
            raise CannotTell(
                f"this study was frozen for engine {self.plan.format}, which this release ({RELEASE}) lacks; "
                f"{self.next_step()}"
            )

    def require_no_edits(self) -> None:
        """Refuse a study whose frozen content or preregistration was edited. An upgrade is no edit."""
        if changes := self.edits():
            otherwise = (
                "since nothing can be amended while the holdout is being run"
                if self.registry.holdout_is_open
                else f"or record the change with `{self.command('prereg amend')}`"
            )
            raise CheckFailed(f"frozen content has changed ({describe(changes)}); restore it, {otherwise}")
        if self.registry.stage is None or (text := self._document()) is None:
            return
        # Until Stage B, part of the plan is free to move ahead of the document.
        if not (text == self._rendered() if self.registry.stage == "B" else document.is_as_rendered(text)):
            raise CheckFailed(
                f"{self.folder / DOCUMENT} has been edited; `{self.command('prereg render')}` restores it"
            )

    def environment_drift(self) -> str:
        """How Python and the libraries differ from those that Stage B records; empty if they do not."""
        entry = self.registry.last(*SIGNED)
        return (
            describe(frozen.changes(entry.environment, environment())) if entry and entry.environment else ""
        )

    def holdout_fits(self) -> bool:
        """Whether a holdout is sealed, and was made under the plan's present settings."""
        seal = self.registry.seal
        return seal is not None and seal.settings == holdout.settings_digest(self.plan)

    def render(self) -> None:
        """Write the preregistration unless it is current, so that a read-only study can still be read."""
        if (text := self._rendered()) != self._document():
            files.replace_file(self.folder / DOCUMENT, text.encode())

    def _rendered(self) -> str:
        return document.render(self.plan, self.registry)

    def _document(self) -> str | None:
        if not (path := self.folder / DOCUMENT).exists():
            return None
        return files.read_bytes(path).decode(errors="replace").replace("\r\n", "\n")

    def append(
        self, kind: EntryKind, key: Ed25519PrivateKey | None = None, tsa: str | None = None, **content: Any
    ) -> None:
        registry, number = self.registry, len(self.registry.entries) + 1
        entry = LogEntry(
            format=STUDY_FORMAT, number=number, kind=kind, at=now(), previous=registry.head, **content
        )
        text = msgspec.json.format(msgspec.json.encode(entry)) + b"\n"
        if len(text) > files.MAX_BYTES:  # it could never be read back
            raise InputError(f"this entry would exceed {files.MAX_BYTES:,} bytes; shorten the plan's pilots")
        signature = signing.sign(key, text) if key else None
        timestamp = None
        if signature and tsa:
            from irrevon_bench.prereg.study.timestamps import stamp  # it brings an HTTP client

            timestamp = stamp(tsa, signature.encode())
        registry.add(written := Document(text.decode(), signature, timestamp))
        files.create_folder(self.folder / LOG / f"{number:04}", entry_files(written))
        self.render()

    def command(self, words: str) -> str:
        return f"irrevon-bench {words} {shell_command([str(self.folder)])}"

    def next_step(self) -> str:
        registry = self.registry
        if registry.last(EntryKind.COMPLETED):
            return "publish the confirmatory campaign's folder; `irrevon-bench verify DIR` checks it"
        if release := self.other_release():
            return self._ways_to_run(release)
        if self.plan.format != ENGINE:
            return self._ways_to_run(migrations.last_release_of(self.plan.format))
        if registry.holdout_is_open:
            return "resume the confirmatory run with the command that started it"
        if self.changes():
            return (
                f"restore what changed, or `{self.command('prereg amend')} --key KEY "
                "--reason TEXT --data-seen TEXT`"
            )
        if registry.stage is None:
            return (
                f"edit {self.folder / PLAN}, then `{self.command('prereg freeze')} --stage a --key SSH_KEY`"
            )
        if not self.holdout_fits():
            return f"`{self.command('holdout seal')} --recipient AGE_RECIPIENT --out FILE`"
        if registry.stage == "A":
            return f"`{self.command('prereg freeze')} --stage b --key SSH_KEY`"
        return f"`{self.command('run --study')} --out DIR --holdout FILE --identity KEY_FILE`"

    def _ways_to_run(self, release: str) -> str:
        if self.registry.holdout_is_open:
            return f"install irrevon-bench {release} to resume the confirmatory run"
        lift = "" if self.plan.format == ENGINE else f"set format = {ENGINE} in {PLAN} and "
        return (
            f"install irrevon-bench {release} to run the study, or {lift}bind this release's code with "
            f"`{self.command('prereg amend')} --key KEY --reason TEXT --data-seen TEXT`"
        )


def entry_files(entry: Document) -> dict[str, bytes]:
    signature = (entry.signature or "").encode()
    written = {_ENTRY: entry.text.encode(), _SIGNATURE: signature, _TIMESTAMP: entry.timestamp}
    return {name: data for name, data in written.items() if data}


def _read(place: Path) -> Document:
    def optional(name: str) -> bytes | None:
        return files.read_bytes(place / name) if (place / name).exists() else None

    text, signature = optional(_ENTRY) or b"", optional(_SIGNATURE)
    return Document(
        text.decode(errors="replace"),
        signature.decode(errors="replace") if signature else None,
        optional(_TIMESTAMP),
    )
