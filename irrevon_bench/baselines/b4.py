"""B4: send the operation id as the key, and leave the rest to the destination."""

from irrevon_bench.baselines.steps import send_with_retries
from irrevon_bench.ports import Arm, Context, Delivery, Outcome


async def deliver(ctx: Context, delivery: Delivery) -> Outcome:
    return await send_with_retries(ctx, delivery.payload, key=delivery.operation_id)


ARM = Arm(name="B4", summary="operation id as key", deliver=deliver)
