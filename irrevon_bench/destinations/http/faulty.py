"""How a fault looks over HTTP, whatever the API."""

from dataclasses import replace
from http import HTTPStatus

from irrevon_bench.destinations.http.base import Api, EffectRequest, HttpRequest, HttpResponse
from irrevon_bench.model.faults.blows import BLOWS, Meets
from irrevon_bench.model.trial import Fate
from irrevon_bench.ports import Reply, Status

_OF_A_GATEWAY = {Meets.BAD_GATEWAY: 502, Meets.GATEWAY_OUTAGE: 503, Meets.GATEWAY_TIMEOUT: 504}
STATUSES = {Meets.ERROR: 500, Meets.THROTTLING: 429, Meets.OUTAGE: 503, **_OF_A_GATEWAY}
_RETRY_AFTER = {"Retry-After": "1"}
_MOVED = "/moved"


def route(api: Api, request: HttpRequest, worker: int) -> HttpResponse | EffectRequest:
    """The API's own routes, and the page that a redirect leads to."""
    if request.path.endswith(_MOVED):
        return HttpResponse(200, {"message": "This service has a new address."})
    return api.route(request, worker)


def response(api: Api, fate: Fate, heard: Reply, given: Reply) -> HttpResponse | None:
    """The response to a send, or None for silence. `given` is the service's own reply."""
    if heard.status is Status.NO_REPLY:
        return None
    if heard.status is Status.REDIRECTED:
        return HttpResponse(heard.status, headers={"Location": api.origin.rstrip("/") + _MOVED})
    meets = BLOWS[fate].meets if fate in BLOWS else Meets.REPLY
    if heard.status == _OF_A_GATEWAY.get(meets):
        return error(meets)
    answer = api.answer(given if heard.status is given.status else heard)
    if heard.status is Status.THROTTLED:
        return replace(answer, headers=answer.headers | _RETRY_AFTER)
    return garbled(answer, meets) if heard.succeeded else answer


def error(meets: Meets) -> HttpResponse:
    """Spell an error: as a gateway's page, or as JSON of the service's."""
    status = STATUSES[meets]
    if meets in _OF_A_GATEWAY:
        title = f"{status:d} {HTTPStatus(status).phrase}"
        page = f"<html><head><title>{title}</title></head><body><h1>{title}</h1></body></html>\n"
        return HttpResponse(status, html=page)
    headers = _RETRY_AFTER if meets is Meets.THROTTLING else {}
    return HttpResponse(status, {"error": {"message": "Please try again."}}, headers)


def garbled(success: HttpResponse, meets: Meets) -> HttpResponse:
    """Give a success this flaw. Anything but a flaw leaves it as it is."""
    if meets is Meets.EMPTY:
        return replace(success, json=None)
    if meets is Meets.CUT_OFF:
        return replace(success, json=success.json or {}, cut_off=True)
    if meets is Meets.UNREADABLE:
        return replace(success, html="<html><body>OK</body></html>\n")
    return success
