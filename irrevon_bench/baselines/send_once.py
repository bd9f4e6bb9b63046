"""send-once: a control that never sends twice. It must lose effects, or the faults are too kind."""

from irrevon_bench.ports import Arm, Context, Delivery, Outcome


async def deliver(ctx: Context, delivery: Delivery) -> Outcome:
    step = delivery.operation_id
    if not await ctx.store.compare_and_set(step, None, "sent"):
        return Outcome.DONE if await ctx.store.get(step) == "done" else Outcome.UNKNOWN
    if not (await ctx.send(delivery.payload, key=step)).succeeded:
        return Outcome.UNKNOWN
    await ctx.store.put(step, "done")
    return Outcome.DONE


ARM = Arm(name="send-once", summary="control: never sends twice", deliver=deliver)
