"""What a connection's transaction has done so far.

All of it is immutable. So a savepoint is an earlier value, and a commit can be foreseen without a copy.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from irrevon_bench.drivers.wires.postgres.sql import Does, Statement

MAX_RETURNED = 12
_MAX_VERBS, _MAX_SAVEPOINTS = 20, 1000
_MAX_FIELDS, _MAX_FIELDS_OF_READS = 300, 100  # reads leave room for the writes that follow them
_Values = tuple[tuple[str, str], ...]


@dataclass(slots=True)
class Execution:
    """One statement with its values, and what the server has said of it."""

    statement: Statement
    parameters: list[str] = field(default_factory=list)
    returned: list[str] = field(default_factory=list)
    rows: int = 0


class Work(NamedTuple):
    verbs: tuple[str, ...] = ()
    values: tuple[_Values, ...] = ()  # of each statement that had any
    returned: tuple[str, ...] = ()
    has_written: bool = False
    has_touched: bool = False  # a row
    hides_writes: bool = False

    @classmethod
    def of(cls, execution: Execution) -> "Work":
        statement = execution.statement
        values = tuple(
            (f"{letter}{place}", value)
            for letter, each in (("p", execution.parameters), ("l", statement.literals))
            for place, value in enumerate(each, 1)
            if value
        )
        return cls(
            statement.verbs,
            (values,) if values else (),
            tuple(execution.returned),
            statement.does is Does.WRITE,
            statement.is_counted and execution.rows > 0,
            bool(statement.verbs) and statement.hides_writes,
        )

    def then(self, later: "Work") -> "Work":
        room = (_MAX_FIELDS if later.verbs else _MAX_FIELDS_OF_READS) - sum(map(len, self.values))
        values = self.values
        for each in later.values:
            values, room = (*values, each[:room]) if room > 0 else values, room - len(each)
        return Work(
            tuple(dict.fromkeys(self.verbs + later.verbs))[:_MAX_VERBS],
            values,
            (self.returned + later.returned)[:MAX_RETURNED],
            self.has_written or later.has_written,
            self.has_touched or later.has_touched,
            self.hides_writes or later.hides_writes,
        )

    @property
    def fields(self) -> dict[str, str]:
        """Its values: `s1p2` is the first statement's second parameter, and `s1l2` its second literal."""
        return {f"s{n}{name}": value for n, each in enumerate(self.values, 1) for name, value in each}

    @property
    def made(self) -> bool | None:
        """Whether it touched a row, or None if the server's counts do not tell."""
        return self.has_touched or (None if self.hides_writes else False)


_NO_WORK = Work()


class Transaction(NamedTuple):
    work: Work = _NO_WORK
    savepoints: tuple[tuple[str, Work], ...] = ()
    is_explicit: bool = False
    has_failed: bool = False
    committed: Work = _NO_WORK  # by the transactions before it, since somebody last cleared this

    def after(self, execution: Execution) -> "Transaction":
        """The state once this statement has succeeded."""
        statement = execution.statement
        match statement.does:
            case Does.BEGIN:
                return self._replace(is_explicit=True)
            case Does.COMMIT:
                return self.ended()._replace(is_explicit=statement.chains)
            case Does.ROLLBACK:
                return Transaction(is_explicit=statement.chains, committed=self.committed)
            case Does.SAVEPOINT:
                savepoints = (*self.savepoints, (statement.name, self.work))
                return self._replace(savepoints=savepoints[-_MAX_SAVEPOINTS:])
            case Does.RELEASE | Does.ROLLBACK_TO:
                return self._back_to(statement)
        return self._replace(work=self.work.then(Work.of(execution)))

    def ended(self) -> "Transaction":
        """The state after a commit, which rolls back a transaction that has failed."""
        counts = self.work.verbs and not self.has_failed
        return Transaction(committed=self.committed.then(self.work) if counts else self.committed)

    def would_commit(self, executions: Iterable[Execution], *, then_ends: bool) -> Work:
        """What these would commit if all went well. A Sync, or the end of a Query, `then_ends` them."""
        state = self._replace(committed=_NO_WORK)
        for each in executions:
            does = each.statement.does
            if state.has_failed and does not in (Does.COMMIT, Does.ROLLBACK, Does.ROLLBACK_TO):
                break
            state = state.after(each)
        return (state.ended() if then_ends and not state.is_explicit else state).committed

    def may_commit(self, executions: Sequence[Execution]) -> bool:
        """A quick test that spares most statements the foresight."""
        if self.is_explicit:
            return any(each.statement.does in (Does.COMMIT, Does.ROLLBACK) for each in executions)
        return bool(self.work.verbs) or any(each.statement.verbs for each in executions)

    def _back_to(self, statement: Statement) -> "Transaction":
        for place in reversed(range(len(self.savepoints))):
            name, work = self.savepoints[place]
            if name == statement.name and statement.does is Does.RELEASE:
                return self._replace(savepoints=self.savepoints[:place])
            if name == statement.name:
                return self._replace(work=work, savepoints=self.savepoints[: place + 1], has_failed=False)
        return self._replace(has_failed=self.has_failed and statement.does is Does.RELEASE)
