"""B5: a durable runtime. One leased execution per operation, recovered after a crash.

The step runs at least once: if its result did not reach the journal, it runs again, with its recorded
input and under the same key.
"""

from irrevon_bench.baselines.journal import Journal
from irrevon_bench.baselines.steps import back_off
from irrevon_bench.ports import Arm, Context, Delivery, Outcome


async def deliver(ctx: Context, delivery: Delivery) -> Outcome:
    return await _execute(ctx, await Journal.open(ctx, delivery.operation_id, delivery))


async def recover(ctx: Context) -> None:
    for journal in await Journal.interrupted(ctx):
        await _execute(ctx, journal)


async def _execute(ctx: Context, journal: Journal) -> Outcome:
    sends = 0
    while not (await journal.wait_for_turn()).done:
        if sends == ctx.budget.attempts:
            await journal.update(leased_until_ms=0)
            return Outcome.RETRY
        if not await journal.update(leased_until_ms=ctx.now_ms() + ctx.budget.lease_ms):
            continue
        reply = await ctx.send(journal.payload, key=journal.name)
        sends += 1
        if reply.succeeded:
            await journal.complete()
            break
        await back_off(ctx, sends)
    return Outcome.DONE


ARM = Arm(name="B5", summary="durable runtime", deliver=deliver, on_restart=recover)
