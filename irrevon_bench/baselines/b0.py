"""B0: retry until something succeeds, with no protection at all."""

from irrevon_bench.baselines.steps import send_with_retries
from irrevon_bench.ports import Arm, Context, Delivery, Outcome


async def deliver(ctx: Context, delivery: Delivery) -> Outcome:
    return await send_with_retries(ctx, delivery.payload)


ARM = Arm(name="B0", summary="retries, unprotected", deliver=deliver)
