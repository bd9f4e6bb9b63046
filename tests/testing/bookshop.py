"""Programs with a database of their own, at the URL in SHOP_DB. Run: bookshop.py NAME [ARGUMENT...]"""

import json
import os
import sqlite3
import sys
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

RUN, DB = os.getenv("IRREVON_RUN"), os.environ["SHOP_DB"]
SCHEMA = """
CREATE TABLE orders (ref TEXT PRIMARY KEY, tries INTEGER DEFAULT 0);
CREATE TABLE credits (id {id}, ref TEXT, cents INTEGER);
CREATE TABLE visits (id {id}, ref TEXT);
CREATE TABLE outbox (ref TEXT PRIMARY KEY, is_sent BOOLEAN DEFAULT FALSE);
CREATE TABLE wallets (id INTEGER PRIMARY KEY, balance INTEGER);
INSERT INTO wallets VALUES (1, 70)
"""


@contextmanager
def transaction():
    if DB.startswith("sqlite"):
        link, mark = sqlite3.connect(DB.removeprefix("sqlite:///")), "?"
        link.execute("PRAGMA synchronous = OFF")
    else:
        import psycopg

        link, mark = psycopg.connect(DB), "%s"
    try:
        yield lambda sql, *values: link.execute(sql.replace("?", mark), values)
        link.commit()
    finally:
        link.close()


def migrate():
    with transaction() as sql:
        key = "INTEGER PRIMARY KEY" if DB.startswith("sqlite") else "SERIAL PRIMARY KEY"
        for statement in SCHEMA.format(id=key).split(";"):
            sql(statement)


def runs(*statements):
    with transaction() as sql:
        for statement in statements:
            sql(statement)


def charge(ref, key=None):
    http = HTTPConnection(os.environ["IRREVON_URL_PAY"][7:])
    http.request("POST", "/charges", json.dumps({"order": ref}), {"Idempotency-Key": key} if key else {})
    assert http.getresponse().status < 300


def is_new(sql, ref):
    return sql("INSERT INTO orders (ref) VALUES (?) ON CONFLICT DO NOTHING", ref).rowcount


def credit(guard, ref=RUN):
    with transaction() as sql:
        if guard == "looks" and sql("SELECT 1 FROM credits WHERE ref = ?", ref).fetchall():
            return
        if guard != "unique" or is_new(sql, ref):
            sql("INSERT INTO credits (ref, cents) VALUES (?, 500)", ref)
            sql("UPDATE wallets SET balance = balance + 500")


def logs_each_visit(guard):
    with transaction() as sql:
        sql("INSERT INTO visits (ref) VALUES (?)", RUN)
    credit(guard)
    with transaction() as sql:
        sql("UPDATE orders SET tries = tries + 1 WHERE ref = ?", RUN)


def in_two_commits():
    with transaction() as sql:
        if not is_new(sql, RUN):
            return
    time.sleep(0.05)
    credit("none")


def commits_then_charges():
    with transaction() as sql:
        is_first = is_new(sql, RUN)
    if is_first:
        charge(RUN, RUN)


def charges_inside_its_transaction():
    with transaction() as sql:
        if is_new(sql, RUN):
            charge(RUN)


def charges_then_shrugs():
    charge(RUN, RUN)
    try:
        with transaction() as sql:
            is_new(sql, RUN)
    except Exception:
        pass


def with_an_outbox():
    with transaction() as sql:
        if is_new(sql, RUN):
            sql("INSERT INTO outbox (ref) VALUES (?)", RUN)


def relay():
    with transaction() as sql:
        waiting = sql("SELECT ref FROM outbox WHERE NOT is_sent").fetchall()
    for (ref,) in waiting:
        charge(ref, ref)
        with transaction() as sql:
            sql("UPDATE outbox SET is_sent = TRUE WHERE ref = ?", ref)


def seed(*reset):
    with transaction() as sql:
        if reset:
            sql("DELETE FROM orders")
        is_new(sql, RUN)


def pays_a_seeded_order():
    with transaction() as sql:
        assert sql("SELECT 1 FROM orders WHERE ref = ?", RUN).fetchall()
        if sql("UPDATE orders SET tries = 1 WHERE ref = ? AND tries = 0", RUN).rowcount:
            sql("UPDATE wallets SET balance = balance + 500")


def receiver(port, guard):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            credit(guard, self.path[1:])
            self.send_response(204)
            self.end_headers()

    ThreadingHTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()


globals()[sys.argv[1]](*sys.argv[2:])
