"""Whether two descriptions mean the same: the model's score for the pair reaches a fixed threshold.

The scores of the package's own texts are shipped, so a default run is offline and exact on any machine.
"""

import json
from functools import cache, lru_cache
from pathlib import Path

from irrevon_bench.baselines.meaning import model

PATH = Path(__file__).with_name("scores.jsonl")  # each line: two texts in sorted order, and their score
# The score with the least balanced error on the calibration texts; a test derives it again.
THRESHOLD = -320


def same_meaning(a: str, b: str) -> bool:
    """Whether two texts mean the same. Raises `CannotTell` if that needs a model that is missing."""
    return a == b or score(*sorted((a, b))) >= THRESHOLD


@lru_cache(maxsize=65_536)
def score(first: str, second: str) -> int:
    found = shipped().get((first, second))
    return model.score(first, second) if found is None else found


@cache
def shipped() -> dict[tuple[str, str], int]:
    return {(a, b): found for a, b, found in map(json.loads, PATH.read_text(encoding="ascii").splitlines())}
