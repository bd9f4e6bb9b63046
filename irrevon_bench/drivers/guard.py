"""What every request to a real service passes first: the safety rules, and the limits."""

from dataclasses import dataclass, field

from irrevon_bench.drivers.live_keys import refuse_live_keys
from irrevon_bench.drivers.secrets import Secrets
from irrevon_bench.drivers.wires.base import Asked

MAX_WRITES = 500


class OverLimit(Exception):
    """Nothing more may be sent."""


def learn_request(secrets: Secrets, asked: Asked, ours: str = "") -> None:
    """Note a request's values, except those that we gave out in `ours`."""
    secrets.allow(asked.operation)
    secrets.learn(asked.envelope | asked.fields, ours)
    secrets.learn_tokens(each for each in asked.address if each not in ours)


@dataclass
class Guard:
    max_writes: int = MAX_WRITES
    writes: int = 0
    secrets: Secrets = field(default_factory=Secrets)

    def inspect(self, asked: Asked) -> None:
        learn_request(self.secrets, asked)
        refuse_live_keys(*asked.parts.values())

    def spend_write(self) -> None:
        if self.writes >= self.max_writes:
            raise OverLimit(f"the limit of {self.max_writes:,} writes was reached; raise --max-writes")
        self.writes += 1
