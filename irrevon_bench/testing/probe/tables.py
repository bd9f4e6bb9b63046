"""Learns what one order does to each table of --db, and reads that after each trial."""

import re
import time
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from irrevon_bench.drivers.trial.driver import ProgramDriver
from irrevon_bench.drivers.witnesses import CountFailed, Counts, change_of, reaches, settled
from irrevon_bench.model.calls import AMOUNT_SCALE, Basis, Ended, Ending, Measured, StepFixed, Tallied
from irrevon_bench.support.errors import InputError

if TYPE_CHECKING:
    from irrevon_bench.drivers.database import Database, Measure

_GLANCE_S = 0.2
_MOST_TRIES = 4  # in a fault-free order
_SKIPPED_IDS = 100  # a sequence may skip this many, and a random id would skip far more
# These names only withhold blame. Such a table or column is judged once --tables names it.
_LIKE_A_LOG = re.compile(
    r"attempt|(^|[._])(logs?|tries)($|[._])|audit|histor|retr[iy]|heartbeat|session", re.I
)
_NO_AMOUNT = re.compile(
    r"((^|_)p?id|status|code|state|version|_at|time|_ms|date|stamp|_ts|ated|port|priority|kind|type)$", re.I
)


class Tables:
    def __init__(self, database: "Database", named: Sequence[str], late_s: float) -> None:
        """`named` are the patterns of --tables."""
        self.database, self._late_s = database, late_s
        self.unit: Counts = {}  # how one order moves each measure that is watched
        self.unjudged: list[str] = []  # what an order changes besides
        self.doubts: list[str] = []
        self._named = [each.strip().lower() for typed in named for each in typed.split(",")]
        self._before: Counts = {}
        self._above: dict[str, int] = {}
        self._runs: list[Counts] = []  # the fault-free ones
        self._appended: set[str] = set()  # tables in which an order touches only the highest ids
        self._doubtful: set[str] = set()  # tables in which it was seen not to
        self._highest: dict[str, int] = {}
        self._carriers: set[str] = set()  # tables whose new rows hold an amount
        self._last: Tallied | None = None

    async def begin(self) -> None:
        self._highest = await self.database.highest_ids()
        self._above = {name: each for name, each in self._highest.items() if name in self._appended}
        self._before = await self.database.totals(self._above)

    async def change(self) -> Counts:
        """How the database has moved since the trial began."""
        return change_of(self._before, await self.database.totals(self._above))

    async def read(self, driver: ProgramDriver) -> None:
        """Put the change into a trial's log. Wait for what is missing, unless the work is over."""
        log, orders = driver.log, len(driver.log.runs)
        is_over = any(isinstance(e, Ended) and e.how in (Ending.EXITED, Ending.DRAINED) for e in log.events)
        expected = {name: by * orders for name, by in self.unit.items()}

        def quiet_s(moved: Counts) -> float:
            if driver.program.is_learning:
                return _GLANCE_S if moved else self._late_s
            return 0 if is_over or reaches(moved, expected) else self._late_s

        moved, _ = await settled(self.change, time.monotonic(), quiet_s)
        log.events.append(tallied := Tallied(log.now_ms, moved))
        self._last = None if is_over or driver.program.is_learning else tallied
        if driver.program.is_learning:
            self._runs.append(moved)
            await self._note_what_only_grows(moved)

    async def _note_what_only_grows(self, moved: Counts) -> None:
        """Such a table need not be read whole, however long it is."""
        grown = change_of(self._highest, await self.database.highest_ids())
        newest = await self.database.totals(self._highest)
        for name, each in self.database.measures.items():
            rows = moved.get(each.table, 0)
            is_in_order = (
                each.table in self._highest and 0 < rows <= grown.get(each.table, 0) <= rows + _SKIPPED_IDS
            )
            if not is_in_order or not _are_alike(newest.get(name, 0), moved.get(name, 0)):
                self._doubtful.add(each.table)

    async def recount(self) -> None:
        """Hold against the last trial whatever has come since it seemed to be over."""
        if self._last:
            self._last.change, self._last = await self.change(), None

    def fix_unit(self) -> None:
        """Watch what both fault-free orders moved alike, and account for all else that they changed."""
        measures, unreadable = self.database.measures, self.database.unreadable
        for pattern in self._named:
            if not any(fnmatchcase(name.lower(), pattern) for name in (*measures, *unreadable)):
                tables = ", ".join(name for name, each in measures.items() if not each.column)
                raise InputError(f"--tables {pattern!r} matches no table; they are {tables:.300}")
        self.doubts += [
            f"--db may not read {table}; grant it SELECT, or name the tables that are effects in --tables"
            for table in sorted(unreadable)
            if not self._named or self._is_named(table)
        ]
        for table in dict.fromkeys(measures[name].table for name in self._runs[-1]):
            self._fix_table(table, {name: each for name, each in measures.items() if each.table == table})
        if self._named and not (self.unit or self.doubts):
            raise CountFailed("a fault-free order changed nothing that --tables names")
        self._appended = set(self._highest) - self._doubtful
        self.database.narrow(list(self.unit))

    def _fix_table(self, table: str, measures: dict[str, "Measure"]) -> None:
        first, second = self._runs[-2:]
        moved = {name: each for name, each in measures.items() if name in second}
        is_wanted, rows = not self._named or self._is_named(table), second.get(table, 0)
        judged, uneven = [], []
        for name, measure in moved.items():
            plain, column, kind = measure.place, measure.column, measure.kind
            if kind is Measured.SPREAD and (rows or plain in moved):
                continue
            is_named = bool(column) and plain.lower() in self._named
            is_a_counter = kind is Measured.AMOUNT and self._may_count_tries(name, rows)
            is_unclear = (
                kind is Measured.TEXT
                or is_a_counter
                or (kind is not Measured.FLAG and bool(_NO_AMOUNT.search(column or "")))
            )
            is_unclear |= bool(column and _LIKE_A_LOG.search(column))
            if not (is_named or (is_wanted and not is_unclear)):
                self.unjudged += [plain] if is_wanted and not (rows and kind is Measured.TEXT) else []
            elif _are_alike(first.get(name, 0), second[name]):
                judged.append(name)
            elif is_named or not (table in judged or (_LIKE_A_LOG.search(table) and not self._named)):
                uneven.append(plain)
            else:
                self.unjudged.append(plain)
        self.unit |= {name: second[name] for name in judged}
        if table in judged and any(measures[name].kind is Measured.AMOUNT for name in judged):
            self._carriers.add(table)
        if uneven:
            self.doubts.append(
                f"the two fault-free orders changed {uneven[0]} differently, so it cannot be judged; "
                "let every order have the same items and amounts, or name only the other tables in --tables"
            )
        elif self._is_named(table) and not judged:
            self.doubts.append(
                f"an order adds no row to {table} and moves no amount there; name a column in full, as in "
                f"--tables {next(iter(moved.values())).place}"
            )

    def _may_count_tries(self, name: str, rows: int) -> bool:
        """Whether a column rises by one for each new row, or as it would by one for each of a few steps."""
        first, second = (each.get(name, 0) / AMOUNT_SCALE for each in self._runs[-2:])
        return second == max(1, rows) or (first == second and second in range(1, _MOST_TRIES + 1))

    @property
    def needs_a_rerun(self) -> bool:
        """Whether a second delivery of one order could tell an effect from a log."""
        return not self._named and bool(self.unit)

    def lines(self, rerun: Counts, *, are_alone: bool) -> Iterator[StepFixed]:
        """The ledger's lines, not yet numbered. They `are_alone` if the program has no other effect.

        A log of attempts looks like a duplicate, so a table is blamed only if something shows that it is an
        effect: --tables, an amount in it, a `rerun` that left it alone, or that it is all there is.
        """
        measures = self.database.measures
        # A column of a table that gains rows is judged only if that table is.
        heads = {
            name: measures[name].table if measures[name].table in self.unit else name for name in self.unit
        }
        likely = {name for name in heads.values() if not _LIKE_A_LOG.search(name)}
        proved = {
            name
            for name in likely
            if measures[name].column or name in self._carriers or rerun.get(name) == self.unit[name]
        }
        others = {measures[name].table for name in self._runs[-1]}
        if self._named or (are_alone and len(others) == 1):
            proved = set(heads.values())
        for name, by in self.unit.items():
            is_effect = heads[name] in (proved or (likely if are_alone else ()))
            if is_effect or heads[name] == name:
                kind = measures[name].kind
                yield StepFixed(
                    0, 0, name, source=Basis.TALLY, unit={name: by}, is_effect=is_effect, measured=kind
                )

    def _is_named(self, name: str) -> bool:
        return any(fnmatchcase(name.lower(), each) for each in self._named)


def _are_alike(one: int, other: int) -> bool:
    """Apart from the rounding of a sum of floats."""
    return abs(one - other) <= abs(other) // 10**6
