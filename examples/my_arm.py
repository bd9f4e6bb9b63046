"""An arm of your own. From this folder: irrevon-bench run --arms B0,R,my_arm:patient"""

from irrevon_bench.ports import Context, Delivery, Outcome, Status


async def patient(ctx: Context, delivery: Delivery) -> Outcome:
    """After an earlier attempt, wait out the bound and look before sending. Overlapping workers defeat it."""
    step, settle_ms = delivery.operation_id, ctx.declaration.settle_ms
    if not await ctx.store.compare_and_set(step, None, "tried"):
        if settle_ms is None:
            return Outcome.UNKNOWN
        await ctx.sleep(settle_ms)
        page = await ctx.look_up(step)
        if page.status is not Status.OK:
            return Outcome.RETRY
        if page.records:
            return Outcome.DONE
    reply = await ctx.send(delivery.payload, key=step, reference=step)
    return Outcome.DONE if reply.succeeded else Outcome.RETRY
