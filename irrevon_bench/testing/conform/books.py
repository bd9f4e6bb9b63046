"""Counts the effects of each order that `conform` places, and learns what can be trusted to count them."""

import time

from irrevon_bench.drivers.trial.values import new_ids
from irrevon_bench.drivers.witnesses import Counts, NeverMoved, Witness
from irrevon_bench.model.calls import Counted
from irrevon_bench.testing.conform import bodies
from irrevon_bench.testing.conform.order import Order, Received, Subject, Unclear

_NO_WITNESS = "the replies alone cannot show that a repeat made no second effect; add --count or --lookup"
_BLIND = "the witness did not show a second effect of one order; add a --count of the effects themselves"


class Books:
    def __init__(self, subject: Subject, witness: Witness | None) -> None:
        self.subject, self.witness = subject, witness
        self.why_unwitnessed = _NO_WITNESS
        self.is_alone = False  # each order waits until nothing more can come of it
        self._read: dict[str, tuple[Order, int]] = {}  # by run

    @property
    def is_shared(self) -> bool:
        return self.witness is not None and self.witness.is_shared

    async def begin(self) -> Order:
        order = Order(self.subject)
        if self.witness:
            if self.is_alone:
                await self.witness.rest()
            await self.witness.begin(order.run)
        order.began_s = time.monotonic()
        return order

    async def learn(self, *, may_be_broken: bool) -> None:
        """Two ordinary requests show what one effect looks like, where its id is, and how long it takes.

        A witness that `may_be_broken` is a lookup, which is under test too. Its own check will say so.
        """
        subject, orders, replies, times_s = self.subject, list[Order](), list[Received](), list[float]()
        for _ in range(2):
            orders.append(await self.begin())
            await subject.link.take_turn(0)
            began_s = time.monotonic()
            replies.append(await orders[-1].first())
            times_s.append(time.monotonic() - began_s)
        subject.latency_s = min(times_s)
        if subject.file.create.id and None in (reply.id for reply in replies):
            raise Unclear(f"the reply has no id at {subject.file.create.id!r}")
        try:
            if self.witness:
                await self.witness.learn([order.run for order in orders], orders[-1].last_write_s)
        except NeverMoved:
            if not may_be_broken:
                raise
            self.witness = None
        await self._learn_from_a_second_effect(new_ids(*map(Order.own_values, orders, replies)))
        if self.witness is None and not subject.gives_ids:
            raise Unclear(f"no effect can be seen: the replies carry no id, and {self.why_unwitnessed}")

    async def effects(self, order: Order, expected: int = 1, *, may_be_fewer: bool = False) -> int:
        """Count an order's effects. Where too few show, it waits for as long as the service may take."""
        if self.witness is None:
            return len(order.ids)
        unit, since_s = self.witness.unit, order.last_write_s + 1.5 * self.subject.latency_s
        least, most = (
            {name: by * times for name, by in unit.items()}
            for times in (0 if may_be_fewer else expected, order.requests)
        )
        found = self._in(await self.witness.moved(order.run, since_s, least, most, is_alone=self.is_alone))
        self._read[order.run] = order, found
        order.history.append(Counted(order.now_ms, {"effects": found}, {"effects": expected}))
        return found

    async def late(self) -> list[Order]:
        """Give every effect its time. These are the orders whose own count rose after it was read."""
        if (witness := self.witness) is None:
            return []
        await witness.rest()
        if witness.is_shared:
            await self.begin()  # which shows whether it has drifted
            return []
        return [
            order for order, found in self._read.values() if self._in(await witness.change(order.run)) > found
        ]

    async def _learn_from_a_second_effect(self, ids: list[str]) -> None:
        """A witness, or an id, may stand for the order and not for the effect.

        Then it hides every duplicate.
        """
        subject, order = self.subject, await self.begin()
        subject.id_field, first = next(iter(ids), None), await order.first()
        for key, create in zip("BC", [None, *bodies.altered(subject.file.create)], strict=False):
            second = await order.send(key, create)
            if not second.ok:
                await self.effects(order)
                if create is None:  # the service takes an order only once
                    return
                break
            apart = [name for name in new_ids(*map(order.own_values, (first, second))) if name in ids]
            if await self.effects(order, 2) > 1 or (apart and not self.witness):
                subject.id_field = next(iter(apart), None)
                is_apart = first.id != second.id if subject.file.create.id else bool(apart)
                subject.is_id_sound = is_apart if self.witness else None
                return
        if self.witness and not self.witness.is_shared:
            self.witness, self.why_unwitnessed = None, _BLIND
            self._read.clear()

    def _in(self, moved: Counts) -> int:
        """Turn a change into effects.

        Of several counts, one that shows a duplicate decides, or else the lowest.
        """
        assert self.witness
        each = [round(moved.get(name, 0) / by) for name, by in self.witness.unit.items()]
        return max(each) if max(each) > 1 else min(each)
