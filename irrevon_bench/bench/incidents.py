"""The incidents that ship with the product. A mechanism is the report's; the scenario is our construction."""

from importlib.resources import files
from typing import NamedTuple

from irrevon_bench.bench.replay import Replay, play_on_arms
from irrevon_bench.drivers.arms import load_arm
from irrevon_bench.fixtures.scenarios.reading import read_scenario
from irrevon_bench.support.errors import InputError, unknown
from irrevon_bench.support.toml_file import TomlFile


class OutOfScope(NamedTuple):
    name: str
    title: str
    source: str
    reason: str


OUT_OF_SCOPE = (
    OutOfScope(
        "15-marker-survives-compensation",
        "A refunded debit keeps its marker, so the retry pays without debiting",
        "https://github.com/elizaOS/eliza/issues/11022",
        "It takes two effects at two destinations that must stand or fall together. The oracle judges each "
        "intent alone, and a trial has one destination.",
    ),
    OutOfScope(
        "25-shutdown-cuts-a-send",
        "A shutdown cuts off a send that is under way",
        "https://github.com/pal-tamas/rask/issues/566",
        "An arm has no signal handler. `check --faults sigterm` plays it on a real process.",
    ),
    OutOfScope(
        "26-parts-sent-again",
        "A message in two parts is sent again from its first part",
        "https://github.com/NousResearch/hermes-agent/issues/68713",
        "One delivery makes several different writes. `probe` plays it on a real program.",
    ),
)


def incident_texts() -> dict[str, str]:
    """Each scenario file by its name, in order."""
    found = sorted(
        files("irrevon_bench.fixtures.scenarios").joinpath("incidents").iterdir(), key=lambda file: file.name
    )
    return {file.name.removesuffix(".toml"): file.read_text(encoding="utf-8") for file in found}


def incident_text(typed: str) -> str:
    """One incident's scenario file, found by its whole name or by its number, such as 3a."""
    texts, wanted = incident_texts(), typed.strip().lower().lstrip("0")
    for name in (*texts, *(each.name for each in OUT_OF_SCOPE)):
        if wanted in (name.lstrip("0"), name.lstrip("0").partition("-")[0]):
            if name in texts:
                return texts[name]
            raise InputError(f"incident {name} is out of scope; `irrevon-bench incidents` says why")
    raise InputError(unknown("incident", typed, texts))


def play_all() -> dict[str, Replay]:
    """Play each incident on the arms that it names: the faulty strategies first, and the soundest last."""
    scenarios = {name: read_scenario(TomlFile(name, text)) for name, text in incident_texts().items()}
    return {
        name: play_on_arms(each, {arm: load_arm(arm) for arm in each.expected_of})
        for name, each in scenarios.items()
    }
