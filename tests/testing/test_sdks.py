"""Stripe's and Twilio's own SDKs, unchanged, against `serve` and under `check`."""

import json
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

import pytest
from served import served
from support import cli

from irrevon_bench.drivers.live.destination import SETTLE_MS

pytestmark = pytest.mark.ci

EXAMPLES = Path(__file__).parents[2] / "examples" / "sdks"
REFUND = {"payment_intent": "pi_1", "amount": 500}
TEXT = {"to": "+99911", "from_": "+99900", "body": "Grüße & more"}


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ExitStack() as stack:
        yield lambda faults="": stack.enter_context(served("--faults", faults))


@pytest.fixture
def stripe(monkeypatch):
    import stripe

    monkeypatch.setattr(stripe, "enable_telemetry", False)
    return stripe


@pytest.fixture
def v1(stripe):
    return lambda server, **options: (
        stripe.StripeClient("sk_test_any", base_addresses={"api": server.url}, **options).v1
    )


@pytest.fixture
def messages():
    from twilio.rest import Client

    def connect(server, account="AC1"):
        client = Client(account, "any")
        client.edge = client.region = None
        client.api.base_url = server.url
        return client.messages

    return connect


def keys_sent(server):
    return re.findall(r"key (\S+),", "\n".join(server.stop()))


def ids(objects):
    return [each.id for each in objects]


def test_a_key_replays_the_same_refund_and_says_so(serve, v1):
    refunds = v1(serve()).refunds
    body = {**REFUND, "reason": "duplicate", "metadata": {"order": "Nº 7"}}
    first, again = (refunds.create(body, {"idempotency_key": "k"}) for _ in range(2))
    assert (first.object, first.amount, first.status, first.metadata.order) == (
        "refund",
        500,
        "succeeded",
        "Nº 7",
    )
    assert first.to_dict() == again.to_dict() == refunds.retrieve(first.id).to_dict()
    assert [each.last_response.headers.get("Idempotent-Replayed") for each in (first, again)] == [
        None,
        "true",
    ]
    assert ids(refunds.list()) == [first.id]


def test_a_key_refuses_other_parameters_and_another_resource(serve, v1, stripe):
    api, key = v1(serve()), {"idempotency_key": "k"}
    body = {**REFUND, "currency": "usd"}
    api.refunds.create(body, key)
    for service, other in ((api.refunds, {**body, "amount": 501}), (api.payment_intents, body)):
        with pytest.raises(stripe.IdempotencyError) as refused:
            service.create(other, key)
        assert refused.value.http_status == 400
    assert (len(api.refunds.list()), len(api.payment_intents.list())) == (1, 0)


def test_a_key_in_flight_gives_409_which_is_not_stored(serve, v1, stripe):
    server, key = serve("slow"), {"idempotency_key": "k"}
    refunds = v1(server).refunds
    with ThreadPoolExecutor() as pool:
        first = pool.submit(v1(server).refunds.create, REFUND, key)
        assert server.line().endswith("slow")
        with pytest.raises(stripe.APIError) as refused:
            refunds.create(REFUND, key)
    assert (refused.value.http_status, refused.value.error.code) == (409, "idempotency_key_in_use")
    assert refunds.create(REFUND, key).id == first.result().id


@pytest.mark.parametrize(("fault", "effects"), [("stored-error", 0), ("stored-error-after", 1)])
def test_a_stored_error_is_replayed_and_ends_the_retries(serve, v1, stripe, fault, effects):
    server = serve(fault)
    refunds = v1(server, max_network_retries=5).refunds
    with pytest.raises(stripe.APIError) as failed:
        refunds.create(REFUND)
    assert (failed.value.http_status, failed.value.headers["Idempotent-Replayed"]) == (500, "true")
    assert len(refunds.list()) == effects
    assert len(keys_sent(server)) == 2


@pytest.mark.parametrize(
    "fault", ["committed", "never-arrived", "commits-late", "error-before", "error-after", "unavailable"]
)
def test_the_module_api_retries_under_one_key(serve, stripe, monkeypatch, fault):
    server = serve(fault)
    monkeypatch.setattr(stripe, "api_base", server.url)
    monkeypatch.setattr(stripe, "api_key", "sk_test_any")
    made = stripe.Refund.create(**REFUND)
    assert ids(stripe.Refund.list()) == [made.id]
    first, second = keys_sent(server)
    assert first == second != "None"


def test_two_calls_make_two_keys_and_two_refunds(serve, v1, stripe):
    server = serve("committed")
    refunds = v1(server).refunds
    with pytest.raises(stripe.APIConnectionError):
        refunds.create(REFUND)
    refunds.create(REFUND)
    assert len(refunds.list()) == len(set(keys_sent(server))) == 2


def test_refusals_are_not_stored_under_the_key(serve, v1, stripe):
    api, key = v1(serve("throttled"), max_network_retries=2), {"idempotency_key": "k"}
    with pytest.raises(stripe.RateLimitError):
        api.refunds.create(REFUND, key)
    for service, body, param in (
        (api.refunds, {"amount": 5}, "charge"),
        (api.refunds, {**REFUND, "amount": 0}, "amount"),
        (api.refunds, {**REFUND, "amount": 1.5}, "amount"),
        (api.payment_intents, {"amount": 5}, "currency"),
    ):
        with pytest.raises(stripe.InvalidRequestError, match=param):
            service.create(body, key)
    with pytest.raises(stripe.InvalidRequestError, match="255"):
        api.refunds.create(REFUND, {"idempotency_key": "k" * 256})
    assert [api.refunds.create(REFUND, key).id] == ids(api.refunds.list())


def test_refunds_are_listed_newest_first_paged_and_filtered(serve, v1, stripe):
    refunds = v1(serve()).refunds
    made = [refunds.create({"charge": f"ch_{n % 2}"}) for n in range(12)][::-1]

    def listed(**query):
        return ids(refunds.list(query).auto_paging_iter())

    assert (ids(refunds.list()), refunds.list().has_more) == (ids(made[:10]), True)
    assert listed(limit=5) == ids(made)
    assert listed(limit=2, charge="ch_1") == ids(made[::2])
    assert listed(limit=2, starting_after=made[6].id) == ids(made[7:])
    assert listed(limit=2, ending_before=made[5].id) == ids(made[4::-1])
    assert listed(created={"gte": made[-1].created, "lte": made[0].created}) == ids(made)
    assert listed(created={"gt": made[0].created}) == listed(created={"lt": made[-1].created}) == []
    assert listed(payment_intent="pi_1") == []
    for query in ({"limit": 0}, {"limit": 101}, {"metadata": {"a": "b"}}, {"starting_after": "re_none"}):
        with pytest.raises(stripe.InvalidRequestError):
            refunds.list(query)


def test_payment_intents_are_made_read_and_listed_but_not_searched(serve, v1, stripe):
    api = v1(serve())
    intents, body = api.payment_intents, {"amount": 900, "currency": "eur"}
    waiting, paid = intents.create(body), intents.create({**body, "customer": "cus_1", "confirm": True})
    assert isinstance(paid, stripe.PaymentIntent)
    assert [intents.retrieve(each.id).status for each in (waiting, paid)] == [
        "requires_payment_method",
        "succeeded",
    ]
    assert ids(intents.list({"customer": "cus_1"})) == [paid.id]
    with pytest.raises(stripe.InvalidRequestError, match="No such"):
        api.refunds.retrieve(paid.id)
    for outside in (lambda: intents.search({"query": "amount>1"}), lambda: intents.cancel(paid.id)):
        with pytest.raises(stripe.InvalidRequestError, match="outside the subset"):
            outside()


def settle():
    time.sleep(SETTLE_MS / 1000)


def test_a_message_is_made_fetched_and_listed(serve, messages):
    texts = messages(serve())
    made = texts.create(**TEXT)
    assert re.fullmatch("SM[0-9a-f]{32}", made.sid)
    assert (made.to, made.from_, made.body) == tuple(TEXT.values())
    assert texts(made.sid).fetch().sid == made.sid
    settle()
    (listed,) = texts.list()
    assert (listed.sid, listed.status, listed.date_sent) == (made.sid, "sent", made.date_created)


def test_a_media_message_has_its_own_prefix_and_keeps_its_service(serve, messages):
    made = messages(serve()).create(to="+99911", messaging_service_sid="MG1", media_url=["a.png"])
    assert (made.sid[:2], made.messaging_service_sid, made.from_) == ("MM", "MG1", None)


def test_twilio_has_no_key_and_its_sdk_does_not_retry(serve, messages):
    server = serve("committed")
    texts = messages(server)
    with pytest.raises(OSError, match="closed"):
        texts.create(**TEXT)
    url = f"{server.url}/2010-04-01/Accounts/AC1/Messages.json"
    for _ in range(2):
        form, key = {"To": "1", "From": "2", "Body": "-"}, {"Idempotency-Key": "k"}
        assert texts._version.domain.twilio.request("POST", url, data=form, headers=key).status_code == 201
    settle()
    assert len(texts.list()) == 3
    assert keys_sent(server) == ["None"] * 3


def test_twilio_errors_carry_their_codes(serve, messages):
    from twilio.base.exceptions import TwilioRestException

    texts, heard = messages(serve("throttled,unavailable,error-before,error-after")), []
    for text in ({"to": "+99911", "body": "-"}, {"to": "+99911", "from_": "+99900"}, *[TEXT] * 4):
        with pytest.raises(TwilioRestException) as failed:
            texts.create(**text)
        heard.append((failed.value.status, failed.value.code))
    assert heard == [(400, 20001), (400, 20001), (429, 20429), (503, 20503), (500, 20500), (500, 20500)]
    settle()
    assert len(texts.list()) == 1


def test_messages_are_listed_newest_first_paged_and_filtered(serve, messages):
    from twilio.base.exceptions import TwilioException

    server = serve()
    texts, strangers = messages(server), messages(server, "AC2")
    made = [texts.create(**{**TEXT, "to": f"+9991{n % 2}"}) for n in range(7)][::-1]
    sids, oldest, newest, day = (
        [m.sid for m in made],
        made[-1].date_created,
        made[0].date_created,
        timedelta(1),
    )
    settle()

    def listed(**query):
        return [each.sid for each in texts.list(page_size=2, **query)]

    assert len(list(texts.page(page_size=2))) == 2
    assert (
        listed() == listed(from_="+99900") == listed(date_sent_after=oldest, date_sent_before=newest) == sids
    )
    assert listed(to="+99910") == sids[::2]
    assert sids[0] in listed(date_sent=newest)
    assert listed(from_="+1") == listed(date_sent=newest + day) == strangers.list() == []
    assert listed(date_sent_after=newest + day) == listed(date_sent_before=oldest - day) == []
    for refused in (
        strangers(sids[0]).fetch,
        lambda: texts.page(page_size=1001),
        lambda: texts.page(page_token="none"),
        lambda: texts.page(date_sent_after="yesterday"),
    ):
        with pytest.raises(TwilioException, match=r"40[04]"):
            refused()


def check(api, mode, *flags):
    sdk, tier = ("twilio", "c2") if api == "twilio" else ("stripe", "c1")
    worker = sys.executable, EXAMPLES / f"{sdk}_worker.py", mode
    done = cli("check", "--tier", tier, "--api", api, "--json", *flags, "--", *worker)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("api", ["stripe-refunds", "stripe-payment-intents", "twilio"])
def test_the_right_worker_is_clean(api):
    only = ["--faults", "crash-after-effect,response-lost"] if api == "stripe-payment-intents" else []
    found = check(api, "right", *only)
    assert (found["result"], found["trials"]) == ("clean", 7 if only else 38), found


@pytest.mark.parametrize(
    ("api", "lost_replies"), [("stripe-refunds", 0), ("stripe-payment-intents", 0), ("twilio", 3)]
)
def test_the_naive_worker_duplicates(api, lost_replies):
    found = check(api, "naive", "--faults", "crash-after-effect,response-lost")
    duplicates = {fault: each["duplicates"] for fault, each in found["faults"].items()}
    assert duplicates == {"crash-after-effect": 2, "response-lost": lost_replies}
    assert (found["orphans"], found["lost"], found["cannot_tell"]) == (0, 0, 0)
