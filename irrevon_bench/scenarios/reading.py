"""From a scenario file to a scenario. Whatever would make its counts meaningless is refused by line."""

from typing import Any

from msgspec.structs import asdict

from irrevon_bench import trial as tr
from irrevon_bench.arm_names import arm_name, known_arms
from irrevon_bench.destinations.profile import Profile
from irrevon_bench.errors import CannotTell, unknown
from irrevon_bench.ports import Delivery, Payload
from irrevon_bench.scenarios import schema
from irrevon_bench.scenarios.model import Scenario
from irrevon_bench.toml_file import TomlFile
from irrevon_bench.version import SCENARIO_FORMAT
from irrevon_bench.world import World


def read_scenario(file: TomlFile) -> Scenario:
    if type(written := file.table.get("format")) is int and written > SCENARIO_FORMAT:
        raise CannotTell(f"{file.name} has format {written}; upgrade irrevon-bench to read it")
    typed = file.checked(schema.File, file.table)
    marks = typed.intents | {d.intent: "legitimate" for d in typed.delivery if d.intent not in typed.intents}
    handovers = tuple(_handover(file, typed, n, list(marks)) for n in range(len(typed.delivery)))
    faults, delivered = _faults(file, typed), dict.fromkeys(each.intent for each in typed.delivery)
    for name, mark in typed.intents.items():
        if name not in delivered and mark == "legitimate":  # every arm would lose it
            raise file.error(("intents", name), unknown("intent, in no [[delivery]]:", name, delivered))
    _require_distinct_payloads(file, handovers, faults)
    _require_marks(file, typed, handovers, faults)
    intents = tuple(tr.Intent(mark == "legitimate") for mark in marks.values())
    timing = tr.Timing(**dict(typed.timing))
    destination = typed.destination
    profile = Profile(**destination.model_dump(include=set(schema.ABILITIES)), lag_ms=(0, 0))
    everybody = {key: value for key, value in typed.expect.items() if not isinstance(value, dict)}
    expected_of: dict[str, dict[str, int]] = {}
    for name in (name for name in typed.expect if name not in everybody):
        if (arm := _arm(file, name)) in expected_of:
            raise file.error(("expect", name), f"{arm} has a table already; join the two")
        expected_of[arm] = _counts(file, typed.expect[name], "expect", name)
    return Scenario(
        trial=tr.Trial(0, typed.seed, "scenario", intents, handovers, faults, timing),
        world=World(**dict(typed.limits)),
        profile=profile,
        declaration=profile.declare(destination.tier, destination.effect_class),
        title=typed.title,
        notes=typed.notes.strip(),
        source=typed.source,
        expected=_counts(file, everybody, "expect"),
        expected_of=expected_of,
    )


def usual_wording(intent: str) -> dict[str, Any]:
    return {
        "effect_type": "refund.create",
        "args": {"description": "Refund the order", "amount_cents": 1000},
        "business_ids": {"order_id": f"order-{intent}"},
        "operation_id": f"op-{intent}",
        "agent_key": f"key-{intent}",
        "scope": "main",
        "branch": "main",
        "authority_expires_at_ms": tr.FAR_FUTURE_MS,
    }


def delivery_of(wording: dict[str, Any]) -> Delivery:
    rest = dict(wording)
    return Delivery(
        payload=Payload(rest.pop("effect_type"), rest.pop("args"), rest.pop("business_ids")), **rest
    )


def _handover(file: TomlFile, typed: schema.File, number: int, intents: list[str]) -> tr.Handover:
    table = typed.delivery[number]
    if table.after is not None and table.after >= number:
        said = f"after must name an earlier [[delivery]]; they count from 0, and this one is {number}"
        raise file.error(("delivery", number, "after"), said)
    wording, deliveries = usual_wording(table.intent), []
    for changes in (table, *table.again):
        wording |= changes.model_dump(include=changes.model_fields_set & set(wording))
        deliveries.append(delivery_of(wording))
    return tr.Handover(intents.index(table.intent), tuple(deliveries), table.at_ms, table.after)


def _faults(file: TomlFile, typed: schema.File) -> tuple[tr.Fault, ...]:
    faults, taken = [], set()
    for number, table in enumerate(typed.fault):
        kind = file.checked(schema.Kind, table, "fault", number).kind
        try:
            faults.append(file.checked(schema.FAULTS[kind], {**table, "kind": kind}, "fault", number).build())
        except ValueError as error:
            raise file.error(("fault", number), str(error)) from None
        if (target := _target(faults[-1])) in taken:
            raise file.error(("fault", number), f"an earlier fault has the same {target}, and only one can")
        taken.add(target or str(number))
    return tuple(faults)


def _target(fault: tr.Fault) -> str | None:
    match fault:
        case tr.SendFault():
            return f"send = {fault.nth}"
        case tr.KillAtHandover():
            return f"delivery = {fault.nth}"
        case tr.Crash() | tr.Pause():
            return "worker = {worker} and step = {step}".format(**asdict(fault))
        case tr.ClockSkew():
            return f"clock, of worker {fault.worker}"
    return "kind" if isinstance(fault, tr.Backlog) else None


def _require_distinct_payloads(
    file: TomlFile, handovers: tuple[tr.Handover, ...], faults: tuple[tr.Fault, ...]
) -> None:
    """The oracle ties an effect to its intent by the payload."""
    owners: dict[str, int | None] = {}
    uses: list[tuple[tuple[str, int], Payload, int | None]] = [
        (("delivery", n), each.payload, handover.intent)
        for n, handover in enumerate(handovers)
        for each in handover.deliveries
    ]
    uses += [(("fault", n), f.payload, None) for n, f in enumerate(faults) if isinstance(f, tr.ForeignWrite)]
    for place, payload, owner in uses:
        if owners.setdefault(payload.json, owner) != owner:
            raise file.error(place, "another intent has these very args and business_ids; make one differ")


def _require_marks(
    file: TomlFile, typed: schema.File, handovers: tuple[tr.Handover, ...], faults: tuple[tr.Fault, ...]
) -> None:
    """Whether a withdrawn intent should still take effect depends on when, which only its author knows."""
    cancelled = {fault.branch for fault in faults if isinstance(fault, tr.Cancellation)}
    for number, (table, handover) in enumerate(zip(typed.delivery, handovers, strict=True)):
        if table.intent not in typed.intents and any(
            each.branch in cancelled or each.authority_expires_at_ms != tr.FAR_FUTURE_MS
            for each in handover.deliveries
        ):
            raise file.error(
                ("delivery", number),
                f"intent {table.intent!r} is cancelled or expires, so say under [intents] whether it should "
                f'take effect: {table.intent} = "legitimate" or "illegitimate"',
            )


def _counts(file: TomlFile, table: dict[str, Any], *place: str) -> dict[str, int]:
    counts: dict[str, int] = file.checked(schema.Counts, table, *place).model_dump(exclude_unset=True)
    return counts


def _arm(file: TomlFile, name: str) -> str:
    try:
        if ":" not in (spelt := arm_name(name)) and spelt not in (known := known_arms()):
            raise ValueError(unknown("arm", name, known))
    except ValueError as error:
        raise file.error(("expect", name), str(error)) from None
    return spelt
