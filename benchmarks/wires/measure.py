"""Each wire's throughput, as a ratio to a direct connection in the same run.

Run: python benchmarks/wires/measure.py [SECONDS]
"""

import sys
from importlib import import_module

WIRES = {"smtp": "smtp", "postgresql": "postgres", "redis": "redis_wire", "tcp": "tcp"}

if __name__ == "__main__":
    for name, module in WIRES.items():
        direct, through = import_module(module).rates(float(sys.argv[1]) if sys.argv[1:] else 3)
        print(
            f"{name:<11} {direct:>7,.0f} a second directly, {through:>6,.0f} through: {through / direct:.2f}"
        )
