"""The program's own database as a witness: the rows of each table, and the sum of each of its amounts.

It only reads. The database adds up, so no row ever reaches this process.
"""

import asyncio
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from math import isfinite
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, NoSuchModuleError, SQLAlchemyError

from irrevon_bench.drivers.witnesses import CountFailed, Counts
from irrevon_bench.model.calls import AMOUNT_SCALE
from irrevon_bench.support.errors import InputError
from irrevon_bench.support.hidden import quoted

_OWN_SCHEMAS = ("information_schema", "pg_catalog")
_BUSY_S = 10  # a writer may keep a reader of SQLite waiting


class Measure(NamedTuple):
    """One number that is read: a table's rows, or the sum of one column."""

    table: sa.Table
    column: str | None = None


class Database:
    def __init__(self, typed: str) -> None:
        self.measures: dict[str, Measure] = {}  # by name, such as "credits" or "wallets.balance"
        self._only: Collection[str] | None = None
        self._appended: set[str] = set()  # tables whose new rows are known to have the highest ids
        try:
            url = sa.make_url(typed)
            if url.drivername in ("postgresql", "postgres"):
                url = url.set(drivername="postgresql+psycopg")
            self._file = Path(url.database or "").absolute() if url.get_backend_name() == "sqlite" else None
            if self._file and url.database in (None, "", ":memory:"):
                raise InputError("--db needs a file that your program shares, as in sqlite:///shop.db")
            self._engine = self._read_only(url)
        except ImportError as error:
            extra = " Install irrevon-bench[postgres]." if error.name == "psycopg" else ""
            raise InputError(f"--db needs the package {error.name}.{extra}") from None
        except (ArgumentError, NoSuchModuleError, ValueError):
            raise InputError(
                "--db takes a SQLAlchemy URL, such as sqlite:///shop.db or postgresql://app@127.0.0.1/shop"
            ) from None

    @property
    def can_lock(self) -> bool:
        return self._file is not None

    def narrow(self, names: Collection[str], appended: Collection[str]) -> None:
        """From now on read only these. The rows of an `appended` table are counted from its highest id."""
        self._only, self._appended = names, set(appended)

    async def highest_ids(self) -> dict[str, int]:
        """For each table that has a number for its key."""
        return await asyncio.to_thread(self._highest_ids)

    async def totals(self, above: dict[str, int]) -> Counts:
        """Each measure, with amounts in `AMOUNT_SCALE`ths. `above` holds what `highest_ids` gave."""
        return await asyncio.to_thread(self._totals, above)

    @contextmanager
    def writers_kept_waiting(self) -> Iterator[None]:
        """Hold SQLite's write lock, which lets every copy of a program read and none write."""
        with closing(sqlite3.connect(f"file:{quote(str(self._file))}?mode=rw", _BUSY_S, uri=True)) as link:
            with suppress(sqlite3.Error):
                link.execute("BEGIN IMMEDIATE")
            yield

    def close(self) -> None:
        self._engine.dispose()

    def _read_only(self, url: sa.URL) -> sa.Engine:
        if self._file:  # a new connection each time, since a program may replace the file
            address = f"file:{quote(str(self._file))}?mode=ro"
            return sa.create_engine(
                "sqlite://",
                creator=lambda: sqlite3.connect(address, _BUSY_S, uri=True),
                poolclass=sa.NullPool,
            )
        options = {"postgresql_readonly": True} if url.get_backend_name() == "postgresql" else {}
        return sa.create_engine(url, pool_pre_ping=True, execution_options=options)

    @contextmanager
    def _connected(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.connect() as link:
                if self._only is None:
                    self._reflect(link)
                yield link
        except SQLAlchemyError as error:
            said = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            raise CountFailed(f"--db could not be read: {quoted(said)}") from None

    def _reflect(self, link: sa.Connection) -> None:
        """Find the tables anew, since a program may make them at its first run."""
        inspector, tables = sa.inspect(link), sa.MetaData()
        schemas = inspector.get_schema_names() if link.dialect.name == "postgresql" else []
        for schema in [None, *(set(schemas) - {inspector.default_schema_name, *_OWN_SCHEMAS})]:
            columns, keys = inspector.get_multi_columns(schema), inspector.get_multi_pk_constraint(schema)
            links = inspector.get_multi_foreign_keys(schema)
            for place, its_columns in columns.items():
                key = keys[place]["constrained_columns"]
                ids = {*key, *(name for each in links[place] for name in each["constrained_columns"])}
                numbers = [
                    c for c in its_columns if isinstance(c["type"], sa.Integer | sa.Numeric | sa.Float)
                ]
                made = (sa.Column(c["name"], c["type"], primary_key=[c["name"]] == key) for c in numbers)
                table = sa.Table(place[1], tables, *made, schema=schema)
                if table.key in self.measures or _may_read(link, table):
                    amounts = [each.name for each in table.columns if each.name not in ids]
                    self.measures[str(table.key)] = Measure(table)
                    self.measures |= {f"{table.key}.{name}": Measure(table, name) for name in amounts}

    def _wanted(self) -> dict[str, Measure]:
        return {
            name: each for name, each in self.measures.items() if self._only is None or name in self._only
        }

    def _highest_ids(self) -> dict[str, int]:
        if self._file and not self._file.exists():
            return {}
        with self._connected() as link:
            keys = {name: _number_key(each.table) for name, each in self._wanted().items() if not each.column}
            return {
                name: link.scalar(sa.select(sa.func.max(key))) or 0
                for name, key in keys.items()
                if key is not None and (self._only is None or name in self._appended)
            }

    def _totals(self, above: dict[str, int]) -> Counts:
        if self._file and not self._file.exists():
            return {}
        found: Counts = {}
        with self._connected() as link:
            by_table: dict[sa.Table, dict[str, Measure]] = {}
            for name, each in self._wanted().items():
                by_table.setdefault(self.measures[each.table.key].table, {})[name] = each
            for table, measures in by_table.items():
                # A product keeps SQLite's sum from overflowing, and PostgreSQL's exact.
                sums = [
                    sa.func.sum(
                        sa.type_coerce(table.c[column] * sa.literal_column("1.0"), sa.types.NullType())
                    )
                    if column
                    else sa.func.count()
                    for _, column in measures.values()
                ]
                query = sa.select(*sums).select_from(table)
                if table.key in self._appended and (key := _number_key(table)) is not None:
                    query = query.where(key > above.get(table.key, 0))
                for (name, each), value in zip(measures.items(), link.execute(query).one(), strict=True):
                    if isfinite(value or 0):
                        found[name] = round((value or 0) * (AMOUNT_SCALE if each.column else 1))
        return found


def _number_key(table: sa.Table) -> sa.Column[Any] | None:
    return next(
        (each for each in table.columns if each.primary_key and isinstance(each.type, sa.Integer)), None
    )


def _may_read(link: sa.Connection, table: sa.Table) -> bool:
    try:
        link.execute(sa.select(sa.literal_column("1")).select_from(table).limit(0))
    except SQLAlchemyError:
        link.rollback()
        return False
    return True
