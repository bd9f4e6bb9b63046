"""From a scenario to the shortest file that reads back as it: defaults are left out."""

from collections.abc import Mapping
from string import ascii_lowercase
from typing import Any

import tomli_w
from msgspec.structs import asdict

from irrevon_bench import trial as tr
from irrevon_bench.destinations.profile import Profiles
from irrevon_bench.ports import Delivery, EffectClass, Payload
from irrevon_bench.scenarios.model import LIMITS, STEADY, Scenario
from irrevon_bench.scenarios.reading import usual_wording
from irrevon_bench.scenarios.schema import ABILITIES
from irrevon_bench.version import SCENARIO_FORMAT
from irrevon_bench.world import World


def to_toml(scenario: Scenario) -> str:
    trial, declaration = scenario.trial, scenario.declaration
    names = ascii_lowercase[: len(trial.intents)]
    about = {"title": scenario.title, "notes": scenario.notes, "source": scenario.source, "seed": trial.seed}
    abilities = _changed(
        {"class": declaration.effect_class.value, **scenario.profile.model_dump(include=set(ABILITIES))},
        {"class": EffectClass.IRREVERSIBLE, **Profiles().of(declaration.tier).model_dump()},
    )
    marks = {
        name: "il" * (not each.legitimate) + "legitimate"
        for name, each in zip(names, trial.intents, strict=True)
    }
    sections = [
        _lines({"format": SCENARIO_FORMAT, **{k: v for k, v in about.items() if v not in ("", "0x0")}}),
        _table("[destination]", {"tier": declaration.tier, **abilities}),
        _table("[limits]", _changed(scenario.world.model_dump(include=set(LIMITS)), World().model_dump())),
        _table("[timing]", _changed(asdict(trial.timing), asdict(STEADY))),
        _table("[intents]", marks),
    ]
    for handover in trial.handovers:
        when = _changed({"at_ms": handover.delay_ms, "after": handover.follows}, {"at_ms": 0, "after": None})
        first, *later = wordings = list(map(_wording, handover.deliveries))
        name = names[handover.intent]
        sections.append(
            _table("[[delivery]]", {"intent": name, **when, **_changed(first, usual_wording(name))})
        )
        sections += [
            "[[delivery.again]]\n" + _lines(_changed(*pair)) for pair in zip(later, wordings, strict=False)
        ]
    sections += [_table("[[fault]]", _fault(fault)) for fault in trial.faults]
    sections.append(_table("[expect]", scenario.expected))
    sections += [_table(f"[expect.{_key(arm)}]", counts) for arm, counts in scenario.expected_of.items()]
    return "\n".join(filter(None, sections))


def _fault(fault: tr.Fault) -> dict[str, Any]:
    fields = asdict(fault)
    match fault:
        case tr.SendFault():
            kind = "delayed" if fault.fate is tr.Fate.ANSWERED else fault.fate.value
            return {
                "kind": kind,
                "send": fault.nth,
                **{k: v for k, v in fields.items() if k.endswith("_ms") and v},
            }
        case tr.KillAtHandover():
            fields = {"delivery": fault.nth}
        case tr.Outage():
            return {"kind": "lookup-" * fields.pop("of_lookups") + "outage", **fields}
        case tr.ForeignWrite():
            fields = {"at_ms": fault.at_ms, **_payload(fault.payload)}
    return {"kind": fault.__struct_config__.tag, **fields}


def _wording(delivery: Delivery) -> dict[str, Any]:
    fields = asdict(delivery)
    return _payload(fields.pop("payload")) | fields


def _payload(payload: Payload) -> dict[str, Any]:
    return {
        "effect_type": payload.effect_type,
        "args": dict(payload.args),
        "business_ids": dict(payload.business_ids),
    }


def _changed(values: Mapping[str, Any], usual: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value != usual[key]}


def _table(header: str, values: Mapping[str, Any]) -> str:
    return f"{header}\n{_lines(values)}" if values else ""


def _lines(values: Mapping[str, Any]) -> str:
    return "".join(f"{_key(key)} = {_inline(value)}\n" for key, value in values.items())


def _inline(value: object) -> str:
    """The library quotes and escapes. It would spread a list or a table over many lines."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(_inline, value))}]" if value[1:] else _inline(value[0])
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_key(key)} = {_inline(each)}' for key, each in value.items())} }}"
    return tomli_w.dumps({"v": value}).removeprefix("v = ").rstrip()


def _key(name: str) -> str:
    return tomli_w.dumps({name: 0}).removesuffix(" = 0\n")
