"""Each wire's throughput, as a ratio to a direct connection in the same run.

Run: python benchmarks/wires/measure.py [SECONDS]
"""

import sys
from functools import partial

import on_redis
import postgres
import smtp

WIRES = {
    "smtp": smtp.rates,
    "postgresql": postgres.rates,
    "redis": on_redis.rates,
    "tcp": partial(on_redis.rates, scheme="tcp"),
}

if __name__ == "__main__":
    for name, rates in WIRES.items():
        direct, through = rates(float(sys.argv[1]) if sys.argv[1:] else 3)
        print(
            f"{name:<11} {direct:>7,.0f} a second directly, {through:>6,.0f} through: {through / direct:.2f}"
        )
