"""The intent ledger of a real program: the writes that two fault-free runs agree on."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from irrevon_bench.drivers.wires.base import ID, RUN, Answer, Asked, is_word, leaf

# Two runs may agree on these by chance: a time within one second, or an id that a fresh service gives again.
_PASSING_VALUE = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ][\d:.+Z-]+)?|\d\d:\d\d:[\d.]+|\d{9,}(?:\.\d+)?|(?=[a-f-]{0,36}\d)[\da-f-]{16,}"
)
_PASSING_NAME = re.compile(
    r"(?i:(^|[_-])(id|key|token|nonce|time|timestamp|ts|at|date|pid|attempts?|retry|retries|try)$)|[a-z](Id|At)$"
)
_ID = re.compile(r"(?i:^(id|sid|uuid|guid|number|location|ts|arn)$|[_-](id|sid|uuid|arn)$)|[a-z](Id|ID|Arn)$")
_OF_THE_CALL = re.compile(r"^x?.?(req|request|trace|span|correlation|session|log).?id$", re.IGNORECASE)
_NUMBERED_WORD = re.compile(r"[a-z_-]{3,}\d")
_PREFIXED_ID = re.compile(r"[a-z]{1,6}[_-]?[a-z]?\d\w*")


class Write(NamedTuple):
    """A write that succeeded in a fault-free run."""

    asked: Asked
    answer: Answer
    run: str


class Disagreement(Exception):
    """The two fault-free runs did not make the same writes."""


@dataclass(frozen=True)
class Step:
    number: int  # from 0
    example: Asked
    path: tuple[str, ...]  # with its ids masked
    stable: dict[str, str]  # the fields that tell what it asks for
    id_field: str | None  # where its reply names what it made
    detail: str = ""  # what tells it from similar steps

    @property
    def label(self) -> str:
        return f"{self.example.line_with(self.path)} {self.detail}".strip()

    @property
    def masked(self) -> list[str]:
        return [name for name in self.example.fields if name not in self.stable]

    def fits(self, asked: Asked) -> bool:
        """Whether the request asks for this step. It may add fields of its own."""
        return (
            _kind(asked) == _kind(self.example)
            and all(
                mine == theirs or (mine == ID and _may_be_ids(example, theirs))
                for mine, example, theirs in zip(self.path, self.example.address, asked.address, strict=True)
            )
            and all(_lasting(asked.fields.get(name, "\0")) == value for name, value in self.stable.items())
        )

    def likeness(self, asked: Asked) -> tuple[int, int]:
        return _likeness(self.example, asked), len(self.stable)


def fix_steps(first: Sequence[Write], second: Sequence[Write]) -> list[Step]:
    """Pair the writes of two runs, in whatever order they came."""
    steps, unpaired = list[Step](), list(second)
    for write in first:
        partners = [other for other in unpaired if _may_pair(write.asked, other.asked)]
        if not partners:
            break
        partner = max(partners, key=lambda other: _likeness(write.asked, other.asked))
        unpaired = [other for other in unpaired if other is not partner]
        steps.append(_step(len(steps), write, partner))
    if unpaired or len(steps) < len(first):
        raise Disagreement(f"the first made {_listed(first)}, and the second {_listed(second)}")
    return [replace(step, detail=_detail(step, steps)) for step in steps]


def id_fields(asked: Asked, answer: Answer, run: str) -> list[str]:
    """The fields of a reply that may name what its request made, the likeliest first."""
    echoes = {*asked.address, *asked.fields.values(), *asked.envelope.values()}
    chosen = {asked.fields.get("id"), *(asked.address if asked.names_its_target else ())}
    names = [
        name
        for name, value in answer.fields.items()
        if _ID.search(leaf(name)) and not _OF_THE_CALL.search(leaf(name)) and value not in ("", "null")
        if value.replace(run, RUN) not in echoes - chosen
    ]
    return sorted(names, key=lambda name: (leaf(name).lower() not in ("id", "sid"), name.count(".")))


def without_replays(writes: Sequence[Write]) -> list[Write]:
    """A request that was sent twice, and got the same id twice, is one write."""
    kept: dict[object, Write] = {}
    for place, write in enumerate(writes):
        names = id_fields(*write)
        asked = write.asked.verb, write.asked.address, *write.asked.fields.items()
        kept.setdefault((asked, write.answer.fields[names[0]]) if names else place, write)
    return list(kept.values())


def _step(number: int, one: Write, other: Write) -> Step:
    path = tuple(
        mine if mine == theirs and (is_word(mine) or mine == RUN or _NUMBERED_WORD.fullmatch(mine)) else ID
        for mine, theirs in zip(one.asked.address, other.asked.address, strict=True)
    )
    stable = {
        name: _lasting(value)
        for name, value in one.asked.fields.items()
        if _lasting(value) == _lasting(other.asked.fields.get(name, "\0"))
        and not (_PASSING_NAME.search(leaf(name)) or name == one.asked.key or _PREFIXED_ID.fullmatch(value))
    }
    # An id that two runs share names something older, such as the account.
    names = id_fields(*one)
    fresh = (n for n in names if other.answer.fields.get(n, one.answer.fields[n]) != one.answer.fields[n])
    return Step(number, one.asked, path, stable, next(fresh, None))


def _detail(step: Step, steps: Sequence[Step]) -> str:
    mine = step.example
    similar = [o.example for o in steps if (_kind(o.example), o.path) == (_kind(mine), step.path)]
    for name in step.stable:
        if any(other.fields.get(name) != mine.fields[name] for other in similar):
            return f"{name}={mine.fields[name]:.40}"
    place = next(n for n, each in enumerate(similar, 1) if each is mine)
    return f"({place} of {len(similar)})" if len(similar) > 1 else ""


def _kind(asked: Asked) -> tuple[object, ...]:
    return asked.upstream, asked.verb, asked.operation, len(asked.address)


def _may_pair(one: Asked, other: Asked) -> bool:
    return _kind(one) == _kind(other) and all(map(_may_be_ids, one.address, other.address))


def _may_be_ids(one: str, other: str) -> bool:
    return one == other or not (is_word(one) or is_word(other)) or len(one) == len(other) >= 8


def _likeness(one: Asked, other: Asked) -> int:
    same = 100 * sum(mine == theirs for mine, theirs in zip(one.address, other.address, strict=True))
    for name, value in one.fields.items():
        theirs = other.fields.get(name, "\0")
        same += 100 * (_lasting(value) == _lasting(theirs)) + (value == theirs)
    return same


def _lasting(value: str) -> str:
    return _PASSING_VALUE.sub("…", value)


def _listed(writes: Sequence[Write]) -> str:
    lines = Counter(write.asked.line for write in writes)
    return ", ".join(f"{count} × {line}" for line, count in list(lines.items())[:8]) or "no write"
