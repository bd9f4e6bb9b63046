"""How many writes a second one redis-py client makes, directly and through the Redis or the TCP wire."""

import sys
import time
from pathlib import Path

import redis

from irrevon_bench.drivers.wires.base import Exchange
from irrevon_bench.drivers.wires.redis import RedisWire
from irrevon_bench.drivers.wires.tcp import TcpWire

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from servers_redis import redis_server
from wired import wired


def rates(seconds: float, scheme: str = "redis") -> tuple[float, float]:
    """Requests a second: directly, and through the wire, which describes each one and passes it on."""

    async def handle(exchange: Exchange) -> None:
        assert exchange.asked.fields
        await exchange.relay()

    def rate(url: str) -> float:
        with redis.Redis.from_url(url) as client:
            client.set("order:1", "new")
            count, began_s = 0, time.monotonic()
            while (passed_s := time.monotonic() - began_s) < seconds:
                client.set("order:1", "paid")
                count += 1
        return count / passed_s

    wire = {"redis": RedisWire, "tcp": TcpWire}[scheme]
    with redis_server() as url, wired(wire, url.replace("redis", scheme), handle) as bench:
        return rate(url), rate(bench.url.replace(scheme, "redis"))
