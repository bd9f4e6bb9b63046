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
    from irrevon_bench.drivers.database import Database

_GLANCE_S = 0.2
_SKIPPED_IDS = 100  # a sequence may skip this many, and a random id would skip far more
# These names only withhold blame. Such a table or column is judged once --tables names it.
_LIKE_A_LOG = re.compile(
    r"attempt|(^|[._])(logs?|tries)($|[._])|audit|histor|retr[iy]|heartbeat|session", re.I
)
_NO_AMOUNT = re.compile(r"(id|pid|status|code|state|version|_at|time|_ms|port|priority|kind|type)$", re.I)


class Tables:
    def __init__(self, database: "Database", named: Sequence[str], late_s: float) -> None:
        """`named` are the patterns of --tables."""
        self.database, self._late_s = database, late_s
        self.unit: Counts = {}  # how one order moves each measure that is watched
        self._named = [each.strip().lower() for typed in named for each in typed.split(",")]
        self._before: Counts = {}
        self._above: dict[str, int] = {}
        self._runs: list[Counts] = []  # the fault-free ones
        self._appended: set[str] | None = None
        self._carriers: set[str] = set()  # tables whose new rows hold an amount
        self._last: Tallied | None = None

    async def begin(self) -> None:
        self._above = await self.database.highest_ids()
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
            grown = change_of(self._above, await self.database.highest_ids())
            appended = {
                name
                for name, by in grown.items()
                if 0 < moved.get(name, 0) <= by <= _SKIPPED_IDS + moved[name]
            }
            self._appended = appended if self._appended is None else appended & self._appended

    async def recount(self) -> None:
        """Hold against the last trial whatever has come since it seemed to be over."""
        if self._last:
            self._last.change, self._last = await self.change(), None

    def fix_unit(self) -> None:
        """Watch what both fault-free orders moved alike. Of a table that gains rows, that is the rows."""
        first, second, measures = *self._runs[-2:], self.database.measures
        for pattern in self._named:
            if not any(fnmatchcase(name.lower(), pattern) for name in measures):
                tables = ", ".join(name for name, each in measures.items() if not each.column)
                raise InputError(f"--tables {pattern!r} matches no table; they are {tables:.300}")
        alike = {name: by for name, by in second.items() if abs(first.get(name, 0) - by) <= abs(by) / 1000}
        for name, by in alike.items():
            table, column = measures[name]
            is_amount = table.key not in alike and by != AMOUNT_SCALE and not _NO_AMOUNT.search(name)
            is_wanted = not self._named or self._is_named(table.key)
            if (is_wanted and (not column or is_amount)) or (column and self._is_named(name, exactly=True)):
                self.unit[name] = by
        for name in (first | second).keys() - alike.keys():
            if self._is_named(name) and not any(measures[each].table.key == name for each in self.unit):
                raise CountFailed(
                    f"two fault-free orders did not change {name} alike; give probe its own database"
                )
        if self._named and not self.unit:
            raise CountFailed("a fault-free order added no row and moved no amount in what --tables names")
        self._carriers = {
            measures[name].table.key
            for name, by in alike.items()
            if measures[name].column and abs(by) > AMOUNT_SCALE * abs(alike.get(measures[name].table.key, 1))
            if not _NO_AMOUNT.search(name)
        }
        amounts = {measures[name].table.key for name in self.unit if measures[name].column}
        self.database.narrow(list(self.unit), (self._appended or set()) - amounts)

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
        likely = [name for name in self.unit if not _LIKE_A_LOG.search(name)]
        proved = [
            name
            for name in likely
            if measures[name].column or name in self._carriers or rerun.get(name) == self.unit[name]
        ]
        if self._named or (are_alone and len(self.unit) == 1):
            proved = list(self.unit)
        for name, by in self.unit.items():
            measured = Measured.AMOUNT if measures[name].column else Measured.ROWS
            is_effect = name in (proved or (likely if are_alone else ()))
            yield StepFixed(
                0, 0, name, source=Basis.TALLY, unit={name: by}, is_effect=is_effect, measured=measured
            )

    def _is_named(self, name: str, *, exactly: bool = False) -> bool:
        patterns = [each for each in self._named if not exactly or name.lower() == each]
        return any(fnmatchcase(name.lower(), each) for each in patterns)
