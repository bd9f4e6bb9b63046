"""`serve`: every API on one port, for trying a client by hand. No intent is known, so nothing is scored."""

import asyncio
import os
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from irrevon_bench.destinations.http import faulty
from irrevon_bench.destinations.http.base import Api, EffectRequest, HttpRequest, HttpResponse
from irrevon_bench.destinations.http.plain import Plain
from irrevon_bench.destinations.http.stripe import StripeRefunds
from irrevon_bench.destinations.http.twilio import Twilio
from irrevon_bench.drivers.live.destination import LiveDestination
from irrevon_bench.drivers.live.driver import LiveWorker, WorkerCall
from irrevon_bench.drivers.network import Send
from irrevon_bench.drivers.wires.http.proxy import serving
from irrevon_bench.model.events import Committed
from irrevon_bench.model.faults.kind import Kind
from irrevon_bench.model.trial import SendFault
from irrevon_bench.ports import EffectClass, Payload

MAX_EFFECTS = 10_000
MAX_KEPT_BYTES = 32 * 2**20  # of all sends together


class _IdempotentPlain(Plain):
    def recognise(self, fields: Mapping[str, Any], effect_type: str | None = None) -> Payload:
        """No delivery says which fields name the target, so all of them do."""
        return Payload("unknown", {}, fields)


class Server:
    def __init__(
        self,
        tier: str,
        effect_class: EffectClass,
        faults: Iterator[Kind],
        say: Callable[[str], None],
    ) -> None:
        self._effect_class, self._faults, self._print = effect_class, faults, say
        self._commits: Counter[str] = Counter()
        self._kept_bytes = 0
        self._apis: dict[str, Api] = {}
        self._services = {
            "v1": LiveDestination.alone("c1", EffectClass.IRREVERSIBLE),
            "2010-04-01": LiveDestination.alone("c2", EffectClass.IRREVERSIBLE),
            "effects": LiveDestination.alone(tier, effect_class),
        }
        self._news = asyncio.Event()

    def open(self, origin: str) -> None:
        plain = _IdempotentPlain if self._effect_class is EffectClass.IDEMPOTENT else Plain
        self._apis = {
            "v1": StripeRefunds(self._services["v1"], origin),
            "2010-04-01": Twilio(self._services["2010-04-01"], origin),
            "effects": plain(self._services["effects"], origin),
        }

    async def run(self, port: int) -> None:
        """Serve until SIGINT or SIGTERM."""
        async with serving(self._handle, port) as origin:
            self.open(origin)
            ticking = asyncio.create_task(self._tick())
            for stop in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(stop, ticking.cancel)
            self._say(origin)
            with suppress(asyncio.CancelledError):
                await ticking

    def _say(self, line: str) -> None:
        try:
            self._print(line)
        except BrokenPipeError:  # its reader wanted only the URL; what is buffered must go somewhere too
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def _catch_up(self) -> None:
        for root, service in self._services.items():
            service.clock.catch_up()
            for event in service.log.events:
                if isinstance(event, Committed):
                    self._commits[root] += 1
                    self._say(f"  committed: effect {self._commits[root]} under /{root}")
            service.log.events.clear()

    async def _tick(self) -> None:
        while True:
            self._catch_up()
            clocks = [service.clock for service in self._services.values()]
            waits_ms = [c.next_due_ms - c.now_ms + 1 for c in clocks if c.next_due_ms is not None]
            self._news.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(min(waits_ms) / 1000 if waits_ms else None):
                    await self._news.wait()

    async def _handle(self, request: HttpRequest, port: int) -> HttpResponse | None:
        if (root := request.path.strip("/").partition("/")[0]) not in self._apis:
            root = "effects"
        api, service = self._apis[root], self._services[root]
        self._catch_up()
        self._news.set()
        if not isinstance(routed := faulty.route(api, request, 0), EffectRequest):
            return routed
        if len(service.destination.effects) >= MAX_EFFECTS:
            return self._full(f"{MAX_EFFECTS:,} effects")
        if self._kept_bytes + len(request.body) > MAX_KEPT_BYTES:
            return self._full(f"{MAX_KEPT_BYTES // 2**20} MiB of request bodies")
        self._kept_bytes += len(request.body)
        kind = next(self._faults)
        self._say(f"POST {request.path!r}, key {routed.key!r}, fault {kind.name}")
        call = WorkerCall(LiveWorker(0, is_hook=False), lambda: None)
        service.wire.send(sent := Send(call, *routed, fault=kind.send or SendFault(0)))
        return faulty.response(api, sent.fault.fate, await call.reply, sent.given)

    def _full(self, limit: str) -> HttpResponse:
        message = f"At most {limit} are kept; restart the server."
        self._say(f"refused with 507: {message}")
        return HttpResponse(507, {"error": {"message": message}})
