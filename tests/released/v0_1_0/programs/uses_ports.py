"""The values in `irrevon_bench.ports`, made by hand, as a unit test of an arm would make them."""

from irrevon_bench.ports import (
    Arm,
    Budget,
    Classification,
    Context,
    Declaration,
    Delivery,
    EffectClass,
    Hook,
    Outcome,
    Page,
    Payload,
    Record,
    Reply,
    Status,
    Store,
    StoreError,
)


def build(kind, **fields):
    """By keyword, and every field must read back."""
    value = kind(**fields)
    assert {name: getattr(value, name) for name in fields} == fields
    return value


def members(enum, **values):
    assert {name: enum[name] for name in values} == values


members(
    EffectClass,
    IDEMPOTENT="idempotent",
    REVERSIBLE="reversible",
    COMPENSABLE="compensable",
    IRREVERSIBLE="irreversible",
)
members(Outcome, DONE="done", RETRY="retry", REFUSED="refused", UNKNOWN="unknown")
members(Classification, UNIQUE="unique", DUPLICATE="duplicate", LOST="lost", ORPHANED="orphaned")
members(Status, NO_REPLY=0, OK=200, CREATED=201, ACCEPTED=202, KEY_MISMATCH=400, NOT_FOUND=404)
members(Status, NOT_OFFERED=405, KEY_IN_FLIGHT=409, THROTTLED=429, SERVER_ERROR=500, UNAVAILABLE=503)

payload = build(Payload, effect_type="refund", args={"amount_cents": 5}, business_ids={"order_id": "A-1"})
assert payload == Payload("refund", {"amount_cents": 5}, {"order_id": "A-1"})
assert payload in {Payload.from_json(payload.json)}

build(
    Delivery,
    payload=payload,
    agent_key="k",
    operation_id="op",
    scope="main",
    authority_expires_at_ms=1,
    branch="main",
)
build(
    Declaration,
    tier="c2",
    effect_class=EffectClass.IRREVERSIBLE,
    key_window_ms=None,
    can_look_up=True,
    can_list=True,
    settle_ms=1000,
)
build(Budget, timeout_ms=1000, attempts=3, backoff_ms=100, lease_ms=3000)
assert build(Reply, status=Status.CREATED, effect_id="e", replayed=False) == Reply(Status.CREATED, "e")
record = build(Record, effect_id="e", payload=payload, reference=None, offset=False)
assert record == Record("e", payload, None)
assert build(Page, status=Status.OK, records=(record,), next=None) == Page(Status.OK, (record,))

codes = (0, 200, 201, 202, 400, 404, 405, 409, 429, 500, 503)
assert [code for code in codes if Reply(Status(code)).succeeded] == [200, 201, 202]
assert [code for code in codes if Reply(Status(code)).left_nothing] == [404, 405, 429]
assert issubclass(StoreError, OSError)


async def deliver(ctx: Context, delivery: Delivery) -> Outcome:
    return Outcome.UNKNOWN


async def note(ctx: Context) -> None:
    store: Store = ctx.store
    await store.put("ended", "yes")


hook: Hook = note
plain = build(Arm, name="plain", summary="", deliver=deliver)
assert (plain.on_restart, plain.on_end, plain.detects, plain.compensates) == (None, None, False, False)
build(
    Arm, name="a", summary="", deliver=deliver, on_restart=hook, on_end=hook, detects=True, compensates=True
)
