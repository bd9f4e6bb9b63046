"""Holds a command's answers against those that an earlier release gave."""

import json
import shlex
from pathlib import Path

import pytest

ANY = "..."


def read(path):
    return Path(path).read_text(encoding="utf-8")


def assert_holds(found, recorded, where):
    """`found` may have more keys. `ANY` is any value or, at the end of a list, any further items."""
    if recorded == ANY:
        return
    if isinstance(recorded, dict):
        assert isinstance(found, dict), where
        for key, value in recorded.items():
            assert key in found, f"{where} has lost {key!r}"
            assert_holds(found[key], value, f"{where}.{key}")
    elif isinstance(recorded, list):
        assert isinstance(found, list), where
        if recorded[-1:] == [ANY]:
            recorded, found = recorded[:-1], found[: len(recorded) - 1]
        assert len(found) == len(recorded), where
        for number, pair in enumerate(zip(found, recorded, strict=True)):
            assert_holds(*pair, f"{where}[{number}]")
    elif isinstance(recorded, float):
        assert found == pytest.approx(recorded, rel=1e-6, abs=1e-9), where
    else:
        assert found == recorded, where


def play_transcript(irrevon, path):
    for step in map(json.loads, read(path).splitlines()):
        printed = irrevon(*shlex.split(step["run"]), code=step["exit"])
        if "json" in step:
            assert_holds(json.loads(printed), step["json"], f"`{step['run']}`")
        for written, text in step.get("writes", {}).items():
            assert text in read(written), f"`{step['run']}` wrote {written} without {text!r}"
