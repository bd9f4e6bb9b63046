"""B1: two requests are the same if their arguments are."""

from irrevon_bench.baselines.steps import digest, send_unless_completed
from irrevon_bench.ports import Arm, Context, Delivery, Outcome


async def deliver(ctx: Context, delivery: Delivery) -> Outcome:
    return await send_unless_completed(ctx, delivery.payload, key=digest(dict(delivery.payload.args)))


ARM = Arm(name="B1", summary="hash of the arguments", deliver=deliver)
