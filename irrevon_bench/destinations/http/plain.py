"""The benchmark's own JSON API, which fits every tier."""

from dataclasses import replace
from typing import Any
from urllib.parse import unquote, urlencode

import msgspec

from irrevon_bench.destinations.http.base import (
    Api,
    EffectRequest,
    HttpRequest,
    HttpResponse,
    attributed,
    doubt_about,
    unsimulated,
)
from irrevon_bench.destinations.service import State
from irrevon_bench.model.same_intent import FREE_TEXT, flat_body
from irrevon_bench.ports import Payload, Record, Reply, Status

PATH = "/effects"
EFFECT_TYPE = "Irrevon-Effect-Type"  # a header of our own arms, whose payloads have a type
_MAX_DEPTH = 50


class Plain(Api):
    path = PATH  # as its links name it

    @property
    def url(self) -> str:
        return self.origin + self.path

    def body(self, payload: Payload) -> dict[str, Any]:
        return flat_body(payload)

    def is_optional(self, name: str) -> bool:
        return name == FREE_TEXT

    def route(self, request: HttpRequest, worker: int) -> HttpResponse | EffectRequest:
        match request.method, request.path.strip("/").split("/"):
            case "POST", ["effects"]:
                return self._effect_request(request)
            case "GET", ["effects"]:
                doubt = doubt_about(request, request.query, ("reference", "cursor"))
                return replace(self._page(request, worker), doubt=doubt)
            case "GET", ["effects", effect_id]:
                return self._state(effect_id)
            case ("DELETE", ["effects", effect_id]) | ("POST", ["effects", effect_id, "offset"]):
                return self.answer(self.service.compensate(worker, effect_id))
        missing = _error(Status.NOT_FOUND, f"no {request.method} {request.path} here; effects are at {PATH}")
        return replace(missing, doubt=unsimulated(request))

    def answer(self, reply: Reply) -> HttpResponse:
        headers = {"Idempotent-Replayed": "true"} if reply.replayed else {}
        if reply.rejected:
            return HttpResponse(reply.status, {"failed": [{"id": reply.effect_id, "error": "rejected"}]})
        if reply.pending:
            return HttpResponse(reply.status, {"id": reply.effect_id, "status": State.PENDING}, headers)
        if not reply.succeeded:
            return HttpResponse(reply.status, {"error": reply.status.name.lower()}, headers)
        return HttpResponse(reply.status, reply.effect_id and {"id": reply.effect_id}, headers)

    def _effect_request(self, request: HttpRequest) -> HttpResponse | EffectRequest:
        try:
            fields = msgspec.json.decode(request.body, type=dict[str, Any])
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return _error(422, "the body must be a JSON object")
        reference = fields.pop("reference", None)
        if not isinstance(reference, str | int | None) or _is_deeper(fields, _MAX_DEPTH):
            return _error(422, f"`reference` must be text, and the body at most {_MAX_DEPTH} levels deep")
        wording = self.recognise(
            fields, request.headers.get(EFFECT_TYPE) and unquote(request.headers[EFFECT_TYPE])
        )
        ids = dict(wording.business_ids) if wording else {}
        args = {name: value for name, value in fields.items() if name not in ids}
        sent = Payload(wording.effect_type if wording else "unknown", args, ids)
        key = request.headers.get("Idempotency-Key") or None
        return EffectRequest(attributed(sent, wording), key, None if reference is None else str(reference))

    def _state(self, effect_id: str) -> HttpResponse:
        """Answer with an effect's state. This does not lag, since whoever has its id has had the reply."""
        for effect in (*self.service.accepted, *self.service.effects):
            if effect.effect_id == effect_id:
                return HttpResponse(Status.OK, {"id": effect_id, "status": effect.state})
        return _error(Status.NOT_FOUND, "no such effect")

    def _page(self, request: HttpRequest, worker: int) -> HttpResponse:
        page = self.service.query(worker, request.query.get("reference"), request.query.get("cursor"))
        if page.status is not Status.OK:
            return self.answer(Reply(page.status))
        following = page.next and f"{self.url}?{urlencode({**request.query, 'cursor': page.next})}"
        return HttpResponse(Status.OK, {"data": list(map(_record, page.records)), "next": following})


def _record(record: Record) -> dict[str, Any]:
    own = {"id": record.effect_id, "reference": record.reference, "offset": record.offset}
    return {**flat_body(record.payload), **own, "payload": msgspec.Raw(record.payload.json)}


def _is_deeper(value: object, levels: int) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(levels == 0 or _is_deeper(each, levels - 1) for each in inner)


def _error(status: int, message: str) -> HttpResponse:
    return HttpResponse(status, {"error": message})
