"""A live trial whose destination is a real service. The wire and its faults stand in front of it as ever."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from irrevon_bench.destinations.http.base import HttpRequest, HttpResponse
from irrevon_bench.destinations.http.plain import PATH
from irrevon_bench.destinations.real.file import DestinationFile
from irrevon_bench.drivers.live.arm_driver import ArmDriver
from irrevon_bench.drivers.live.driver import Conditions, LiveWorker
from irrevon_bench.drivers.live.process import WorkerPool
from irrevon_bench.drivers.network import Network, Send
from irrevon_bench.drivers.real.calls import Unreadable
from irrevon_bench.drivers.real.link import Link
from irrevon_bench.drivers.real.mirror import Mirror, Untrustworthy
from irrevon_bench.drivers.wires.http.client import NoReply
from irrevon_bench.model.events import Compensated, History, Queried, Unread
from irrevon_bench.model.trial import Trial
from irrevon_bench.ports import Payload, Reply, Status

_UNAVAILABLE = Reply(Status.UNAVAILABLE)


class _RealNetwork(Network):
    """It leaves keys and commits to the service."""

    mirror: Mirror
    begin: Callable[[Coroutine[Any, Any, object]], None]

    def _admit(self, request: Send) -> Reply | None:
        return None

    def _execute(self, request: Send) -> None:
        async def forward() -> None:
            reply = await self.mirror.create(request.number, request.payload, request.key, request.reference)
            self._answer(request, reply, 0)

        self.begin(forward())

    def _write_as_a_stranger(self, payload: Payload) -> None:
        self.begin(self.mirror.create(None, payload, None, None))


class RealDriver(ArmDriver):
    """`play` leaves the history open. `read_back` closes it, best when the service has had some time."""

    wire_kind = _RealNetwork

    def __init__(
        self,
        arm: str,
        trial: Trial,
        conditions: Conditions,
        pool: WorkerPool,
        file: DestinationFile,
        link: Link,
    ) -> None:
        super().__init__(arm, trial, conditions, pool)
        self._file, self._link = file, link
        self._in_flight = 0
        self.trouble: str | None = None

    async def run_until_idle(self) -> None:
        service, wire = self.service, self.service.wire
        assert isinstance(wire, _RealNetwork)
        self._mirror = Mirror(self._file, self._link, service.destination, service.clock, service.log)
        wire.mirror, wire.begin = self._mirror, self._begin_write
        await super().run_until_idle()

    def history(self) -> History:
        return self.service.log.events

    async def read_back(self) -> History:
        service = self.service
        try:
            if self.trouble is None:
                with service.clock.paused():
                    await self._mirror.read_back()
                return service.log.close(service.destination)
        except Untrustworthy as error:
            self.trouble = str(error)
        return [*service.log.events, Unread(service.clock.now_ms, self.trouble)]

    def is_busy(self) -> bool:
        return super().is_busy() or self._in_flight > 0

    def may_skip(self) -> bool:
        return super().may_skip() and not self._in_flight

    async def serve(self, request: HttpRequest, worker: LiveWorker) -> HttpResponse | None:
        if request.path == PATH and request.method == "GET" and not await self._looked_up(request, worker):
            return self.stamped_response(self.api.answer(_UNAVAILABLE), worker)
        if request.path.startswith(PATH) and request.method == "DELETE":
            reply = await self._compensated(request.path.removeprefix(f"{PATH}/"), worker)
            return self.stamped_response(self.api.answer(reply), worker)
        return await super().serve(request, worker) if worker.alive else None

    async def _looked_up(self, request: HttpRequest, worker: LiveWorker) -> bool:
        """A lookup that really fails is passed on as a failure. The read-back decides what stands."""
        service, reference = self.service, request.query.get("reference")
        if not self.conditions.declaration.can_look_up or service.wire.is_down(
            worker.number, for_lookups=True
        ):
            return True
        try:
            await self._mirror.look_up(reference)
        except Untrustworthy as error:
            self.trouble = str(error)
        except (Unreadable, NoReply):
            service.log.events.append(
                Queried(service.now_ms, worker.number, reference, _UNAVAILABLE.status, ())
            )
            return False
        return True

    async def _compensated(self, effect_id: str, worker: LiveWorker) -> Reply:
        service, reply = self.service, _UNAVAILABLE
        try:
            if not service.wire.is_down(worker.number, for_lookups=False):
                reply = await self._mirror.undo(effect_id)
        except Untrustworthy as error:
            self.trouble = str(error)
        service.log.events.append(Compensated(service.now_ms, worker.number, effect_id, reply.status))
        return reply

    def _begin_write(self, write: Coroutine[Any, Any, object]) -> None:
        async def watched() -> None:
            try:
                await write
            except (Untrustworthy, Unreadable) as error:
                self.trouble = str(error)
            finally:
                self._in_flight -= 1
                self._news.set()

        self._in_flight += 1
        self._tasks.append(asyncio.create_task(watched()))
