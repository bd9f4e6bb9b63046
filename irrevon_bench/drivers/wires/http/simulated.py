"""The upstreams that need no service. They keep each collection apart, and are never emptied."""

import asyncio
from secrets import token_hex

from irrevon_bench.destinations.http.base import Api, EffectRequest, HttpRequest, HttpResponse
from irrevon_bench.destinations.http.plain import PATH, Plain
from irrevon_bench.destinations.http.stripe import StripeRefunds
from irrevon_bench.destinations.http.twilio import Twilio
from irrevon_bench.drivers.live.destination import LiveDestination
from irrevon_bench.model.cells import tier_named
from irrevon_bench.ports import EffectClass, Reply

NAMES = ("stripe", "twilio", "plain", "any")
_ANY = "`any` stands for a service that honours no key, and whose lookups find nothing"
_SHAPES: dict[str, type[Api]] = {"stripe": StripeRefunds, "twilio": Twilio}
_SERVICE_S = 0.004  # for this long a key is in use


class Simulated:
    def __init__(self, name: str, tier: str) -> None:
        self.origin = ""
        self._name, self._shape = name, _SHAPES.get(name, Plain)
        self.tier = "c3" if name == "any" else self._shape.tier or tier_named(tier.lower() or "c1")
        self.notes = [_ANY] if name == "any" else []
        self._collections: dict[str, tuple[Api, LiveDestination]] = {}
        self._made = 0  # by `any`

    def effects(self) -> int:
        """How many stand."""
        books = (service.effects for _, service in self._collections.values())
        return self._made + sum(not effect.undone for effects in books for effect in effects)

    async def handle(self, request: HttpRequest, port: int) -> HttpResponse | None:
        if self._name == "any":
            if request.method in ("GET", "HEAD"):
                return HttpResponse(200, {"data": []})
            self._made += 1
            return HttpResponse(201 if request.method == "POST" else 200, {"id": f"id_{token_hex(6)}1"})
        collection = ""
        if self._shape is Plain:
            collection, *rest = request.path.strip("/").split("/")
            request = request._replace(path="/".join([PATH, *rest]))
        api, service = self._collection(collection)
        service.clock.catch_up()
        service.log.events.clear()
        routed = api.route(request, 0)
        return api.answer(await _commit(service, routed)) if isinstance(routed, EffectRequest) else routed

    def _collection(self, name: str) -> tuple[Api, LiveDestination]:
        if name not in self._collections:
            kind = EffectClass.REVERSIBLE if self._shape is Plain else EffectClass.IRREVERSIBLE
            service = LiveDestination.alone(self.tier, kind, seed=f"0x{token_hex(8)}")
            api = self._shape(service, self.origin)
            if isinstance(api, Plain):
                api.path = f"/{name}"
            self._collections[name] = api, service
        return self._collections[name]


async def _commit(service: LiveDestination, wanted: EffectRequest) -> Reply:
    books = service.destination
    if (reply := books.admit(wanted.payload, wanted.key, service.now_ms)) is None:
        await asyncio.sleep(_SERVICE_S)
        service.clock.catch_up()
        reply, _ = books.execute(wanted.payload, wanted.reference, service.now_ms + service.lag_ms)
        books.conclude(wanted.key, reply)
    return reply
