"""Writes the tables of faults.md from the catalogue.

Run: python docs/reference/fault_tables.py
"""

import re
from collections.abc import Iterable
from pathlib import Path

from irrevon_bench.model import faults
from irrevon_bench.model.faults import blows, extra, hard, main, premises
from irrevon_bench.model.faults.kind import Family, Kind
from irrevon_bench.testing.agent import runner as agent
from irrevon_bench.testing.check import trials as check
from irrevon_bench.testing.probe import plan as probe

_OFFERED = {"probe": probe.OFFERED, "check": check.OFFERED, "agent": agent.OFFERED}
_TABLE = re.compile(r"^(<!-- table: ([\w ]+) -->\n)(?:\|.*\n)*", re.MULTILINE)


def with_tables(page: str) -> str:
    """Write each table anew under its marker."""
    tables = {
        "main": _kinds(main.FAMILIES),
        "premises": _kinds(premises.FAMILIES),
        "own code": [*_kinds(extra.FAMILIES), *blows.KINDS],
        "campaigns": _kinds((hard.LATE_COMPLETION, *hard.FAMILIES)),
        "scenarios": list(faults.PARTS.values()),
    }
    return _TABLE.sub(lambda found: found[1] + _table(tables[found[2]]), page)


def _kinds(families: Iterable[Family]) -> list[Kind]:
    return [kind for family in families for kind in family.kinds]


def _table(kinds: list[Kind]) -> str:
    columns = {
        "Family": [kind.family and f"`{kind.family}`" for kind in kinds],
        "Fault": [f"`{kind.name}`" for kind in kinds],
        "The caller sees": [kind.sees for kind in kinds],
        "Commits": [str(kind.commits) for kind in kinds],
        "What happens": list(map(_sentence, kinds)),
        "Offered by": [", ".join(name for name, each in _OFFERED.items() if kind in each) for kind in kinds],
    }
    shown = [[title, "---", *cells] for title, cells in columns.items() if any(cells)]
    return "".join(f"| {' | '.join(row)} |\n" for row in zip(*shown, strict=True))


def _sentence(kind: Kind) -> str:
    others = [*([kind.path] if kind.family and kind.variant != kind.name else []), *kind.aliases]
    return kind.sentence + (f" Also {' and '.join(f'`{name}`' for name in others)}." if others else "")


if __name__ == "__main__":
    _page = Path(__file__).with_name("faults.md")
    _page.write_text(with_tables(_page.read_text(encoding="utf-8")), encoding="utf-8")
