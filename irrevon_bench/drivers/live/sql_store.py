"""An arm's durable store in SQL. A write appends the key's next version, and nothing is ever changed.

The primary key lets only one writer append a given version. That makes compare-and-set atomic on SQLite and
PostgreSQL alike, with no lock that a killed worker could leave behind.
"""

from collections.abc import Callable
from functools import cache

import sqlalchemy as sql

from irrevon_bench.support.errors import InputError

_schema = sql.MetaData()
# Keys and values are UTF-8 bytes, so that neither a collation nor a NUL can make two databases differ.
_entries = sql.Table(
    "irrevon_entries",
    _schema,
    sql.Column("trial", sql.String(64), primary_key=True),
    sql.Column("key", sql.LargeBinary, primary_key=True),
    sql.Column("version", sql.Integer, primary_key=True, autoincrement=False),
    sql.Column("value", sql.LargeBinary, nullable=False),
)
_OF_TRIAL = sql.select(_entries).where(_entries.c.trial == sql.bindparam("trial"))
_LATEST = _OF_TRIAL.where(_entries.c.key == sql.bindparam("key")).order_by(_entries.c.version.desc()).limit(1)


def prepare(url: str) -> str:
    """Create the table if need be, and return the database's name and version."""
    try:
        engine = _engine.__wrapped__(url)
        with engine.connect() as db:
            if engine.name == "sqlite":
                db.exec_driver_sql("PRAGMA journal_mode = WAL")
            _schema.create_all(db)
        engine.dispose()
    except ImportError:
        raise InputError(
            "--database needs a driver; install this package with its `postgres` extra"
        ) from None
    except sql.exc.DBAPIError as error:
        raise InputError(f"cannot use --database: {str(error.orig).splitlines()[0]}") from None
    except (sql.exc.SQLAlchemyError, ValueError):
        # Not quoted: it may hold a password.
        raise InputError("--database is not a URL such as postgresql://user@host/name") from None
    return f"{engine.name} {'.'.join(map(str, engine.dialect.server_version_info or ()))}"


def count_entries(url: str, trial: str) -> int:
    with _engine(url).connect() as db:
        return len(db.execute(_OF_TRIAL, {"trial": trial}).all())


def with_our_driver(url: str) -> sql.URL:
    """Parse a URL. PostgreSQL's gets the driver of the `postgres` extra, unless it names another."""
    parsed = sql.make_url(url)
    is_bare = parsed.drivername in ("postgres", "postgresql")
    return parsed.set(drivername="postgresql+psycopg") if is_bare else parsed


@cache
def _engine(url: str) -> sql.Engine:
    parsed = with_our_driver(url)
    if parsed.get_backend_name() != "sqlite":
        return sql.create_engine(parsed, isolation_level="AUTOCOMMIT")
    if parsed.database in (None, "", ":memory:"):
        raise InputError("--database must outlive a worker, so it cannot be in memory")
    engine = sql.create_engine(parsed, isolation_level="AUTOCOMMIT", connect_args={"timeout": 60})
    # A commit must survive SIGKILL, which it does once written. No trial cuts the power.
    sql.event.listen(engine, "connect", lambda db, _: db.execute("PRAGMA synchronous = OFF"))
    return engine


class SqlStore:
    def __init__(self, url: str, trial: str, written: Callable[[str, str], None]) -> None:
        self._engine = _engine(url)
        self._trial = trial
        self._written = written

    async def get(self, key: str) -> str | None:
        return self._latest(key)[1]

    async def put(self, key: str, value: str) -> None:
        while not self._append(key, self._latest(key)[0] + 1, value):
            pass

    async def compare_and_set(self, key: str, expected: str | None, value: str) -> bool:
        while (latest := self._latest(key))[1] == expected:
            if self._append(key, latest[0] + 1, value):
                return True
        return False

    async def scan(self, prefix: str) -> list[tuple[str, str]]:
        with self._engine.connect() as db:
            rows = db.execute(_OF_TRIAL.order_by(_entries.c.version), {"trial": self._trial})
            latest = {row.key.decode(): row.value.decode() for row in rows}
        return sorted(item for item in latest.items() if item[0].startswith(prefix))

    def _latest(self, key: str) -> tuple[int, str | None]:
        with self._engine.connect() as db:
            row = db.execute(_LATEST, {"trial": self._trial, "key": key.encode()}).first()
        return (0, None) if row is None else (row.version, row.value.decode())

    def _append(self, key: str, version: int, value: str) -> bool:
        row = {"trial": self._trial, "key": key.encode(), "version": version, "value": value.encode()}
        try:
            with self._engine.connect() as db:
                db.execute(_entries.insert(), row)
        except sql.exc.IntegrityError:
            return False
        self._written(key, value)
        return True
