"""tuned-composite: the composite, keyed by business ids and checking authority and branch.

Exploratory. It shows how much of R is left once the composite borrows R's two cheapest ideas.
"""

from functools import partial

from irrevon_bench.baselines.composite import execute
from irrevon_bench.baselines.journal import Journal
from irrevon_bench.baselines.steps import business_identity, is_permitted
from irrevon_bench.ports import Arm, Context, Delivery, Outcome


async def deliver(ctx: Context, delivery: Delivery) -> Outcome:
    journal = await Journal.open(ctx, business_identity(delivery), delivery)
    return await execute(
        ctx, journal, partial(is_permitted, ctx, delivery.branch, delivery.authority_expires_at_ms)
    )


async def recover(ctx: Context) -> None:
    for journal in await Journal.interrupted(ctx):
        entry = journal.entry
        await execute(ctx, journal, partial(is_permitted, ctx, entry.branch, entry.authority_expires_at_ms))


ARM = Arm(
    name="tuned-composite",
    summary="exploratory: composite on business ids",
    deliver=deliver,
    on_restart=recover,
)
