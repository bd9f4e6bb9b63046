"""Faulty strategies from public incident reports. They are no rungs of the ladder, and run only by name."""

from irrevon_bench.baselines.steps import back_off
from irrevon_bench.ports import Context, Delivery, Outcome


async def fail_on_error(ctx: Context, delivery: Delivery) -> Outcome:
    """Takes any failure to mean that nothing happened."""
    reply = await ctx.send(delivery.payload, key=delivery.operation_id)
    return Outcome.DONE if reply.succeeded else Outcome.REFUSED


async def new_key_on_error(ctx: Context, delivery: Delivery) -> Outcome:
    """Gets past any error by changing the key."""
    for attempt in range(1, ctx.budget.attempts + 1):
        if (await ctx.send(delivery.payload, key=f"{delivery.operation_id}/{attempt}")).succeeded:
            return Outcome.DONE
        await back_off(ctx, attempt)
    return Outcome.RETRY


async def first_page_only(ctx: Context, delivery: Delivery) -> Outcome:
    """Looks for its own record before it sends, but never asks for the next page."""
    if any(record.reference == delivery.operation_id for record in (await ctx.list_effects()).records):
        return Outcome.DONE
    reply = await ctx.send(delivery.payload, reference=delivery.operation_id)
    return Outcome.DONE if reply.succeeded else Outcome.RETRY


async def cancel_and_forget(ctx: Context, delivery: Delivery) -> Outcome:
    """Lets the call run on, and reports a cancellation whatever came of it."""
    reply = await ctx.send(delivery.payload)
    if await ctx.branch_cancelled(delivery.branch):
        return Outcome.REFUSED
    return Outcome.DONE if reply.succeeded else Outcome.RETRY
