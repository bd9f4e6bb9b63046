"""What every request to a real service passes first: the safety rules, and the limits."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from irrevon_bench.drivers.live_keys import refuse_live_keys
from irrevon_bench.drivers.secrets import Secrets
from irrevon_bench.drivers.wires.base import Asked

MAX_WRITES = 500


class OverLimit(Exception):
    """Nothing more may be sent."""


def learn_request(secrets: Secrets, asked: Asked, ours: str = "") -> None:
    """Note a request's values, except those that we gave out in `ours`."""
    secrets.allow(asked.operation)
    secrets.learn(asked.credentials | asked.envelope | asked.fields, ours)
    secrets.learn_tokens(each for each in asked.address if each not in ours)


class Forecast(NamedTuple):
    """The writes that a plan has still to make. How many are sent again depends on what is tested."""

    planned: int  # with no retry
    usual: int
    enough: int  # with room for retries, and for trials that are added or played again


@dataclass
class Guard:
    max_writes: int = MAX_WRITES
    writes: int = 0
    secrets: Secrets = field(default_factory=Secrets)
    warn: Callable[[str], None] = lambda _: None
    _enough: int = 0  # a limit that lets the plan finish, once it is known

    def inspect(self, asked: Asked) -> None:
        learn_request(self.secrets, asked)
        refuse_live_keys(*asked.parts.values(), *asked.credentials.values())

    def foresee(self, forecast: Forecast) -> None:
        """Stop if the plan does not fit the limit, before writes are spent on it. Warn if it may not."""
        is_first = not self._enough
        planned, usual, enough = (self.writes + each for each in forecast)
        self._enough = self._enough or enough  # one hint for the whole run
        limit = f"and the limit is {self.max_writes:,}; {self._hint}"
        if planned > self.max_writes:
            raise OverLimit(f"the plan takes {planned:,} writes before any retry, {limit}")
        if is_first and usual > self.max_writes:
            self.warn(f"Warning: the plan may take about {usual:,} writes, {limit}.")

    @property
    def _hint(self) -> str:
        if not self._enough:
            return "raise --max-writes"
        enough = self._enough if self._enough > self.max_writes else 2 * self.max_writes
        return f"raise --max-writes to {enough}, which leaves room for retries"

    def spend_write(self) -> None:
        if self.writes >= self.max_writes:
            raise OverLimit(f"the limit of {self.max_writes:,} writes was reached; {self._hint}")
        self.writes += 1
