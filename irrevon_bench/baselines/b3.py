"""B3: remember completed operations, and send the operation id as the key."""

from irrevon_bench.baselines.steps import send_unless_completed
from irrevon_bench.ports import Arm, Context, Delivery, Outcome


async def deliver(ctx: Context, delivery: Delivery) -> Outcome:
    return await send_unless_completed(ctx, delivery.payload, key=delivery.operation_id)


ARM = Arm(name="B3", summary="remembers operation ids", deliver=deliver)
