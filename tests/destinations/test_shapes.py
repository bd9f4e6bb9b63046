"""The HTTP shapes by themselves: what they answer, and what they admit to not simulating."""

from datetime import UTC, datetime, timedelta, timezone
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from multidict import MultiDict

from irrevon_bench.destinations.http import faulty
from irrevon_bench.destinations.http.base import EffectRequest, HttpRequest
from irrevon_bench.destinations.http.by_name import APIS
from irrevon_bench.drivers.live.destination import LiveDestination
from irrevon_bench.drivers.network import Send
from irrevon_bench.model.faults import KINDS
from irrevon_bench.model.trial import SendFault
from irrevon_bench.ports import EffectClass
from irrevon_bench.testing.check import trials

REFUNDS, INTENTS, MESSAGES = "/v1/refunds", "/v1/payment_intents", "/2010-04-01/Accounts/AC1/Messages"
BARE = {"amount": 500, "currency": "usd"}
CHARGE = {**BARE, "payment_method": "pm_1", "confirm": "true"}
TEXT = {"To": "+99911", "From": "+99900", "Body": "Hi"}
NOON = datetime(2030, 1, 2, 12, tzinfo=UTC)


class Shape:
    """An API on a clock that is moved by hand, and its one caller."""

    number, alive = 0, True

    def __init__(self, name, is_scored=False):
        tier = APIS[name].tier or "c2"
        profile = trials.profile_for(tier)
        self.service = LiveDestination(trials.warm_up(tier, 0), profile, EffectClass.IRREVERSIBLE, 30)
        self.service.clock.epoch_ms = int(1000 * NOON.timestamp())
        self.api = APIS[name](self.service, "", is_scored=is_scored)

    def hear(self, reply):
        self.heard = reply

    def wait(self, ms):
        self.service.clock.skip_to(self.service.now_ms + ms)

    def route(self, method, target, form=(), key=""):
        url, headers = urlsplit(target), {"Authorization": "any", "Idempotency-Key": key}
        body = urlencode(form, doseq=True).encode()
        return self.api.route(
            HttpRequest(method, url.path, MultiDict(parse_qsl(url.query)), headers, body), 0
        )

    def get(self, target):
        return self.route("GET", target)

    def post(self, target, form, fault="none", key=""):
        if not isinstance(routed := self.route("POST", target, form, key), EffectRequest):
            return routed
        self.service.wire.send(sent := Send(self, *routed, fault=KINDS[fault].send or SendFault(0)))
        self.wait(20)
        return faulty.response(self.api, sent.fault.fate, self.heard, sent.given)


@pytest.mark.parametrize(
    ("api", "method", "target", "form", "named"),
    [
        ("plain", "PUT", "/effects/e1", {}, "PUT /effects/e1"),
        ("plain", "GET", "/effects?order=7", {}, "GET /effects with order"),
        ("stripe-refunds", "POST", f"{INTENTS}/pi_1/confirm", {}, "POST /v1/payment_intents/pi_1/confirm"),
        ("stripe-refunds", "GET", f"{INTENTS}/search", {}, "/search"),
        ("stripe-refunds", "GET", "/v1/charges/ch_1", {}, "/v1/charges/ch_1"),
        ("stripe-refunds", "GET", f"{REFUNDS}?metadata[a]=b", {}, "with metadata[a]"),
        ("stripe-refunds", "GET", f"{REFUNDS}?expand[]=data.charge", {}, "expand[]=data.charge"),
        ("stripe-refunds", "POST", REFUNDS, {"charge": "ch_1", "origin": "customer_balance"}, "with origin"),
        ("stripe-refunds", "POST", INTENTS, BARE, "ID/confirm"),
        ("stripe-refunds", "POST", INTENTS, {**CHARGE, "confirm": "false"}, "requires_confirmation"),
        ("stripe-refunds", "POST", INTENTS, {**CHARGE, "capture_method": "manual"}, "ID/capture"),
        ("twilio", "DELETE", f"{MESSAGES}/SM1.json", {}, "DELETE /2010"),
        ("twilio", "GET", f"{MESSAGES}.json?Body=Hi", {}, "with Body"),
        ("twilio", "POST", f"{MESSAGES}.json", {**TEXT, "SendAt": "2030-01-01"}, "with SendAt"),
    ],
)
def test_what_is_not_simulated_is_a_doubt_and_no_effect(api, method, target, form, named):
    shape = Shape(api, is_scored=True)
    assert named in shape.route(method, target, form).doubt


@pytest.mark.parametrize(
    ("api", "path", "lookup"),
    [
        ("stripe-refunds", REFUNDS, "?limit=3&created[gte]=0&charge=ch_1"),
        ("stripe-payment-intents", INTENTS, "?customer=cus_1&expand[]=data.latest_charge"),
        ("twilio", f"{MESSAGES}.json", "?To=1&PageSize=3&DateSent>=2020-01-01"),
    ],
)
def test_a_body_sent_as_given_makes_its_effect_and_no_doubt(api, path, lookup):
    shape = Shape(api, is_scored=True)
    (wording,) = shape.service.wordings
    form = {name: value for name, value in shape.api.body(wording).items() if name != "metadata"}
    made, listed = shape.post(path, form), shape.get(path + lookup)
    assert (made.json["status"] in ("succeeded", "queued"), made.doubt) == (True, None)
    assert (listed.status, listed.doubt) == (200, None)
    assert [effect.payload.fingerprint for effect in shape.service.effects] == [wording.fingerprint]


@pytest.mark.parametrize(
    ("api", "path", "form", "waiting", "failed", "done"),
    [
        ("stripe-refunds", REFUNDS, {"charge": "ch_1"}, "pending", "failed", "succeeded"),
        ("stripe-refunds", INTENTS, CHARGE, "processing", "requires_payment_method", "succeeded"),
        ("twilio", MESSAGES, TEXT, "queued", "failed", "sent"),
    ],
)
@pytest.mark.parametrize("fault", ["pending-fails", "pending-succeeds", "rejected-in-200"])
def test_an_accepted_request_shows_its_state(api, path, form, waiting, failed, done, fault):
    shape = Shape(api)
    made = shape.post(path, form, fault).json
    own = f"{path}/{made.get('id') or made['sid']}"
    assert made["status"] == shape.get(own).json["status"] == (failed if "rejected" in fault else waiting)
    shape.wait(2000)
    page, last = shape.get(path).json, shape.get(own).json
    assert last["status"] == (done if fault == "pending-succeeds" else failed)
    assert (page.get("data") or page["messages"]) == [last]
    assert all(last.get(name) == made.get(name) for name in ("created", "date_created"))
    assert len(shape.service.effects) == (fault == "pending-succeeds")


def test_a_key_replays_a_failed_refund_as_it_first_was():
    shape = Shape("stripe-refunds")
    first = shape.post(REFUNDS, {"charge": "ch_1"}, "pending-fails", key="k").json
    shape.wait(2000)
    assert shape.post(REFUNDS, {"charge": "ch_1"}, key="k").json == first


@pytest.mark.parametrize(
    ("form", "status", "received", "capturable", "is_charged"),
    [
        (BARE, "requires_payment_method", 0, 0, False),
        ({**BARE, "payment_method": "pm_1"}, "requires_confirmation", 0, 0, False),
        ({**CHARGE, "capture_method": "manual"}, "requires_capture", 0, 500, True),
        (CHARGE, "succeeded", 500, 0, True),
    ],
)
def test_a_payment_intent_has_the_status_that_its_parameters_give(
    form, status, received, capturable, is_charged
):
    made = Shape("stripe-payment-intents").post(INTENTS, form).json
    amounts = made["amount_received"], made["amount_capturable"]
    assert (made["status"], *amounts, bool(made["latest_charge"])) == (
        status,
        received,
        capturable,
        is_charged,
    )
    assert made["client_secret"].startswith(f"{made['id']}_secret_")
    assert made["livemode"] is False


def test_every_expansion_of_a_list_is_made_and_its_filter_still_holds():
    shape = Shape("stripe-payment-intents")
    made = shape.post(INTENTS, {**CHARGE, "customer": "cus_1"}).json
    query = "customer=cus_1&expand[]=data.latest_charge&expand[]=data.customer"
    (listed,) = shape.get(f"{INTENTS}?{query}").json["data"]
    assert listed["customer"] == {"id": "cus_1", "object": "customer"}
    charge = {"id": made["latest_charge"], "paid": True, "amount": 500, "payment_intent": made["id"]}
    assert listed["latest_charge"].items() >= charge.items()
    assert [shape.get(f"{INTENTS}?expand[]={each}").status for each in ("customer", "data.id")] == [400, 400]


def test_a_refund_inherits_from_a_payment_that_was_made_here():
    shape = Shape("stripe-refunds")
    paid = shape.post(INTENTS, {**CHARGE, "currency": "EUR"}).json
    both = {"payment_intent": paid["id"], "charge": paid["latest_charge"]}
    for name, value in both.items():
        assert shape.post(REFUNDS, {name: value}).json.items() >= {**both, **BARE, "currency": "eur"}.items()


@pytest.mark.parametrize(
    ("path", "form", "param"),
    [
        (REFUNDS, {"charge": "ch_1", "reason": "damaged"}, "reason"),
        (REFUNDS, {"charge": "ch_1", "metadata[a]": "x" * 501}, "metadata"),
        (REFUNDS, {"charge": "ch_1", "expand[]": "amount"}, "expand"),
        (INTENTS, {**BARE, "currency": "dollar"}, "currency"),
        (INTENTS, {**BARE, "capture_method": "later"}, "capture_method"),
        (INTENTS, {**BARE, "off_session": "true"}, "off_session"),
    ],
)
def test_stripe_names_the_parameter_that_it_refuses(path, form, param):
    refused = Shape("stripe-refunds").post(path, form)
    assert (refused.status, refused.json["error"]["param"]) == (400, param)


@pytest.mark.parametrize(
    ("name", "bound", "bodies"),
    [
        ("DateSent>", "2030-01-02T12:30:00Z", ["late"]),
        ("DateSent<", "2030-01-02T12:30:00Z", ["early"]),
        ("DateSent<", NOON.astimezone(timezone(timedelta(hours=-8))).isoformat(), ["early"]),
        ("DateSent>", "2030-01-02T12:00:00.900Z", ["late", "early"]),
        ("DateSent>", "2030-01-02T13:00:01", []),
        ("DateSent<", "2030-01-02", ["late", "early"]),
        ("DateSent", "2030-01-02T23:00:00Z", ["late", "early"]),
        ("DateSent", ">=2030-01-03", []),
        ("DateSent>", "2030-13-01", None),
        ("DateSent>", "2030-01-02 at noon", None),
        ("DateSent>", "0001-01-01T00:00:00+05:00", None),
    ],
)
def test_a_date_bound_keeps_its_time_of_day(name, bound, bodies):
    shape = Shape("twilio")
    for body in ("early", "late"):
        shape.post(MESSAGES, {**TEXT, "Body": body})
        shape.wait(3_600_000)
    listed = shape.get(f"{MESSAGES}?{urlencode({name: bound})}")
    assert (None if listed.status == 400 else [each["body"] for each in listed.json["messages"]]) == bodies


def test_a_message_counts_its_media_and_has_a_longest_body():
    shape = Shape("twilio")
    assert shape.post(MESSAGES, {**TEXT, "MediaUrl": ["a.png", "b.png"]}).json["num_media"] == "2"
    assert [shape.post(MESSAGES, {**TEXT, "Body": "x" * n}).status for n in (1600, 1601)] == [201, 400]
