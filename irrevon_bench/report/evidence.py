"""The evidence levels, in the words that every output uses."""

_MEANINGS = {
    "pilot": "no frozen plan; supports no claim",
    "registered": "frozen plan, development split",
    "confirmatory": "frozen plan, sealed holdout",
}


def statement(level: str) -> str:
    return f"Evidence: {level} ({_MEANINGS[level]})."
