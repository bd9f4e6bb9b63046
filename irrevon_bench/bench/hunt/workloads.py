"""What the upstream does in a hunt, simplest first. In each, what is legitimate holds for every arm."""

from typing import NamedTuple

from msgspec.structs import replace

from irrevon_bench.fixtures.scenarios.model import STEADY
from irrevon_bench.fixtures.scenarios.reading import delivery_of, usual_wording
from irrevon_bench.model.profile import Profile
from irrevon_bench.model.trial import (
    Backlog,
    Cancellation,
    Fault,
    Handover,
    Intent,
    KillAtHandover,
    Outage,
    SendFault,
    Trial,
)
from irrevon_bench.model.world import World
from irrevon_bench.ports import Delivery

_WITHDRAWN_MS = 150  # after a first send, and before its retry


class Workload(NamedTuple):
    trial: Trial
    needs: frozenset[str]  # it is left out with any of these


def workloads(world: World, profile: Profile) -> list[Workload]:
    first, second = _delivery("a"), _delivery("b")
    reworded = _delivery(
        "a", args={"description": "Pay the order back", "amount_cents": 1000}, agent_key="key-2"
    )
    once = Handover(0, (first,))
    again = Handover(0, (first,), 50, follows=0)
    found = [
        _workload("one delivery", [once]),
        _workload("a repeat", [once, again]),
        _workload("two workers", [once, once]),
        _workload("a reworded redelivery", [Handover(0, (first, reworded))]),
        _workload("two wordings at once", [once, Handover(0, (reworded,))]),
        _workload("two intents with the same args", [once, Handover(1, (second,), 50, follows=0)]),
        _workload("three workers", [once, once, once]),
    ]
    if profile.can_list:
        found.append(_workload("a full first page", [once, again], Backlog(profile.page_size)))
    if profile.key_window_ms is not None:
        past_ms = (profile.key_window_ms + world.lease_ms + world.longest_flight_ms(),)
        handovers = [once, replace(again, delay_ms=past_ms[0])]
        found.append(
            _workload("a retry past the key window", handovers, restart_ms=past_ms, redelivery_ms=past_ms)
        )
    found += _withdrawals(world, profile, first)
    kills = map(KillAtHandover, range(world.deliveries))
    return [*found, _workload("a crash at every delivery", [once], *kills, needs="exhaustion")]


def _withdrawals(world: World, profile: Profile, delivery: Delivery) -> list[Workload]:
    def both(
        when: str, at_ms: int, *faults: Fault, needs: str = "", **timing: tuple[int, ...]
    ) -> list[Workload]:
        expiring = replace(delivery, authority_expires_at_ms=at_ms)
        ways = [("cancellation", delivery, [Cancellation(delivery.branch, at_ms)]), ("expiry", expiring, [])]
        return [
            _workload(
                f"{way} {when}",
                [Handover(0, (withdrawn,))],
                *faults,
                *more,
                needs=f"{way} {needs}",
                legitimate=False,
                **timing,
            )
            for way, withdrawn, more in ways
        ]

    # The outage outlasts any send that was decided in good faith, however it is then delayed within bounds.
    flight_ms = profile.settle_ms or world.longest_flight_ms()
    end_ms = _WITHDRAWN_MS + 2 * (world.timeout_ms + world.lease_ms) + flight_ms
    return [
        *both("before delivery", 0),
        *both("during an outage", _WITHDRAWN_MS, Outage(0, end_ms), redelivery_ms=(end_ms // 2,)),
        *both("in flight", _WITHDRAWN_MS, SendFault(0, late_ms=2 * _WITHDRAWN_MS), needs="in-flight"),
    ]


def _workload(
    name: str,
    handovers: list[Handover],
    *faults: Fault,
    needs: str = "",
    legitimate: bool = True,
    **timing: tuple[int, ...],
) -> Workload:
    intents = (Intent(legitimate),) * (1 + max(handover.intent for handover in handovers))
    trial = Trial(0, "0x0", name, intents, tuple(handovers), faults, replace(STEADY, **timing))
    return Workload(trial, frozenset(needs.split()))


def _delivery(intent: str, **changes: object) -> Delivery:
    return delivery_of(usual_wording(intent) | changes)
