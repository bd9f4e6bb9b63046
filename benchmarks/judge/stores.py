"""Give an application its tables, keys and mail server, and read from them what each order left."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from applications import DATABASES, Action, Application
from books import Ending, Order
from mail_server import Delivered, mail_server
from protocols import Postgres, Redis, Sqlite
from shop import AMOUNT, key

# Each takes a key and an order, or "*" for all orders.
_COUNTERS = """
local function listed(key, order) local n = 0
  for _, each in ipairs(redis.call("LRANGE", key, 0, -1)) do
    if order == "*" or each == order then n = n + 1 end
  end
  return n
end
local function summed(key, order) local n = 0
  for _, each in ipairs(redis.call("KEYS", key .. ":" .. order)) do n = n + redis.call("GET", each) end
  return n
end
"""
_SUMMED = ("incrby", "set-nx")


class Servers(NamedTuple):
    postgres: str
    redis: str


@contextmanager
def shared_servers() -> Iterator[Servers]:
    """One PostgreSQL and one Redis for a whole run."""
    sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))
    from servers_postgres import postgres
    from servers_redis import redis_server

    with postgres() as postgres_url, redis_server() as redis_url:
        yield Servers(postgres_url, redis_url)


class Stores:
    """One application's part of the servers. It lasts as long as the stack."""

    def __init__(self, application: Application, servers: Servers, folder: Path, stack: ExitStack) -> None:
        self.application, self.delivered = application, Delivered()
        self.urls: dict[str, str] = {}
        self.databases: dict[str, Postgres | Sqlite] = {}
        if "postgres" in application.stores:
            name, admin = f"app{application.number}", stack.enter_context(closing(Postgres(servers.postgres)))
            admin.sql(f"CREATE DATABASE {name}")
            stack.callback(admin.sql, f"DROP DATABASE {name} WITH (FORCE)")
            self.urls["postgres"] = url = f"{servers.postgres.rpartition('/')[0]}/{name}"
            self.databases["postgres"] = stack.enter_context(closing(Postgres(url)))
        if "sqlite" in application.stores:
            self.urls["sqlite"] = url = f"sqlite:///{folder}/shop.db"
            self.databases["sqlite"] = stack.enter_context(closing(Sqlite(url)))
        if "redis" in application.stores:
            self.urls["redis"], self.redis = servers.redis, stack.enter_context(closing(Redis(servers.redis)))
        if "mail" in application.stores:
            self.urls["mail"] = stack.enter_context(mail_server(self.delivered))
        for store, database in self.databases.items():
            for statement in self._schema(store):
                database.sql(statement)

    def flags(self) -> list[str]:
        """What `probe` is told of the wires and the witnesses."""
        application, flags = self.application, list[str]()
        for store, url in self.urls.items():
            is_tcp = store == "redis" and application.client.through_tcp
            shown = f"tcp://{url.split('/')[2]}" if is_tcp else url
            flags += [] if store == "sqlite" else ["--upstream", f"{store}={shown}"]
        if application.db != "none":
            flags += ["--db", self.urls[application.db]]
        if application.tables:
            flags += ["--tables", ",".join(s.name for s in application.steps if s.store == application.db)]
        return flags + (["--count", self._count()] if application.count != "none" else [])

    def order(self, token: str, ending: Ending, *, whole: bool = False) -> Order:
        """What an order left: all of it, or what is watched. If nothing is, a verdict answers for all."""
        application = self.application
        watched = [application.steps[index] for index in application.covered]
        steps = application.steps if whole or not watched else watched
        standing = [self._standing(step, token) for step in steps]
        if application.db != "none" and not application.tables:
            standing += [[self._rows(application.db, name, token)] for name in self._markers(application.db)]
        return Order(standing, 0, ending)

    def _standing(self, step: Action, token: str) -> list[int]:
        if step.store == "mail":
            return [self.delivered[token, step.name, name] for name in step.recipients]
        if step.store in DATABASES:
            return [self._rows(step.store, step.name, token)]
        name = key(self.application.number, step.name)
        if step.how in _SUMMED:
            return [int(self.redis.call("GET", f"{name}:{token}") or 0) // AMOUNT]
        return [self.redis.call("LRANGE", name, "0", "-1").count(token)]

    def _rows(self, store: str, table: str, token: str) -> int:
        """How often a table names an order: in rows of its own, or in a wallet's list."""
        texts = self.databases[store].sql(f"SELECT {self.application.columns[0]} FROM {table}")
        return " ".join(texts).split().count(token)

    def _markers(self, store: str) -> list[str]:
        """The tables that gain one row for each order, and are no step's effect."""
        steps, habits = self.application.steps, self.application.client
        names = [step.claims for step in steps if step.claims and step.store == store]
        if (habits.record, habits.home) == ("home", store):
            held = [False, *(step.holds_next for step in steps)]
            names += [step.record for step, is_held in zip(steps, held, strict=False) if not is_held]
        return names

    def _schema(self, store: str) -> Iterator[str]:
        (ref, amount, tries, time), habits = self.application.columns, self.application.client
        serial = f"id {'serial' if store == 'postgres' else 'integer'} PRIMARY KEY"
        for step in (each for each in self.application.steps if each.store == store):
            if step.how == "row":
                yield f"CREATE TABLE {step.name} ({serial}, {ref} text{' UNIQUE' * (step.guard == 'unique')})"
            else:
                yield f"CREATE TABLE {step.name} ({serial}, {ref} text, {amount} integer)"
                yield f"INSERT INTO {step.name} ({ref}, {amount}) VALUES ('', 1000)"
        for name in self._markers(store):
            yield f"CREATE TABLE {name} ({ref} text PRIMARY KEY)"
        if habits.home == store and habits.log:
            yield f"CREATE TABLE {habits.log} ({serial}, {ref} text)"
        for name, column in ((habits.counter, tries), (habits.heartbeat, time)):
            if habits.home == store and name:
                yield f"CREATE TABLE {name} ({column} bigint)"
                yield f"INSERT INTO {name} VALUES (0)"

    def _count(self) -> str:
        application = self.application
        counts = {
            step.name: f"{'summed' if step.how in _SUMMED else 'listed'}"
            f'("{key(application.number, step.name)}", ARGV[1])'
            for step in application.steps
            if step.store == "redis"
        }
        named = ", ".join(f"{name} = {count}" for name, count in counts.items())
        result = f"cjson.encode({{{named}}})" if len(counts) > 1 else next(iter(counts.values()))
        script = " ".join(f"{_COUNTERS} return {result}".split())
        whose = '"$IRREVON_RUN"' if application.count == "per-order" else "'*'"
        return f"{shlex.join(['redis-cli', '-u', self.urls['redis'], 'EVAL', script, '0'])} {whose}"
