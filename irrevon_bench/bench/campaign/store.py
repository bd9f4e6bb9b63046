"""The campaign store: an append-only, hash-chained list of records in one SQLite file.

Each record's hash is SHA-256 over the previous hash (hex; empty at first) and its own JSON. Records are
appended in transactions, so a crash or a full disk leaves a shorter store and never a damaged one.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

import msgspec
import sqlalchemy as sql

from irrevon_bench.bench.campaign.records import Record
from irrevon_bench.support.errors import CannotTell, CheckFailed, InputError
from irrevon_bench.support.files import command_of
from irrevon_bench.support.version import STORE_FORMAT

FILE_NAME = "campaign.sqlite"
# Short reads, so that a reader never keeps a running campaign waiting for long.
_PAGE = 500
_BLOCK_PAGE = 48

_schema = sql.MetaData()
_records = sql.Table(
    "records",
    _schema,
    sql.Column("number", sql.Integer, primary_key=True, autoincrement=False),
    sql.Column("body", sql.Text, nullable=False),
    sql.Column("hash", sql.Text, nullable=False),
)
_blocks = sql.Table(
    "blocks",
    _schema,
    sql.Column("number", sql.Integer, primary_key=True, autoincrement=False),
    sql.Column("events", sql.LargeBinary, nullable=False),
)
_LAST = sql.select(_records.c.number, _records.c.hash).order_by(_records.c.number.desc()).limit(1)
_decode = msgspec.json.Decoder(Record).decode


def link(previous: str, body: str) -> str:
    return sha256(f"{previous}{body}".encode()).hexdigest()


class CampaignStore:
    def __init__(self, folder: Path, *, create: bool = False) -> None:
        self.path = folder / FILE_NAME
        self._last: tuple[int, str] | None = None  # the number and hash that this object last wrote
        if not create and folder.name == FILE_NAME and folder.is_file():
            raise InputError(f"{folder} is a campaign's store; name the folder that holds it")
        if not create and not self.path.is_file():
            if command := command_of(folder):
                others = "`verify`, `publish`, " if command == "agent" else ""
                raise InputError(
                    f"{folder} holds a result of `{command}`, and this command needs a campaign; "
                    f"open it with {others}`explain` or `report`"
                )
            raise InputError(f"{folder} holds no campaign: there is no {FILE_NAME} in it")
        # Readers ask for write access too, since rolling back after a crash needs it. SQLite does
        # without on a write-protected file.
        uri = f"{self.path.absolute().as_uri()}?mode={'rwc' if create else 'rw'}"
        self._engine = sql.create_engine(
            "sqlite://",
            creator=lambda: sqlite3.connect(uri, uri=True, timeout=60, isolation_level=None),
            poolclass=sql.StaticPool,
        )

    def close(self) -> None:
        self._engine.dispose()

    def read(self) -> Iterator[tuple[int, Record, str]]:
        """Every record with its number and hash. Raises at the first one that breaks the chain."""
        if self._is_empty():
            return
        number, head = 0, ""
        while rows := self._page_after(number):
            for found, body, recorded in rows:
                number += 1
                head = link(head, body)
                if found != number:
                    raise CheckFailed(f"{self.path}: record {number} has been deleted")
                if head != recorded:
                    raise CheckFailed(f"{self.path}: record {number} breaks the hash chain: {body!s:.110}")
                try:
                    yield number, _decode(body), head
                except msgspec.DecodeError as error:
                    raise CheckFailed(f"{self.path}: record {number} is malformed: {error}") from None

    def record(self, number: int) -> Record:
        """One record of a store whose chain has been read."""
        with self._transaction() as db:
            body = db.execute(sql.select(_records.c.body).where(_records.c.number == number)).scalar_one()
        record: Record = _decode(body)
        return record

    def blocks(self) -> Iterator[tuple[int, bytes]]:
        """Every block of events with its record's number, in order. The first record's is no such block."""
        query, number = sql.select(_blocks).order_by(_blocks.c.number).limit(_BLOCK_PAGE), 1
        while True:
            with self._transaction() as db:
                rows = db.execute(query.where(_blocks.c.number > number)).all()
            if not rows:
                return
            for number, events in rows:
                yield number, events

    def block(self, number: int) -> bytes | None:
        with self._transaction() as db:
            events: bytes | None = db.scalar(sql.select(_blocks.c.events).where(_blocks.c.number == number))
        return events

    def append(self, items: Iterable[tuple[Record, bytes | None]]) -> list[tuple[int, Record, str]]:
        """Store all of these records, each with its block if it has one, or none of them."""
        empty = self._last is None and self._is_empty()
        with self._transaction() as db:
            if empty:
                _create(db)
            # Should another writer have moved on, the primary key refuses the numbers that follow.
            number, head = self._last or db.execute(_LAST).first() or (0, "")
            appended, rows, blocks = [], [], []
            for record, block in items:
                body = msgspec.json.encode(record).decode()
                number, head = number + 1, link(head, body)
                appended.append((number, record, head))
                rows.append((number, body, head))
                if block is not None:
                    blocks.append((number, block))
            if rows:
                db.exec_driver_sql("INSERT INTO records VALUES (?, ?, ?)", rows)
            if blocks:
                db.exec_driver_sql("INSERT INTO blocks VALUES (?, ?)", blocks)
        self._last = number, head
        return appended

    def _page_after(self, number: int) -> list[tuple[int, str, str]]:
        query = sql.select(_records).where(_records.c.number > number).order_by(_records.c.number)
        with self._transaction() as db:
            return [tuple(row) for row in db.execute(query.limit(_PAGE))]

    def _is_empty(self) -> bool:
        with self._transaction() as db:
            stored_format = db.exec_driver_sql("PRAGMA user_version").scalar_one()
            if stored_format > STORE_FORMAT:
                raise CannotTell(
                    f"{self.path} has store format {stored_format}; upgrade irrevon-bench to read it"
                )
            if not stored_format and db.exec_driver_sql("SELECT count(*) FROM sqlite_master").scalar_one():
                raise InputError(f"{self.path} is a database, but not a campaign")
            return not stored_format

    @contextmanager
    def _transaction(self) -> Iterator[sql.Connection]:
        try:
            with self._engine.begin() as db:
                db.exec_driver_sql("BEGIN")  # the driver would leave table creation outside it
                yield db
        except sql.exc.DBAPIError as error:
            if getattr(error.orig, "sqlite_errorname", "").startswith(_DAMAGE):
                raise CheckFailed(f"{self.path} is damaged: {error.orig}") from None
            raise InputError(f"cannot use {self.path}: {error.orig}; what it holds is unharmed") from None


_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")


def _create(db: sql.Connection) -> None:
    _schema.create_all(db)
    for table in _schema.tables:
        for change in ("update", "delete"):
            db.exec_driver_sql(
                f"CREATE TRIGGER {table}_no_{change} BEFORE {change} ON {table} "
                "BEGIN SELECT raise(ABORT, 'a campaign is append-only'); END"
            )
    db.exec_driver_sql(f"PRAGMA user_version = {STORE_FORMAT}")
