"""Randomness from SHA-256 counters, which no Python or NumPy release can change."""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from struct import Struct
from typing import TypeVar

T = TypeVar("T")
_WORDS = Struct(">4Q").unpack


def derive_seed(*parts: str | int) -> str:
    """The first 8 bytes of SHA-256 over the parts joined by 0x1F, as a `0x…` string."""
    return "0x" + sha256("\x1f".join(map(str, parts)).encode()).hexdigest()[:16]


def run_seed(master_seed: str, cell: str, replicate: int) -> str:
    """The arm is no input, so every arm meets the same trials."""
    return derive_seed(master_seed, "irrevon-bench/1", cell, replicate)


class Draws:
    """A stream of draws. Streams with another seed or purpose are independent of it."""

    __slots__ = ("_blocks", "_prefix", "_words")

    def __init__(self, seed: str, purpose: str) -> None:
        self._prefix = f"{seed}\x1f{purpose}\x1f"
        self._blocks = 0
        self._words: list[int] = []

    def below(self, limit: int) -> int:
        if not self._words:
            self._words += _WORDS(sha256(f"{self._prefix}{self._blocks}".encode()).digest())
            self._blocks += 1
        return self._words.pop() % limit

    def within(self, span: tuple[int, int]) -> int:
        return span[0] + self.below(span[1] - span[0] + 1)

    def fraction(self) -> float:
        return self.below(2**53) / 2**53

    def choice(self, options: Sequence[T]) -> T:
        return options[self.below(len(options))]

    def weighted(self, weights: Mapping[T, int]) -> T:
        point = self.below(sum(weights.values()))
        for option, weight in weights.items():
            if (point := point - weight) < 0:
                return option
        raise AssertionError("the point lies below the total weight")


def worker_draws(trial_seed: str, worker: int) -> Draws:
    """An arm's randomness. Each worker has its own, so it is the same in one process or in many."""
    return Draws(trial_seed, f"arm/{worker}")
