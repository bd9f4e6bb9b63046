"""B5+B3+B6: a durable runtime that remembers operations and looks before it sends again.

This is R's main rival, built as well as we know how. The journal records each send before it leaves,
so a lookup is needed only when an earlier send is in doubt.
"""

from collections.abc import Awaitable, Callable

from irrevon_bench.baselines import doubt
from irrevon_bench.baselines.doubt import Presence
from irrevon_bench.baselines.journal import Journal
from irrevon_bench.baselines.steps import back_off
from irrevon_bench.ports import Arm, Context, Delivery, Outcome


async def deliver(ctx: Context, delivery: Delivery) -> Outcome:
    return await execute(ctx, await Journal.open(ctx, delivery.operation_id, delivery), _always)


async def recover(ctx: Context) -> None:
    for journal in await Journal.interrupted(ctx):
        await execute(ctx, journal, _always)


async def execute(ctx: Context, journal: Journal, permitted: Callable[[], Awaitable[bool]]) -> Outcome:
    sends = 0
    while not (entry := await journal.wait_for_turn()).done:
        allowed = await permitted()
        if entry.doubt and not (allowed and doubt.can_replay(ctx, entry.doubt)):
            presence = await doubt.find_out(ctx, journal.name, entry.doubt)
            if presence is Presence.FOUND:
                await journal.complete()
                break
            if presence is Presence.UNKNOWN:
                return Outcome.UNKNOWN
            await journal.update(leased_until_ms=0, doubt=None)
            continue
        if not allowed:
            return Outcome.REFUSED
        if sends == ctx.budget.attempts:
            return Outcome.RETRY

        recorded = doubt.before_send(ctx, entry.doubt)
        if not await journal.update(leased_until_ms=recorded.until_ms, doubt=recorded):
            continue
        if doubt.is_stale(ctx, recorded):
            await journal.update(leased_until_ms=0, doubt=entry.doubt)
            continue
        reply = await ctx.send(journal.payload, key=journal.name, reference=journal.name)
        sends += 1
        if reply.succeeded:
            await journal.complete()
            break
        await journal.update(leased_until_ms=0, doubt=doubt.after_failure(ctx, entry.doubt, recorded, reply))
        await back_off(ctx, sends)
    return Outcome.DONE


async def _always() -> bool:
    return True


ARM = Arm(name="B5+B3+B6", summary="runtime, ids and lookup together", deliver=deliver, on_restart=recover)
