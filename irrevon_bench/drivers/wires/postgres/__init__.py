"""PostgreSQL's wire. A step is a transaction that wrote, and it is held just before it commits."""

from irrevon_bench.drivers.wires.postgres.wire import PostgresWire

__all__ = ["PostgresWire"]
