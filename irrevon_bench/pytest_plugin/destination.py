"""What the `faulty_destination` fixture hands to a test."""

import pytest

from irrevon_bench.model.events import FaultFired
from irrevon_bench.model.findings import Finding
from irrevon_bench.model.trial import SendFault
from irrevon_bench.testing import wire_faults
from irrevon_bench.testing.mock.destination import MockDestination
from irrevon_bench.views import timeline


class FaultyDestination(MockDestination):
    """Public: the attributes and methods without a `_`.

    `fault` is spelt as the test's marker spells it. `fault_name` is its name in the catalogue.
    """

    def __init__(self, fault: str, tier: str, api: str, url: str) -> None:
        kind = wire_faults.chosen([fault])[0]
        super().__init__(kind.send or SendFault(0), tier, api, url)
        self.fault, self.fault_name = fault, kind.name

    def _stray(self, attempt: str) -> None:
        super()._stray(attempt)
        self._require_no_stray()

    def _require_no_stray(self) -> None:
        """`pytest.fail` raises what `except Exception` does not catch, so a retry loop cannot hide it."""
        if self._strays:
            attempts = "; ".join(dict.fromkeys(self._strays))
            pytest.fail(f"irrevon: {attempts}", pytrace=False)

    def assert_effects(self, expected: int = 1) -> None:
        __tracebackhide__ = True
        self._require_no_stray()
        effects, events = self.effects, self._service.log.events
        if not any(isinstance(event, FaultFired) for event in events):
            doubt = f"cannot tell: no valid send reached {self.url}, so {self.fault_name!r} never fired"
            raise AssertionError("\n".join([doubt, *self._rejected]))
        if len(effects) != expected:
            surplus = [
                Finding("duplicate", "", "", effect.effect_id)
                for effect in self._service.destination.effects[expected:]
            ]
            lines = [f"{len(effects)} effects under the fault {self.fault_name!r}, not {expected}"]
            lines += timeline.as_text(timeline.steps(events, surplus))
            lines += [f"effect: {effect}" for effect in effects]
            raise AssertionError("\n".join([*lines, *self._rejected]))
