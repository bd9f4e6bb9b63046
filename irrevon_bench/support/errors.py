"""Errors that a user can act on. Each message is one line that names the cause."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import TypeVar

from irrevon_bench.support.printable import printable

T = TypeVar("T")


class IrrevonError(Exception):
    """Base of every error that the command line prints without a traceback."""

    exit_code = 2

    def __str__(self) -> str:
        """The message with control characters escaped, since it quotes what users wrote."""
        return printable(super().__str__())


class InputError(IrrevonError):
    """Bad usage or input, or a folder that cannot be used."""


class CheckFailed(IrrevonError):
    """Evidence was examined and is wrong."""

    exit_code = 1


class CannotTell(IrrevonError):
    """The question cannot be answered from the evidence, or by this release."""

    exit_code = 3


class Signalled(IrrevonError):
    """A signal ended the command. The exit code is the one that a shell would report."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_code = 128 + signal_number


def unknown(what: str, value: str, choices: Iterable[str]) -> str:
    """Name a bad value, its nearest valid neighbour and all the valid choices."""
    choices = list(choices)
    hint = "".join(f" (did you mean {near!r}?)" for near in get_close_matches(value, choices, n=1))
    return f"unknown {what} {value!r}{hint}; choose from {', '.join(choices)}"


def named(what: str, known: Mapping[str, T], name: str | None) -> T:
    """Look up the thing of this name, or the first if no name is given."""
    if name and name not in known:
        raise InputError(unknown(what, name, filter(None, known)))
    return known[name] if name else next(iter(known.values()))
