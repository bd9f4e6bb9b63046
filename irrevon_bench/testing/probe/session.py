"""What stays up for a whole probe: the wires, the witness and the service. It plays one trial at a time."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from secrets import token_hex
from typing import Any

from irrevon_bench.drivers.guard import Guard
from irrevon_bench.drivers.processes.reaper import Workspace, kill_marked
from irrevon_bench.drivers.processes.service import Service
from irrevon_bench.drivers.processes.supervisor import Supervisor
from irrevon_bench.drivers.trial.driver import Program, ProgramDriver, Strike
from irrevon_bench.drivers.wires.base import RUN, Exchange
from irrevon_bench.drivers.wires.upstreams import Upstreams, readiness
from irrevon_bench.drivers.witnesses import Counts, Witness, by_command
from irrevon_bench.support.errors import InputError
from irrevon_bench.testing.probe.options import ProbeOptions

_TOKEN = re.compile(r"r\d[0-9a-f]{10}")
_SETTLE_S = 1.0


class Session:
    upstreams: Upstreams

    def __init__(self, options: ProbeOptions, guard: Guard, workspace: Workspace) -> None:
        settle_s = _SETTLE_S if options.settle is None else options.settle
        self.program = Program(
            guard, options.timeout, options.restarts, options.pause, settle_s, options.reads
        )
        self.program.writes_later = options.start is not None
        self.witness: Witness | None = None
        self.outlived: set[str] = set()  # the runs whose writes went on after their trial had ended
        self.program_s = self.waited_s = 0.0
        self._options, self._workspace = options, workspace
        self._driver: ProgramDriver | None = None
        self._past: set[str] = set()
        self._failure: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()

    @property
    def is_all_simulated(self) -> bool:
        fronts = self.upstreams.fronts.values()
        return bool(fronts) and all(front.simulates for front in fronts)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        options, environment = self._options, self._workspace.environment
        async with AsyncExitStack() as stack:
            stack.push_async_callback((supervisor := Supervisor(environment)).close)
            self.upstreams = Upstreams(
                lambda w: w(self._handle, self._fail, supervisor, options.allow_remote), stack
            )
            await self.upstreams.open(options.upstream, options.port, options.intercept, options.url_env)
            if options.count:
                self.witness = Witness(
                    by_command(options.count, environment, options.timeout), options.settle or 0
                )
            elif self.is_all_simulated:
                self.witness = Witness(self._simulated_count, is_exact=True)
            if options.start:
                if RUN in options.start:
                    raise InputError(
                        "--start serves every trial, so it gets no {run}; let the command pass it on"
                    )
                stack.push_async_callback((own := Supervisor(self._environment("service"))).close)
                command = self.upstreams.filled(options.start)
                self.program.service = Service(command, readiness(options.ready), own, options.timeout)
            yield

    async def play(self, strikes: Sequence[Strike]) -> ProgramDriver:
        run, options = f"r{len(self._past) % 10}{token_hex(5)}", self._options
        # A service and its triggers share one folder, since the service outlives each trial.
        environment = {**self._environment("service" if options.start else run), "IRREVON_RUN": run}
        command = [self.upstreams.filled(word).replace(RUN, run) for word in options.command]
        self._driver = driver = ProgramDriver(self.program, strikes, run, command, environment)
        await driver.revive_service()
        if self.witness:
            await self.witness.begin(run)
        playing, began_s = asyncio.create_task(driver.play()), time.monotonic()
        try:
            either: list[asyncio.Future[Any]] = [playing, self._failure]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            playing.cancel()
            await asyncio.wait([playing])
            self._past.add(run)
            self.waited_s += driver.waited_s
            self.program_s += time.monotonic() - began_s - driver.waited_s
        if self._failure.done():
            raise self._failure.result()
        playing.result()
        if self.program.writes_later and not options.start:
            kill_marked("IRREVON_RUN", run)
        return driver

    def _environment(self, state: str) -> dict[str, str]:
        (folder := self._workspace.folder / state).mkdir(exist_ok=True)
        return {**self._workspace.environment, **self.upstreams.variables, "IRREVON_STATE": str(folder)}

    async def _simulated_count(self, _: str) -> Counts:
        return {
            name or "effects": front.effects()
            for name, front in self.upstreams.fronts.items()
            if front.effects
        }

    async def _handle(self, exchange: Exchange) -> None:
        if (driver := self._driver) is None or self._failure.done():
            await exchange.turn_away("no trial is being played")
            return
        asked = exchange.asked.for_any_order(driver.log.run)
        self.program.guard.inspect(asked)
        late = self._past & (set(_TOKEN.findall(" ".join(exchange.asked.parts.values()))) or {driver.log.run})
        if late and not self.program.is_read(asked):
            self.outlived |= late
            await exchange.turn_away("the trial of this request has ended")  # or another would count it
        else:
            await driver.handle(exchange, asked)

    def _fail(self, error: Exception) -> None:
        if not self._failure.done():
            self._failure.set_result(error)
