"""Plain-text building blocks. Output is the same on a terminal and in a pipe."""

import textwrap
from collections.abc import Sequence
from math import ceil

from irrevon_bench.prereg.contrast import Estimate
from irrevon_bench.prereg.rates import Rate

WIDTH = 110


def paragraph(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(
        text, WIDTH, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False
    )


def table(rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """Aligned columns: the first `left` of them to the left, the rest to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        " ".join(
            cell.ljust(width + 1) if index < left else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]


def percent(rate: Rate | None) -> str:
    """The interval's longer side, rounded up, so that it never reads as narrower than it is."""
    if rate is None:
        return "N/A"
    value = f"{100 * rate.value:.1f}"
    if rate.numerator and value == "0.0":
        value = "<0.1"
    if rate.ci95 is None:
        return f"{value}±?"
    reach = max(rate.value - rate.ci95[0], rate.ci95[1] - rate.value)
    return f"{value}±{ceil(1000 * reach) / 10:.1f}"


def points(estimate: Estimate) -> str:
    return (
        f"{100 * estimate.difference:+.2f} [{100 * estimate.ci95_low:+.2f}, {100 * estimate.ci95_high:+.2f}]"
    )
