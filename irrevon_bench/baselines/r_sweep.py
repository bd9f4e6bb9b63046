"""R's sweep: hold the ledger against the destination, classify what it shows, undo what can be undone.

It claims only what it has read. Where it cannot read, it reports nothing.
"""

from irrevon_bench.baselines.doubt import read_all
from irrevon_bench.baselines.r_ledger import IntentLedger, IntentState
from irrevon_bench.baselines.steps import keep_the_first, undo
from irrevon_bench.ports import Classification, Context, Record


async def sweep(ctx: Context) -> None:
    declaration = ctx.declaration
    if not (declaration.can_list or declaration.can_look_up):
        return
    await ctx.sleep(ctx.budget.lease_ms if declaration.settle_ms is None else declaration.settle_ms)
    # Listed before the ledger is read: a record is always persisted first, so it cannot seem an orphan.
    listing = await read_all(ctx, None) if declaration.can_list else None
    ledgers = await IntentLedger.everything(ctx.store)
    for ledger in ledgers:
        if listing is not None:
            await _classify(
                ctx, ledger, [record for record in listing if record.reference == ledger.identity]
            )
        elif declaration.can_look_up and (records := await read_all(ctx, ledger.identity)) is not None:
            await _classify(ctx, ledger, records)
    known = {ledger.identity for ledger in ledgers}
    await _disown(ctx, [record for record in listing or () if record.reference not in known])


async def _classify(ctx: Context, ledger: IntentLedger, records: list[Record]) -> None:
    state = ledger.head.state
    if state is IntentState.CANCELLED:
        await _disown(ctx, records)
    elif records:
        await ledger.commit()
        await keep_the_first(ctx, ledger.payload, records)
    # An acknowledged effect that the listing does not show yet is late, not lost.
    elif state is not IntentState.COMMITTED and (
        ledger.head.doubt is None or ctx.declaration.settle_ms is not None
    ):
        await ctx.report(Classification.LOST, ledger.payload)


async def _disown(ctx: Context, records: list[Record]) -> None:
    for record in records:
        await ctx.report(Classification.ORPHANED, record)
    await undo(ctx, records)
