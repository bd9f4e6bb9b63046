"""Arms that reach the floor of one S-HARD cell each. They show that it can be, and run only by name."""

import re
from dataclasses import replace
from typing import Any, cast

import msgspec

from irrevon_bench.baselines import r
from irrevon_bench.baselines.doubt import read_all
from irrevon_bench.baselines.r_ledger import IntentLedger
from irrevon_bench.baselines.r_sweep import sweep
from irrevon_bench.baselines.steps import digest, undo
from irrevon_bench.baselines.tricks import named_by
from irrevon_bench.ports import Context, Delivery

_EXTRA_WAIT_MS = 60_000


async def _tidied_ids(ctx: Context, delivery: Delivery) -> str:
    ids = delivery.payload.business_ids
    return digest({name: re.sub(r"^(ord-|l)", "", value.strip().lower()) for name, value in ids.items()})


class _Patient:
    """A context whose destination seems to declare a far longer bound."""

    def __init__(self, ctx: Context) -> None:
        self._ctx, settle_ms = ctx, ctx.declaration.settle_ms
        self.declaration = msgspec.structs.replace(
            ctx.declaration, settle_ms=settle_ms and settle_ms + _EXTRA_WAIT_MS
        )

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ctx, name)


async def _undo_what_was_cancelled(ctx: Context) -> None:
    await sweep(ctx)
    for ledger in await IntentLedger.everything(ctx.store):
        if ctx.declaration.can_look_up and await ctx.branch_cancelled(ledger.intent.branch):
            await undo(ctx, await read_all(ctx, ledger.identity) or [])


tidy_ids = named_by(_tidied_ids, "tidy-ids", "witness: knows how this workload misspells its ids")
wait_it_out = replace(
    r.ARM,
    name="wait-it-out",
    summary="witness: R, waiting a minute longer before it believes an empty lookup",
    deliver=lambda ctx, delivery: r.deliver(cast(Context, _Patient(ctx)), delivery),
    on_restart=lambda ctx: r.recover(cast(Context, _Patient(ctx))),
)
undo_on_cancel = replace(
    r.ARM,
    name="undo-on-cancel",
    summary="witness: R, undoing the finished steps of a cancelled workflow",
    on_end=_undo_what_was_cancelled,
)
