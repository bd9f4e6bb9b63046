"""One worker process: a JSON line in, a JSON line out, and bounds on everything else that it does."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress

from pydantic import BaseModel, ValidationError

from irrevon_bench.drivers.processes.child import Child, Failure
from irrevon_bench.drivers.processes.supervisor import Supervisor
from irrevon_bench.model.events import StopReason
from irrevon_bench.ports import Outcome
from irrevon_bench.support.errors import unknown

MAX_OUTPUT_BYTES = 32 * 2**20  # a delivery
_MAX_LINE_BYTES = 2**20
_DRAIN_S = 0.3


class _Answer(BaseModel):
    outcome: str


class WorkerProcess(Child):
    def __init__(self) -> None:
        super().__init__()
        self.served = 0
        self.answered_twice = False
        self._answers_due = 0
        self._line = b""
        self._output_bytes = 0
        self._stdout_closed = False
        self._answer: asyncio.Future[Outcome | Failure] = asyncio.get_running_loop().create_future()

    async def ready(self) -> None:
        """Wait until it can take a delivery. An outside worker gives no sign, so it is taken as ready."""

    async def ask(self, line: bytes, timeout_s: float) -> Outcome | Failure:
        if self.gone:
            return self._death()
        self._answer, self._output_bytes = asyncio.get_running_loop().create_future(), 0
        self._answers_due += 1
        self.stdin.write(line + b"\n")
        answer = await self._await_answer(timeout_s)
        self.served += 1
        return answer

    def crash(self) -> None:
        self.kill()

    async def drain(self) -> None:
        """Close its input, and give it a moment to say whatever it still has to say."""
        self.stdin.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_S):
                await self.exited.wait()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._output_bytes += len(data)
        if self._output_bytes > MAX_OUTPUT_BYTES:
            self.kill()
            self._settle(
                Failure(StopReason.OVER_BUDGET, f"wrote over {MAX_OUTPUT_BYTES // 2**20} MiB of output")
            )
        elif fd == 1:
            lines, _, rest = (self._line + data).rpartition(b"\n")
            self._line = rest[-_MAX_LINE_BYTES:]
            for line in lines.split(b"\n") if b"outcome" in lines else [lines]:
                self._read(line)
        else:
            self._keep(data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        super().pipe_connection_lost(fd, exc)
        if fd == 1:
            self._stdout_closed = True
            self._read(self._line)
            if self.exited.is_set():
                self._settle(self._death())

    def process_exited(self) -> None:
        super().process_exited()
        # Its answer may still be in the pipe, which a child of it may hold open for ever.
        delay_s = 0 if self._stdout_closed else 0.5
        asyncio.get_running_loop().call_later(delay_s, self._settle, self._death())

    async def _await_answer(self, timeout_s: float) -> Outcome | Failure:
        try:
            async with asyncio.timeout(timeout_s):
                return await self._answer
        except TimeoutError:
            return Failure(StopReason.HUNG, f"gave no answer within {timeout_s:g} s")

    def _read(self, line: bytes) -> None:
        try:
            said = _Answer.model_validate_json(line.removeprefix(b"\xef\xbb\xbf")).outcome
        except ValidationError:
            self._keep(line + b"\n" if line else b"")
            return
        self._answers_due -= 1
        self.answered_twice |= self._answers_due < 0
        if said.lower() in set(Outcome):
            self._settle(Outcome(said.lower()))
        else:
            self._settle(
                Failure(StopReason.THREW, f"gave an {unknown('outcome', said[:40], map(str, Outcome))}")
            )

    def _death(self) -> Failure:
        return Failure(
            StopReason.THREW, f"exited with status {self._transport.get_returncode()} and no answer"
        )

    def _settle(self, answer: Outcome | Failure) -> None:
        if not self._answer.done():
            self._answer.set_result(answer)


class WorkerPool(Supervisor):
    """Processes of one command, started as they are needed and used again while they last."""

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        kind: type[WorkerProcess] = WorkerProcess,
    ) -> None:
        super().__init__(environment)
        self.idle: list[WorkerProcess] = []
        self._command, self._kind = command, kind

    @property
    def all(self) -> list[WorkerProcess]:
        return [child for child in self.children if isinstance(child, WorkerProcess)]

    async def take(self) -> WorkerProcess:
        while self.idle:
            if not (process := self.idle.pop()).gone:
                return process
        return await self.start(self._kind, self._command)
