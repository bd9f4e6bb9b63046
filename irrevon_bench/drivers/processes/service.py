"""A long-lived service or queue worker that we start, kill and start again."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping

from irrevon_bench.drivers.processes.barrier import wait_idle
from irrevon_bench.drivers.processes.child import Child
from irrevon_bench.drivers.processes.supervisor import Supervisor
from irrevon_bench.support.errors import InputError
from irrevon_bench.support.hidden import quoted

Readiness = Callable[[], Awaitable[bool]]  # whether something answers at the service's address
_TICK_S = 0.02
_IDLE_S = 0.3  # one with no address is taken as ready once it has been idle for this long
_FREEING_TICKS = 250  # a killed child of it may take a moment to free the port


class Service:
    def __init__(
        self, command: str, answers: Readiness | None, supervisor: Supervisor, timeout_s: float
    ) -> None:
        self.child: Child | None = None
        self._command, self._answers = command, answers
        self._supervisor, self._timeout_s = supervisor, timeout_s

    @property
    def is_up(self) -> bool:
        return self.child is not None and not (self.child.gone or self.child.is_terminated)

    async def start(
        self, started: Callable[[Child], object] = lambda _: None, variables: Mapping[str, str] | None = None
    ) -> None:
        """Start it and wait until it is ready. Whatever is left of its last life is killed first."""
        if self.child:
            await self.child.close()
        await self._require_free_address(_FREEING_TICKS if self.child else 1)
        # The shell must outlive a SIGTERM, or the service would get no grace.
        words = ["sh", "-c", f"trap : TERM\n{self._command}"]
        self.child = child = await self._supervisor.start(Child, words, variables, started)
        if not await self._becomes_ready(child):
            raise InputError(
                f"--start was not ready within {self._timeout_s:g} s; check --ready, or raise --timeout"
            )
        if child.gone and not child.was_struck:
            await asyncio.sleep(_TICK_S)  # for its last words
            said = " ".join(child.output.splitlines()[-4:])
            raise InputError(
                f"--start exited with status {child.status}; it must stay in the foreground"
                + (said and f"; it said: {quoted(said)}")
            )

    async def _require_free_address(self, ticks: int) -> None:
        for _ in range(ticks):
            if not (self._answers and await self._answers()):
                return
            await asyncio.sleep(_TICK_S)
        raise InputError("something that --start cannot kill already answers at --ready; stop it")

    async def _becomes_ready(self, child: Child) -> bool:
        if self._answers is None:
            return await wait_idle(lambda: [child], _IDLE_S, self._timeout_s, lambda: child.gone)
        deadline_s = time.monotonic() + self._timeout_s
        while not (child.gone or await self._answers()):
            if time.monotonic() > deadline_s:
                return False
            await asyncio.sleep(_TICK_S)
        return True
