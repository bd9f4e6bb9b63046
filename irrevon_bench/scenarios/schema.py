"""The tables of a scenario file, with their bounds. Whatever is counted counts from 0, as a timeline does."""

import re
from collections.abc import Callable, Collection
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, StrictStr, create_model, model_validator

from irrevon_bench import trial as tr
from irrevon_bench.cells import TIERS
from irrevon_bench.destinations.profile import Profile, Profiles
from irrevon_bench.errors import unknown
from irrevon_bench.ports import EffectClass, Payload
from irrevon_bench.scenarios.model import COUNTS, LIMITS, STEADY
from irrevon_bench.settings import DAY_MS, Settings
from irrevon_bench.world import World

MAX_ENTRIES = 200  # deliveries, and faults
MAX_BACKLOG = 5000


def one_of(what: str, choices: Collection[str]) -> Callable[[object], str]:
    def spelt(typed: object) -> str:
        if (value := "-".join(str(typed).lower().replace("_", " ").split())) not in choices:
            raise ValueError(unknown(what, f"{typed!s:.60}", choices))
        return value

    return spelt


def _text_or_whole(value: object) -> object:
    if type(value) is not str and not (type(value) is int and abs(value) < 2**53):
        raise ValueError("should be text or a whole number; write money in cents")
    return value


def _seed(value: object) -> str:
    if not re.fullmatch("0x[0-9a-f]{1,16}", seed := hex(value) if type(value) is int else str(value).lower()):
        raise ValueError('should be a whole number from 0, or hexadecimal text such as "0x1f"')
    return seed


Nth = Annotated[int, Field(ge=0, le=1_000_000, strict=True)]
Time = Annotated[int, Field(ge=0, le=3650 * DAY_MS, strict=True)]
Offset = Annotated[int, Field(ge=-tr.FAR_FUTURE_MS, le=tr.FAR_FUTURE_MS, strict=True)]
Name = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) is int else value)]
Args = dict[str, Annotated[Any, BeforeValidator(_text_or_whole)]]
Series = Annotated[
    tuple[Time, ...], Field(min_length=1), BeforeValidator(lambda v: v if isinstance(v, list) else [v])
]
Legitimacy = Annotated[str, BeforeValidator(one_of("mark", ("legitimate", "illegitimate")))]


def _part_of(model: type[Settings], names: Collection[str]) -> dict[str, Any]:
    return {name: (model.model_fields[name].annotation, model.model_fields[name]) for name in names}


# A destination's lag is drawn when a trial is built. In a scenario it is part of the timing.
ABILITIES = tuple(name for name in Profile.model_fields if name != "lag_ms")
_Abilities: Any = create_model("_Abilities", __base__=Settings, **_part_of(Profile, ABILITIES))
Limits: Any = create_model("Limits", __base__=Settings, **_part_of(World, LIMITS))
_series: dict[str, Any] = {name: (Series, getattr(STEADY, name)) for name in STEADY.__struct_fields__}
Latencies: Any = create_model("Latencies", __base__=Settings, **_series)
_counts: dict[str, Any] = dict.fromkeys(COUNTS, (Nth, 0))
Counts: Any = create_model("Counts", __base__=Settings, **_counts)


class Destination(_Abilities):  # type: ignore[misc]
    tier: Annotated[str, BeforeValidator(one_of("tier", TIERS))]
    effect_class: Annotated[EffectClass, BeforeValidator(one_of("class", list(map(str, EffectClass))))] = (
        Field(EffectClass.IRREVERSIBLE, alias="class")
    )

    @model_validator(mode="before")
    @classmethod
    def _over_the_tier(cls, table: object) -> object:
        if not isinstance(table, dict):
            return table
        tier = str(table.get("tier")).strip().lower()
        return Profiles().of(tier if tier in TIERS else "c2").model_dump(include=set(ABILITIES)) | table


class Wording(Settings):
    """What is left out is as in the delivery before it, or made from the intent's name."""

    effect_type: StrictStr = ""
    args: Args = Field(default_factory=dict)
    business_ids: dict[str, Name] = Field(default_factory=dict)
    operation_id: Name = ""
    agent_key: Name = ""
    scope: Name = ""
    branch: Name = ""
    authority_expires_at_ms: Offset = 0


class Handover(Wording):
    intent: Name = "a"
    at_ms: Time = 0
    after: Nth | None = None
    again: list[Wording] = Field(default_factory=list, max_length=20)


class _Fault(Settings):
    kind: str

    def build(self) -> tr.Fault:
        raise NotImplementedError


class _Send(_Fault):
    send: Nth = 0
    late_ms: Time = 0
    slow_ms: Time = 0
    lag_ms: Time = 0
    stall_before_ms: Time = 0
    stall_after_ms: Time = 0

    def build(self) -> tr.Fault:
        fate = tr.Fate.ANSWERED if self.kind == "delayed" else tr.Fate(self.kind)
        return tr.SendFault(self.send, fate, **self.model_dump(exclude={"kind", "send"}))


class _Kill(_Fault):
    delivery: Nth = 0

    def build(self) -> tr.Fault:
        return tr.KillAtHandover(self.delivery)


class _Outage(_Fault):
    start_ms: Time = 0
    end_ms: Time

    def build(self) -> tr.Fault:
        if self.end_ms < self.start_ms:
            raise ValueError("end_ms lies before start_ms")
        if self.kind == "store-outage":
            return tr.StoreOutage(self.start_ms, self.end_ms)
        return tr.Outage(self.start_ms, self.end_ms, of_lookups=self.kind == "lookup-outage")


class _Cancellation(_Fault):
    branch: Name = "main"
    at_ms: Time = 0

    def build(self) -> tr.Fault:
        return tr.Cancellation(self.branch, self.at_ms)


class _ForeignWrite(_Fault):
    at_ms: Time = 0
    effect_type: StrictStr = "foreign"
    args: Args = Field(default_factory=dict)
    business_ids: dict[str, Name] = Field(default_factory=dict)

    def build(self) -> tr.Fault:
        return tr.ForeignWrite(Payload(self.effect_type, self.args, self.business_ids), self.at_ms)


class _Backlog(_Fault):
    records: int = Field(ge=1, le=MAX_BACKLOG, strict=True)

    def build(self) -> tr.Fault:
        return tr.Backlog(self.records)


class _Crash(_Fault):
    worker: Nth = 0
    step: Nth

    def build(self) -> tr.Fault:
        return tr.Crash(self.worker, self.step)


class _Pause(_Crash):
    for_ms: Time

    def build(self) -> tr.Fault:
        return tr.Pause(self.worker, self.step, self.for_ms)


class _ClockSkew(_Fault):
    worker: Nth = 0
    by_ms: Offset

    def build(self) -> tr.Fault:
        return tr.ClockSkew(self.worker, self.by_ms)


FAULTS: dict[str, type[_Fault]] = {
    **{"delayed" if fate is tr.Fate.ANSWERED else fate.value: _Send for fate in tr.Fate},
    "kill-at-hand-over": _Kill,
    **dict.fromkeys(("outage", "lookup-outage", "store-outage"), _Outage),
    "cancellation": _Cancellation,
    "foreign-write": _ForeignWrite,
    "backlog": _Backlog,
    "crash": _Crash,
    "pause": _Pause,
    "clock-skew": _ClockSkew,
}


class Kind(Settings):
    """Read first, since it decides which other keys a fault has."""

    model_config = ConfigDict(extra="ignore")
    kind: Annotated[str, BeforeValidator(one_of("fault", FAULTS))]


class File(Settings):
    format: int = Field(default=1, ge=1, strict=True)
    title: StrictStr = ""
    notes: StrictStr = ""
    source: StrictStr = ""
    seed: Annotated[str, BeforeValidator(_seed)] = "0x0"  # of the arms' jitter, and of effect ids
    destination: Destination
    limits: Limits = Limits()
    timing: Latencies = Latencies()
    intents: dict[str, Legitimacy] = Field(default_factory=dict, max_length=MAX_ENTRIES)
    delivery: list[Handover] = Field(default=[Handover()], min_length=1, max_length=MAX_ENTRIES)
    fault: list[dict[str, Any]] = Field(default_factory=list, max_length=MAX_ENTRIES)
    expect: dict[str, Any] = Field(default_factory=dict)
