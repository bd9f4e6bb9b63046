"""How the time and memory of `probe --db` grow with rows that no trial touches.

Run: python benchmarks/database.py [ROWS ROWS] [--db URL]. The database of --db is overwritten.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import sqlalchemy as sa

PROGRAM = """
import sys, sqlalchemy as sa
with sa.create_engine(sys.argv[1]).begin() as db:
    insert = sa.text("INSERT INTO credits (ref) VALUES (:ref) ON CONFLICT DO NOTHING")
    if db.execute(insert, {"ref": sys.argv[2]}).rowcount:
        db.execute(sa.text("UPDATE wallets SET balance = balance + 500 WHERE id = 1"))
"""


def fill(url: str, rows: int) -> None:
    key = "INTEGER" if url.startswith("sqlite") else "SERIAL"
    numbers = f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})"
    with (engine := sa.create_engine(url)).begin() as db:
        for table, columns in (("credits", "ref TEXT UNIQUE"), ("wallets", "balance INTEGER")):
            db.execute(sa.text(f"DROP TABLE IF EXISTS {table}"))
            db.execute(sa.text(f"CREATE TABLE {table} (id {key} PRIMARY KEY, {columns})"))
            db.execute(sa.text(f"INSERT INTO {table} ({columns.split()[0]}) {numbers} SELECT i FROM n"))
    engine.dispose()


def probed(url: str, tables: str) -> tuple[float, float]:
    """The seconds and the peak megabytes of a probe."""
    flags = ["--db", url, "--tables", tables, "--faults", "redelivered,overlap", "--repeat", "8"]
    command = [sys.executable, "-m", "irrevon_bench", "probe", *flags, "--", sys.executable, "-c", PROGRAM]
    began_s = time.perf_counter()
    with subprocess.Popen([*command, url, "{run}"], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, "the program is sound"
    return time.perf_counter() - began_s, usage.ru_maxrss / 1024


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--db", metavar="URL")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        url, found = options.db or f"sqlite:///{Path(folder, 'shop.db')}", {}
        for rows in options.rows:
            fill(url, rows)
            found[rows] = {tables: probed(url, tables) for tables in ("credits", "wallets")}
    few, many = found[options.rows[0]], found[options.rows[-1]]
    for tables, what in (("credits", "rows are added"), ("wallets", "an amount moves")):
        (seconds, megabytes), (more_seconds, more_megabytes) = few[tables], many[tables]
        print(f"{what}: {seconds:.1f} s to {more_seconds:.1f} s ({more_seconds / seconds:.2f}),", end=" ")
        print(f"{megabytes:.0f} MB to {more_megabytes:.0f} MB ({more_megabytes / megabytes:.2f})")
