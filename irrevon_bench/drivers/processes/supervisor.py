"""The one owner of a trial's processes."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

from irrevon_bench.drivers.processes.child import KEPT_LOG_BYTES, Child
from irrevon_bench.drivers.processes.lookout import Lookout
from irrevon_bench.model.events import StopReason

C = TypeVar("C", bound=Child)


class Supervisor:
    def __init__(self, environment: Mapping[str, str], lookout: Lookout | None = None) -> None:
        self.environment, self._lookout = environment, lookout
        self.children: list[Child] = []
        self._starting = asyncio.Lock()

    @property
    def running(self) -> list[Child]:
        return [child for child in self.children if not child.gone]

    @property
    def output(self) -> str:
        """The end of what its latest children printed."""
        text = "".join(child.output for child in self.children)
        return text[-KEPT_LOG_BYTES:].partition("\n")[2] if len(text) > KEPT_LOG_BYTES else text

    async def start(
        self,
        kind: type[C],
        command: Sequence[str],
        variables: Mapping[str, str] | None = None,
        started: Callable[[C], object] = lambda _: None,
    ) -> C:
        """Start a process. `started` is told of it before `owner` can be asked about any request of it."""
        async with self._starting:
            child = await kind.start(command, {**self.environment, **(variables or {})}, self._lookout)
            self.children.append(child)
            started(child)
        return child

    async def run(
        self,
        command: Sequence[str],
        timeout_s: float | None,
        variables: Mapping[str, str] | None = None,
        started: Callable[[Child], object] = lambda _: None,
    ) -> Child:
        """Run a command with no input until it ends, or kill it when its time is up."""
        child = await self.start(Child, command, variables, started)
        child.stdin.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await child.exited.wait()
        if not child.gone:
            child.kill(f"after {timeout_s:g} s", StopReason.HUNG)
        return child

    async def owner(self, port: int, *, may_guess: bool) -> Child | None:
        """Find the child whose group has a socket on this port.

        That takes milliseconds, so a guess may do.
        """
        async with self._starting:
            running = self.running
        if may_guess and len(running) == 1 and all(each.is_silent for each in self.children if each.gone):
            return running[0]
        return next((child for child in reversed(self.children) if child.has_socket(port)), None)

    async def close(self) -> None:
        for child in self.children:
            await child.close()
