"""The destination, behind respx for httpx and behind a loopback socket for other clients."""

import asyncio
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
import respx

from irrevon_bench.destinations.http import faulty
from irrevon_bench.destinations.http.base import EffectRequest, HttpRequest, HttpResponse
from irrevon_bench.destinations.http.by_name import api_for
from irrevon_bench.destinations.http.plain import PATH, Plain
from irrevon_bench.drivers.live.destination import LiveDestination, live_profile
from irrevon_bench.drivers.network import Send
from irrevon_bench.drivers.wires.http.messages import Message
from irrevon_bench.model.trial import SendFault
from irrevon_bench.ports import EffectClass, Reply, Status
from irrevon_bench.testing.mock.sockets import diverted

_TICK_S = 0.002


class _Client:
    """The code under test, as the wire's caller. No fault here kills it."""

    number, alive = 0, True
    reply: Reply | None = None

    def kill(self) -> None:
        raise AssertionError("a reply fault kills nobody")

    terminate = kill

    def hear(self, reply: Reply) -> None:
        self.reply = reply


class MockDestination:
    """Its first request for an effect meets the fault."""

    def __init__(self, fault: SendFault, tier: str, api: str, url: str) -> None:
        self.url, self.settle_ms = url, (profile := live_profile(tier)).settle_ms
        self._service = LiveDestination.alone(
            tier, EffectClass.IRREVERSIBLE, fault, page_size=profile.page_size
        )
        self._api = api_for(api, tier)(self._service, url)
        self._lock = threading.Lock()
        self._rejected: list[str] = []
        self._strays: list[str] = []  # attempts to reach the host that the destination did not serve

    @property
    def effects(self) -> list[dict[str, object]]:
        """The body of each request that took effect, once nothing is in flight."""
        with self._lock:
            while (due_ms := self._service.clock.next_due_ms) is not None:
                self._service.clock.skip_to(due_ms)
            return [dict(effect.payload.args) for effect in self._service.destination.effects]

    def sleep(self, seconds: float) -> None:
        """Let time pass for the destination alone. Use it for `time.sleep`, and the test need not wait."""
        with self._lock:
            self._service.clock.catch_up()
            self._service.clock.skip_to(self._service.clock.now_ms + int(1000 * seconds))

    def _stray(self, attempt: str) -> None:
        self._strays.append(attempt)

    @contextmanager
    def _mounted(self) -> Iterator[None]:
        with respx.mock(assert_all_called=False) as router, diverted(self.url, self._serve, self._stray):
            router.route(url__startswith=self.url).mock(side_effect=self._respond)
            yield

    def _respond(self, sent: httpx.Request) -> httpx.Response:
        """Answer httpx. Its timeout is known, so nobody has to wait."""
        body = Message(headers=sent.headers.raw, body=sent.read()).content
        request = HttpRequest(sent.method, sent.url.path, sent.url.params, sent.headers, body)
        clock, patience_s = self._service.clock, sent.extensions.get("timeout", {}).get("read")
        with self._lock:
            begun = self._begin(request, client := _Client())
            deadline_ms = math.inf if patience_s is None else clock.now_ms + int(1000 * patience_s)
            while isinstance(begun, Send) and client.reply is None and clock.now_ms < deadline_ms:
                clock.skip_to(int(min(clock.next_due_ms or 0, deadline_ms)))
            response = self._finish(begun, client)
        if response is None:
            raise httpx.ReadTimeout("no reply", request=sent)
        if response.cut_off:
            raise httpx.RemoteProtocolError("the connection closed before the end of the body", request=sent)
        headers = {"Content-Type": response.content_type, **response.headers}
        return httpx.Response(response.status, content=response.content, headers=headers)

    async def _serve(self, request: HttpRequest, _: int) -> HttpResponse | None:
        """Answer a client on a socket, in real time."""
        if not request.path.startswith(self._prefix):
            self._strays.append(f"{request.method} {request.path:.200} is outside {self.url}")
            return HttpResponse(404, {"error": "outside the mocked URL"})
        with self._lock:
            begun = self._begin(request, client := _Client())
        while isinstance(begun, Send) and client.reply is None:
            await asyncio.sleep(_TICK_S)
            with self._lock:
                self._service.clock.catch_up()
        with self._lock:
            return self._finish(begun, client)

    @property
    def _prefix(self) -> str:
        return httpx.URL(self.url).path.rstrip("/")

    def _begin(self, request: HttpRequest, client: _Client) -> HttpResponse | Send:
        """Answer a read at once, or put a send on the wire."""
        self._service.clock.catch_up()
        path = (PATH if isinstance(self._api, Plain) else "") + request.path.removeprefix(self._prefix)
        routed = faulty.route(self._api, request._replace(path=path), 0)
        if isinstance(routed, EffectRequest):
            self._service.wire.send(sent := Send(client, *routed))
            return sent
        if routed.status >= httpx.codes.BAD_REQUEST:
            said = f"{routed.status:d} {routed.content.decode()}"
            self._rejected.append(f"rejected: {request.method} {request.path}: {said}")
        if isinstance(routed.json, dict) and routed.json.get("next"):
            routed.json["next"] = routed.json["next"].replace(self.url + PATH, self.url, 1)
        return routed

    def _finish(self, begun: HttpResponse | Send, client: _Client) -> HttpResponse | None:
        if isinstance(begun, HttpResponse):
            return begun
        heard = client.reply or Reply(Status.NO_REPLY)
        return faulty.response(self._api, begun.fault.fate, heard, begun.given)
