"""From an arm's name to its code: built in, an entry point, or `module:name`."""

from collections.abc import Mapping
from functools import cache

from irrevon_bench.baselines import ARMS
from irrevon_bench.drivers.outside import import_arm
from irrevon_bench.model.arm_names import arm_name, target
from irrevon_bench.ports import Arm
from irrevon_bench.support.errors import InputError


def load_arm(name: str, isolated: Mapping[str, str] | None = None) -> Arm:
    """The arm of this name. Given `isolated` hashes, an outside arm must match them, and runs apart."""
    if name in ARMS:
        return ARMS[name]
    if isolated is None:
        return _imported(name)
    from irrevon_bench.drivers.isolated.relay import isolated_arm

    return isolated_arm(name, isolated)


def named_arms(typed: str) -> dict[str, Arm]:
    """The arms that a flag names: joined by commas, in any letter case."""
    try:
        return {name: load_arm(name) for name in map(arm_name, typed.strip(", ").split(","))}
    except ValueError as error:
        raise InputError(str(error)) from None


@cache
def _imported(name: str) -> Arm:
    return import_arm(name, *target(name))
