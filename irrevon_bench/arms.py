"""From an arm's name to its code: built in, an entry point, or `module:name`."""

from functools import cache
from importlib import import_module
from inspect import iscoroutinefunction

from irrevon_bench.arm_names import arm_name, target
from irrevon_bench.baselines import ARMS
from irrevon_bench.errors import InputError
from irrevon_bench.ports import Arm


def load_arm(name: str) -> Arm:
    return ARMS.get(name) or _imported(name)


def named_arms(typed: str) -> dict[str, Arm]:
    """As on the command line: joined by commas, in any letter case."""
    try:
        return {name: load_arm(name) for name in map(arm_name, typed.strip(", ").split(","))}
    except ValueError as error:
        raise InputError(str(error)) from None


@cache
def _imported(name: str) -> Arm:
    module, attribute = target(name)
    try:
        found = getattr(import_module(module), attribute)
    except Exception as error:
        raise InputError(f"cannot load arm {name!r}: {type(error).__name__}: {error}") from None
    if iscoroutinefunction(found):
        return Arm(name=name, summary="", deliver=found)
    if not isinstance(found, Arm):
        raise InputError(
            f"arm {name!r} must be an `async def` of (ctx, delivery), or an irrevon_bench.ports.Arm"
        )
    return found
