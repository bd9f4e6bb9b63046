"""A C2 destination in the shape of Twilio's Messages API. It takes no key and no client reference."""

import operator
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import UTC, datetime
from email.utils import format_datetime
from hashlib import sha256
from typing import Any, ClassVar
from urllib.parse import urlencode

from irrevon_bench.destinations.http.base import (
    Api,
    EffectRequest,
    HttpRequest,
    HttpResponse,
    attributed,
    created_at_ms,
    doubt_about,
    unsimulated,
)
from irrevon_bench.destinations.service import Effect, State
from irrevon_bench.ports import Payload, Reply, Status

_VERSION = "2010-04-01"
_NEEDED = (("To",), ("From", "MessagingServiceSid"), ("Body", "MediaUrl", "ContentSid"))
# Each is acted on, or has no bearing on whether and when the message is sent. Schedules and callbacks have.
_CREATE = frozenset(
    {name for names in _NEEDED for name in names}
    | {"AddressRetention", "Attempt", "ContentRetention", "ContentVariables", "FallbackFrom", "ForceDelivery"}
    | {"MaxPrice", "MessageIntent", "PersistentAction", "ProvideFeedback", "RiskCheck", "SendAsMms"}
    | {"ShortenUrls", "SmartEncoded", "TrafficType", "ValidityPeriod"}
)
_COMPARE = {"": operator.eq, "<": operator.le, ">": operator.ge}
_DATES = tuple(f"DateSent{sign}" for sign in _COMPARE)
_LIST = ("To", "From", "Page", "PageSize", "PageToken", *_DATES)
_DATE = re.compile(r"(?:(?P<sign>[<>])=)?(?P<moment>\d{4}-\d\d-\d\d(?P<time>.+)?)", re.ASCII)
_MAX_BODY = 1600


class Twilio(Api):
    tier: ClassVar[str] = "c2"

    def body(self, payload: Payload) -> dict[str, Any]:
        """The form for a payload. Each intent gets its own recipient, to tell two equal texts apart."""
        number = int(sha256(repr(sorted(payload.business_ids.items())).encode()).hexdigest(), 16) % 10**11
        return {
            "To": f"+999{number:011}",
            "From": "+99900000000",
            "Body": payload.args.get("description", "-"),
        }

    def is_optional(self, name: str) -> bool:
        return name != "To"

    def route(self, request: HttpRequest, worker: int) -> HttpResponse | EffectRequest:
        match request.method, request.path.removesuffix(".json").strip("/").split("/"):
            case "POST", ["2010-04-01", "Accounts", account, "Messages"]:
                return _unauthorised(request) or self._create(account, request)
            case "GET", ["2010-04-01", "Accounts", account, "Messages"]:
                listing = _unauthorised(request) or self._listing(account, request, worker)
                return replace(listing, doubt=doubt_about(request, request.query, _LIST))
            case "GET", ["2010-04-01", "Accounts", account, "Messages", sid]:
                return _unauthorised(request) or self._fetch(account, sid)
        missing = _error(404, f"{request.method} {request.path} is outside the subset that is simulated.")
        return replace(_unauthorised(request) or missing, doubt=unsimulated(request))

    def answer(self, reply: Reply) -> HttpResponse:
        if reply.succeeded or reply.rejected:
            return HttpResponse(201, self._message(self.effect(reply.effect_id)))
        return _error(reply.status, reply.status.name.replace("_", " ").capitalize())

    def _create(self, account: str, request: HttpRequest) -> HttpResponse | EffectRequest:
        form = request.form()
        for names in _NEEDED:
            if not any(map(form.get, names)):
                return _error(400, f"Give {' or '.join(names)}.", 20001)
        if len(form.get("Body", "")) > _MAX_BODY:
            return _error(400, f"Body has at most {_MAX_BODY:,} characters.", 21617)
        # Refused, because the reply to a send can be lost, and its doubt with it.
        if self.is_scored and (doubt := doubt_about(request, form, _CREATE)):
            return replace(_error(400, f"You {doubt}.", 20001), doubt=doubt)
        return EffectRequest(attributed(Payload("message", form, {"account": account}), self.recognise(form)))

    def _fetch(self, account: str, sid: str) -> HttpResponse:
        """Answer with one message. This does not lag, since whoever has its sid has had the reply."""
        for effect in _of(account, (*self.service.accepted, *self.service.effects)):
            if _sid(effect) == sid:
                return HttpResponse(200, self._message(effect))
        return _error(404, "No such sid.")

    def _listing(self, account: str, request: HttpRequest, worker: int) -> HttpResponse:
        if (visible := self.visible(worker)) is None:
            return self.answer(Reply(Status.UNAVAILABLE))
        effects, query = _of(account, self.with_accepted(visible, State.FAILED)), request.query
        size, page = _small(query.get("PageSize", "50")), _small(query.get("Page", "0"))
        if size is None or page is None or not 1 <= size <= 1000:
            return _error(400, "PageSize must be from 1 to 1000, and Page a whole number.", 20001)
        if token := query.get("PageToken"):
            tokens = [f"PA{_sid(effect)}" for effect in effects]
            if token not in tokens:
                return _error(400, "No such PageToken.", 20001)
            effects = effects[tokens.index(token) + 1 :]
        for name, value in query.items():
            if name in ("To", "From"):
                effects = [effect for effect in effects if effect.payload.args.get(name) == value]
            elif name in _DATES:
                if (matches := _date_filter(name.removeprefix("DateSent"), value)) is None:
                    return _error(400, f"{name} must be YYYY-MM-DD, or an ISO 8601 date and time.", 20001)
                effects = [effect for effect in effects if matches(self._time(effect.visible_at_ms))]
        shown = effects[:size]
        filters = {name: value for name, value in query.items() if name not in ("Page", "PageToken")}

        def uri(**paging: object) -> str:
            return f"{request.path}?{urlencode({**filters, **paging})}"

        following = uri(Page=page + 1, PageToken=f"PA{_sid(shown[-1])}") if len(effects) > size else None
        links = {"uri": uri(**query), "first_page_uri": uri(Page=0), "next_page_uri": following}
        place = {"page": page, "page_size": size, "start": page * size}
        place["end"] = page * size + max(len(shown) - 1, 0)
        messages = list(map(self._message, shown))
        return HttpResponse(200, {"messages": messages, **place, **links, "previous_page_uri": None})

    def _message(self, effect: Effect) -> dict[str, Any]:
        form, account = effect.payload.args, effect.payload.business_ids.get("account")
        created, decided = (
            format_datetime(self._time(at_ms)) for at_ms in (created_at_ms(effect), effect.visible_at_ms)
        )
        is_failed = effect.state is State.FAILED
        is_sent = effect.state is State.SUCCEEDED and effect.visible_at_ms <= self.service.now_ms
        waiting = "accepted" if form.get("MessagingServiceSid") else "queued"
        path = f"/{_VERSION}/Accounts/{account}/Messages/{_sid(effect)}"
        return {
            "sid": _sid(effect),
            "account_sid": account,
            "api_version": _VERSION,
            **{name.lower(): form.get(name) for name in ("To", "From", "Body")},
            "messaging_service_sid": form.get("MessagingServiceSid"),
            "direction": "outbound-api",
            "status": "failed" if is_failed else "sent" if is_sent else waiting,
            "error_code": 30008 if is_failed else None,
            "error_message": "Unknown error" if is_failed else None,
            "date_created": created,
            "date_sent": decided if is_sent or is_failed else None,
            "date_updated": decided if is_sent else created,
            "num_media": str(sum(name.startswith("MediaUrl") for name in form)),
            "num_segments": "1",
            "price": None,
            "price_unit": "USD",
            "uri": f"{path}.json",
            "subresource_uris": {"media": f"{path}/Media.json"},
        }

    def _time(self, at_ms: int) -> datetime:
        return datetime.fromtimestamp((self.service.epoch_ms + at_ms) // 1000, UTC)


def _date_filter(sign: str, typed: str) -> Callable[[datetime], bool] | None:
    """Filter by date. A bound with a time of day holds to the second, and any other to whole GMT days."""
    if (found := _DATE.fullmatch(typed)) is None:
        return None
    try:
        moment = datetime.fromisoformat(found["moment"])
        moment = moment.replace(tzinfo=moment.tzinfo or UTC, microsecond=0).astimezone(UTC)
    except (ValueError, OverflowError):
        return None
    compare = _COMPARE[sign := found["sign"] or sign]
    if sign and found["time"]:
        return lambda sent: compare(sent, moment)
    return lambda sent: compare(sent.date(), moment.date())


def _small(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 8 else None


def _of(account: str, effects: Iterable[Effect]) -> list[Effect]:
    return [effect for effect in effects if effect.payload.business_ids.get("account") == account]


def _sid(effect: Effect) -> str:
    prefix = "MM" if effect.payload.args.get("MediaUrl") else "SM"
    return prefix + sha256(effect.effect_id.encode()).hexdigest()[:32]


def _unauthorised(request: HttpRequest) -> HttpResponse | None:
    if request.headers.get("Authorization"):
        return None
    return _error(401, "Give an account and a token; any will do.", 20003)


def _error(status: int, message: str, code: int | None = None) -> HttpResponse:
    code = code or 20000 + status
    more = f"https://www.twilio.com/docs/errors/{code}"
    return HttpResponse(status, {"code": code, "message": message, "more_info": more, "status": int(status)})
