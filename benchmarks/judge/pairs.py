"""Draw a client and a service from a seed and a number.

Some services answer in a way that no observer could tell from an honest one's: they repeat their first answer
and still make a second effect, or deduplicate and still give a new id in a 201, or quietly drop an order
whose key an earlier order used. Such a step is drawn only with a count of its own. The measured rates
therefore say nothing of these services where they have no witness. Nor do they cover a service that is later
than `LATE_S`, or a client that fails with no fault.
"""

from dataclasses import dataclass, replace
from random import Random

LATE_S = 0.6
"""The longest that a service takes to show an effect."""

FAULTS = {
    "reply-lost": 4,
    "request-lost": 2,
    "commits-late": 4,
    "error-before": 1,
    "error-after": 2,
    **{f"gateway-{status}-{when}": 1 for status in (502, 503, 504) for when in ("before", "after")},
    "truncated-success": 3,
    "throttled": 1,
    "killed-before": 1,
    "killed-after": 4,
    "killed-after-reply": 1,
    "sigterm": 1,
    "overlap": 4,
    "redelivered": 4,
    "slow": 2,
    "other-order": 3,
}
NOT_IN_0_2_0 = ("slow", "other-order")
BY_KEY = ("key", "key-422", "key-new-id", "key-acts-again")
DECEPTIVE = ("key-new-id", "key-acts-again")
WITH_OWN_ID = ("id", "nested", "location")


@dataclass(frozen=True)
class Step:
    """One write of the client, and how the service treats it."""

    path: str
    items: tuple[str, ...]
    dedupe: str
    reply: str
    noise: str
    """What every reply carries afresh, a replay included."""
    marks_replay: bool


@dataclass(frozen=True)
class Client:
    """How the client keys, retries, remembers and undoes."""

    key: str
    key_header: str
    """Empty if the key travels in the body."""
    key_hashed: bool
    order_in_path: bool
    retry: str
    accepts_409: bool
    stamp: str
    lock: bool
    record: bool
    regroup: str
    undo: str
    """A `decoy` names the id as a `post` does, and undoes nothing."""
    undo_path: str
    undo_tries: int


@dataclass(frozen=True)
class Names:
    """The field names of one pair."""

    order: str
    key: str
    stamp: str
    items: str
    item: str
    id: str
    wrapper: str
    parent: str
    balance: str
    noise: str


@dataclass(frozen=True)
class Pair:
    """A client, a service, and the faults to try on them."""

    seed: int
    number: int
    client: Client
    steps: tuple[Step, ...]
    names: Names
    lag: str
    witness: str
    covered: tuple[int, ...]
    """The indexes of the steps that the count covers."""
    faults: tuple[str, ...]

    @property
    def witnessed(self) -> bool:
        """Whether every step has a witness."""
        return len(self.covered) == len(self.steps)


def draw_pair(seed: int, number: int, old: bool = False) -> Pair:
    """Draw one pair. With `old` it is the same pair, but for the faults that release 0.2.0 lacks."""
    rng = Random(f"{seed}/{number}")
    length = rng.choice((1, 1, 1, 2, 2, 3))
    # Independent draws seldom make a sound pair, and only sound pairs tempt the judge to blame falsely.
    careful = rng.random() < 0.4
    client = _draw_client(rng, length, careful)
    batch = rng.randrange(length) if rng.random() < 0.25 else None
    usual = _draw_dedupe(rng, careful)
    steps = tuple(
        _draw_step(rng, client, usual if rng.random() < 0.7 else _draw_dedupe(rng, careful), index == batch)
        for index in range(length)
    )
    if batch is None:
        client = replace(client, regroup="same")
    witness, covered = _draw_witness(rng, client, steps)
    lag = pick(rng, {"none": 3, "steady": 1, "sporadic": 1})
    names = _draw_names(rng)
    # Each fault strikes each step, so a longer program gets fewer, to cost about as much.
    faults = _draw_faults(rng, old)[: 3 if length == 1 else 2]
    return Pair(seed, number, client, steps, names, lag, witness, covered, faults)


def needs_witness(client: Client, step: Step) -> bool:
    """Tell whether the replies to this step can deceive any observer."""
    return step.dedupe in DECEPTIVE or (client.key == "one-for-all" and step.dedupe in BY_KEY)


def pick(rng: Random, weights: dict[str, int]) -> str:
    return rng.choices(list(weights), list(weights.values()))[0]


def word(rng: Random) -> str:
    return "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(4))


def _draw_client(rng: Random, length: int, careful: bool) -> Client:
    keys = {"none": 3, "order": 3, "attempt": 2, "process": 2, "one-for-all": 1}
    key = "order" if careful else pick(rng, keys)
    undoes = length > 1 and key != "one-for-all" and rng.random() < 0.4
    undo = pick(rng, {"delete": 3, "post": 3, "decoy": 1}) if undoes else "none"
    retries = {"exit": 3, "loop": 3, "swallow": 1, "look-up": 2, "wait-and-look-up": 1, "background": 2}
    # A client that retries seldom gives up, so it would never come to its undo.
    retry = "exit" if undoes and rng.random() < 0.7 else pick(rng, retries)
    headers = ("Idempotency-Key", "X-Request-Id", "PayPal-Request-Id", f"X-{word(rng).title()}", "", "")
    misleading = ("cancel", "refund") if undo == "decoy" else ("confirm", "create", "cancel")
    return Client(
        key=key,
        key_header=rng.choice(headers),
        key_hashed=rng.random() < 0.3,
        order_in_path=rng.random() < 0.2,
        retry=retry,
        accepts_409=rng.random() < 0.7,
        stamp=pick(rng, {"none": 4, "counter": 1, "time": 1}),
        lock=rng.random() < 0.3,
        record=rng.random() < 0.3,
        regroup=rng.choice(("same", "reorder", "split")),
        undo=undo,
        undo_path=f"/{word(rng)}/{rng.choice((*misleading, word(rng), word(rng)))}",
        undo_tries=rng.choice((1, 2)),
    )


def _draw_dedupe(rng: Random, careful: bool) -> str:
    sound = {"key": 6, "key-422": 2, "natural-409": 2, "upsert": 2, "body": 2, "key-new-id": 1}
    return pick(rng, sound if careful else {**sound, "never": 8, "key-acts-again": 1})


def _draw_step(rng: Random, client: Client, dedupe: str, batch: bool) -> Step:
    shapes = {"id": 4, "nested": 2, "location": 0 if batch else 2}
    if client.undo == "none" and dedupe not in DECEPTIVE:
        shapes |= {"balance": 3, "parent": 3, "constant": 1, "empty-202": 1, "empty-204": 1, "echo": 2}
    reply = pick(rng, shapes)
    if client.key == "one-for-all" and dedupe == "key-422":
        dedupe = "key"  # Otherwise the second order fails with no fault.
    misleading = rng.choice(("", "", "", "", "/refund", "/cancel", "/void", "/search", "/login"))
    return Step(
        path=f"/{word(rng)}{misleading}",
        items=tuple(word(rng) for _ in range(rng.choice((2, 3)))) if batch else ("",),
        dedupe=dedupe,
        reply=reply,
        noise=pick(rng, {"none": 3, "request-id": 1, "time": 1}) if reply in ("id", "nested") else "none",
        marks_replay=rng.random() < 0.2,
    )


def _draw_witness(rng: Random, client: Client, steps: tuple[Step, ...]) -> tuple[str, tuple[int, ...]]:
    every = tuple(range(len(steps)))
    several = len(steps) > 1
    witness = pick(rng, {"none": 4, "per-order": 3, "total": 2, "named": 2, "partial": 4 if several else 0})
    covered = {"none": (), "partial": tuple(sorted(rng.sample(every, len(steps) - 1)))}.get(witness, every)
    needy = tuple(index for index in every if needs_witness(client, steps[index]))
    # In a sum, one step's duplicate could hide another's loss.
    if needy and witness != "named" and not (len(needy) == 1 and covered == needy):
        return ("named" if several else "per-order"), every
    return witness, covered


def _draw_names(rng: Random) -> Names:
    names = Names(*(word(rng) for _ in range(10)))
    # The obvious name goes to the effect, to its parent, to the call, or to nothing.
    return replace(names, **rng.choice(({"id": "id"}, {"parent": "id"}, {"noise": "id"}, {})))


def _draw_faults(rng: Random, old: bool) -> tuple[str, ...]:
    ranked = sorted(FAULTS, key=lambda fault: rng.expovariate(FAULTS[fault]))
    return tuple(fault for fault in ranked if not (old and fault in NOT_IN_0_2_0))
