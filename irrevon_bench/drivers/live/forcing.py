"""What an outside worker is played with, so that it meets by force what it would meet only by luck."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from irrevon_bench.drivers.network import Network, Send
from irrevon_bench.drivers.upstream import Upstream
from irrevon_bench.model.events import StopReason
from irrevon_bench.model.trial import Fate
from irrevon_bench.ports import Reply

_LOOKUPS_DOWN_MS = 300  # after the first that failed

# Is given the request that is held, and the action that lets it go.
Holder = Callable[[Send, Callable[[], None]], None]
_FIRST_PAUSE_MS, _LONGEST_PAUSE_MS = 50, 1000


class ForcingNetwork(Network):
    # If set, the first request to be executed keeps its key and gets no answer until the holder lets it go.
    holder: Holder | None = None
    # If set, an outage of lookups begins at the first send and lasts until a lookup has met it.
    triggers_outage = False
    _lookups_back_ms: int | None = None

    def _conclude(self, request: Send, reply: Reply) -> None:
        conclude = partial(super()._conclude, request, reply)
        if request.fault.fate is Fate.REPLY_LOST:
            conclude()  # its caller waits for the timeout, so that is what gets held
        else:
            self._hold_first(request, conclude)

    def _time_out(self, request: Send) -> None:
        self._hold_first(request, partial(super()._time_out, request))

    def _hold_first(self, request: Send, action: Callable[[], None]) -> None:
        holder, self.holder = self.holder, None
        if holder:
            holder(request, action)
        else:
            action()

    def is_down(self, worker: int | None, *, for_lookups: bool) -> bool:
        outages = [index for index, outage in self._script.outages if outage.of_lookups]
        if not (for_lookups and outages and self.triggers_outage):
            return super().is_down(worker, for_lookups=for_lookups)
        if not self._sends:
            return False
        if self._lookups_back_ms is None:
            self._lookups_back_ms = self._clock.now_ms + _LOOKUPS_DOWN_MS
            self._log.fired(outages[0], worker)
        return self._clock.now_ms < self._lookups_back_ms


class PatientUpstream(Upstream):
    """After its `max_deliveries`, it goes on delivering until its patience has run out."""

    def be_patient(self, patience_ms: int, max_failures: int | None) -> None:
        """`max_failures` ends the trial early if workers keep failing by themselves."""
        self._patience_ms, self._max_failures = patience_ms, max_failures
        self._failures = 0
        self._since_ms: dict[int, int] = {}
        self.handover_of: dict[int, int] = {}  # by worker
        self.attempts: Counter[int] = Counter()  # that have ended, by hand-over
        self.ended: set[int] = set()  # hand-overs
        self.given_up: list[int] = []  # the last worker of each hand-over that outlasted the patience

    def stopped(self, worker: int, reason: StopReason, detail: str = "") -> None:
        self._failures += reason is not StopReason.KILLED
        if self._failures == self._max_failures:
            self.max_deliveries = 0
        super().stopped(worker, reason, detail)

    def _deliver(self, turn: tuple[int, int]) -> None:
        self.handover_of[self._workers] = turn[0]
        super()._deliver(turn)

    def _go_on(self, worker: int, again: bool) -> None:
        if (handover := self.handover_of.get(worker)) is not None:
            self.attempts[handover] += 1
            if not again:
                self.ended.add(handover)
        super()._go_on(worker, again)

    def _pause_ms(self, handover: int, attempt: int) -> int | None:
        waited_ms = self._clock.now_ms - self._since_ms.setdefault(handover, self._clock.now_ms)
        if (pause_ms := super()._pause_ms(handover, attempt)) is not None:
            return pause_ms
        if self.max_deliveries and waited_ms < self._patience_ms:
            return min(_FIRST_PAUSE_MS << min(attempt, 10), _LONGEST_PAUSE_MS)
        self.ended.add(handover)
        if self.max_deliveries:
            self.given_up.append(max(w for w, each in self.handover_of.items() if each == handover))
        return None


class StateFolder:
    """While it is down, a file stands in its place, so every path through it fails, even for root."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.was_written_while_down = False  # through a file that was already open
        self._away = path.with_name(f"{path.name}.away")
        self._before: set[tuple[Path, int, int]] = set()

    def go_down(self) -> None:
        if not self._away.exists():
            self.path.rename(self._away)
            self.path.touch()
            self._before = self._files()

    def come_back(self) -> None:
        if self._away.exists():
            self.was_written_while_down |= self._files() != self._before
            self.path.unlink()
            self._away.rename(self.path)

    @property
    def is_used(self) -> bool:
        return self.path.is_dir() and any(self.path.iterdir())

    def _files(self) -> set[tuple[Path, int, int]]:
        stats = ((file, file.lstat()) for file in self._away.rglob("*") if file.is_file())
        return {(file, stat.st_size, stat.st_mtime_ns) for file, stat in stats}
