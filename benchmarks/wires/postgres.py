"""Transactions a second on a throwaway PostgreSQL, directly and through its wire."""

import asyncio
import runpy
import sys
from pathlib import Path

from irrevon_bench.drivers.processes.supervisor import Supervisor
from irrevon_bench.drivers.wires.postgres import PostgresWire

_CLIENT = """
import sys, time, psycopg
with psycopg.connect(sys.argv[1]) as db:
    db.execute("CREATE TEMP TABLE orders (id serial PRIMARY KEY, name text)")
    count, began_s = 0, time.monotonic()
    while (took_s := time.monotonic() - began_s) < float(sys.argv[2]):
        db.execute("SELECT name FROM orders WHERE id = %s", [count]).fetchall()
        db.execute("INSERT INTO orders (name) VALUES (%s)", [f"order-{count}"])
        db.commit()
        count += 1
print(count / took_s)
"""


def rates(seconds: float) -> tuple[float, float]:
    """Each transaction is a BEGIN, a read, an INSERT and a COMMIT, from one client in its own process."""
    postgres = runpy.run_path(str(Path(__file__).parents[2] / "tests/servers_postgres.py"))["postgres"]
    with postgres() as url:
        return asyncio.run(_rates(url, seconds))


async def _rates(url: str, seconds: float) -> tuple[float, float]:
    failures: list[Exception] = []
    wire = PostgresWire(lambda exchange: exchange.relay(), failures.append, Supervisor({}))
    front = await wire.open("db", url, 0)
    try:
        direct, proxied = [await _rate(each, seconds) for each in (url, front.url)]
    finally:
        await wire.close()
    assert not failures, failures
    return direct, proxied


async def _rate(url: str, seconds: float) -> float:
    client = await asyncio.create_subprocess_exec(
        sys.executable, "-c", _CLIENT, url, str(seconds), stdout=asyncio.subprocess.PIPE
    )
    return float((await client.communicate())[0])
