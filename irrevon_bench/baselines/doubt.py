"""What to do about a send that may or may not have had an effect.

R and both composites reason with this one module, so none of them reconciles better than another.
There are two safe ways out of doubt: a replay that the destination will recognise, or a
lookup. Finding the effect settles it at any time; finding nothing does so only after `settle_ms`.
A 503 is doubt too. An error that is stored under the key is doubt for good, since the service may still
complete the request: no lookup proves it absent, and no new key is taken.
"""

from enum import Enum, auto

import msgspec

from irrevon_bench.baselines.steps import back_off
from irrevon_bench.ports import Context, EffectClass, Record, Reply, Status


class Doubt(msgspec.Struct, frozen=True, array_like=True):
    since_ms: int  # no unresolved send left before this, so the key's window starts no earlier
    until_ms: int  # and none left after this
    key_spoilt: bool = False  # the key replays an error, so it can tell nothing more


class Presence(Enum):
    FOUND = auto()
    ABSENT = auto()
    UNKNOWN = auto()


def before_send(ctx: Context, earlier: Doubt | None) -> Doubt:
    """The doubt to record before a send. It allows a timeout for that write, then a lease to send."""
    now_ms = ctx.now_ms()
    return Doubt(earlier.since_ms if earlier else now_ms, now_ms + _allowance_ms(ctx))


def is_stale(ctx: Context, recorded: Doubt) -> bool:
    """Whether the write took so long that the record, and every check before it, may not cover a send."""
    return ctx.now_ms() + ctx.budget.lease_ms > recorded.until_ms


def _allowance_ms(ctx: Context) -> int:
    return ctx.budget.timeout_ms + ctx.budget.lease_ms


def after_failure(ctx: Context, earlier: Doubt | None, recorded: Doubt, reply: Reply) -> Doubt | None:
    """What remains after a failed send. A definite failure says nothing about the sends before it."""
    if reply.left_nothing:
        return earlier
    return Doubt(recorded.since_ms, ctx.now_ms(), reply.replayed or reply.status is Status.KEY_MISMATCH)


def can_replay(ctx: Context, doubt: Doubt) -> bool:
    """Whether a send that is decided now can do no harm, however late it arrives."""
    window_ms = ctx.declaration.key_window_ms
    if doubt.key_spoilt:
        return False
    if ctx.declaration.effect_class is EffectClass.IDEMPOTENT:
        return True
    if window_ms is None:
        return False
    arrival_ms = ctx.now_ms() + _allowance_ms(ctx) + (ctx.declaration.settle_ms or ctx.budget.timeout_ms)
    return arrival_ms < doubt.since_ms + window_ms


async def find_out(ctx: Context, reference: str, doubt: Doubt) -> Presence:
    if not ctx.declaration.can_look_up:
        return Presence.UNKNOWN
    settle_ms = ctx.declaration.settle_ms
    # With no declared bound, a second look can still find the effect. It just cannot prove absence.
    wait_until_ms = doubt.until_ms + (ctx.budget.lease_ms if settle_ms is None else settle_ms)
    early = ctx.now_ms() <= wait_until_ms
    records = await read_all(ctx, reference)
    if early and not records:
        await ctx.sleep(wait_until_ms + 1 - ctx.now_ms())
        records = await read_all(ctx, reference)
    if records:
        return Presence.FOUND
    may_still_come = settle_ms is None or doubt.key_spoilt
    return Presence.UNKNOWN if records is None or may_still_come else Presence.ABSENT


async def read_all(ctx: Context, reference: str | None) -> list[Record] | None:
    """Every page of a lookup, or of the listing. None if it keeps failing, which is not "nothing"."""
    records: list[Record] = []
    cursor, failures = None, 0
    while failures < ctx.budget.attempts:
        page = await (ctx.list_effects(cursor) if reference is None else ctx.look_up(reference, cursor))
        if page.status is not Status.OK:
            failures += 1
            await back_off(ctx, failures)
            continue
        records += page.records
        if (cursor := page.next) is None:
            return records
    return None
