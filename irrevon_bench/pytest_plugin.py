"""The `faulty_destination` fixture. pytest loads this on every run, so its imports wait for a use."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from irrevon_bench.apis.mock import FaultyDestination

_DEFAULTS: dict[str, Any] = {
    "tier": "c1",
    "api": "plain",
    "url": "https://destination.test/effects",
    "faults": None,
}


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "irrevon(tier, api, url, faults): set up the faulty_destination fixture"
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "faulty_destination" in metafunc.fixturenames:
        from irrevon_bench.apis.reply_faults import REPLY_FAULTS

        faults = _settings(metafunc.definition)["faults"] or REPLY_FAULTS
        metafunc.parametrize("faulty_destination", list(faults), indirect=True)


@pytest.fixture
def faulty_destination(request: pytest.FixtureRequest) -> Iterator["FaultyDestination"]:
    """A destination behind httpx. The test runs once for each fault, and ends in `assert_effects()`."""
    from irrevon_bench.apis.mock import FaultyDestination

    settings = _settings(request.node)
    destination = FaultyDestination(request.param, settings["tier"], settings["api"], settings["url"])
    with destination._mounted():
        yield destination


def _settings(test: pytest.Item) -> dict[str, Any]:
    from irrevon_bench.apis.reply_faults import ALL_FAULTS
    from irrevon_bench.cells import TIERS
    from irrevon_bench.errors import unknown

    marker = test.get_closest_marker("irrevon")
    settings = _DEFAULTS | (
        dict(zip(_DEFAULTS, marker.args, strict=False)) | dict(marker.kwargs) if marker else {}
    )
    if isinstance(settings["faults"], str):
        settings["faults"] = settings["faults"].replace(",", " ").split()
    named = (
        ("setting", settings, _DEFAULTS),
        ("tier", [settings["tier"]], TIERS),
        ("fault", settings["faults"] or (), ALL_FAULTS),
    )
    for what, values, choices in named:
        for value in values:
            if value not in choices:
                pytest.fail(f"irrevon: {unknown(what, value, choices)}", pytrace=False)
    return settings
