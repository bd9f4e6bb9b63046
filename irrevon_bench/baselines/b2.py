"""B2: trust the idempotency key that the model made up."""

from irrevon_bench.baselines.steps import send_with_retries
from irrevon_bench.ports import Arm, Context, Delivery, Outcome


async def deliver(ctx: Context, delivery: Delivery) -> Outcome:
    return await send_with_retries(ctx, delivery.payload, key=delivery.agent_key)


ARM = Arm(name="B2", summary="the model's key", deliver=deliver)
