"""Stripe's objects, with every field that its API always sends. What a request cannot tell is null."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from irrevon_bench.destinations.service import State

Form = Mapping[str, Any]
Json = dict[str, Any]

_CHARGE = "ch_3"  # and then the rest of its payment intent's id
_INTENT_TEXTS = (
    "customer",
    "customer_account",
    "description",
    "on_behalf_of",
    "payment_method",
    "receipt_email",
    "setup_future_usage",
    "source",
    "statement_descriptor",
    "statement_descriptor_suffix",
    "transfer_group",
)
_INTENT_NULLS = (
    "allowed_payment_method_types",
    "application",
    "automatic_payment_methods",
    "canceled_at",
    "cancellation_reason",
    "excluded_payment_method_types",
    "managed_payments",
    "next_action",
    "payment_method_configuration_details",
    "payment_method_options",
    "processing",
    "review",
    "shipping",
    "transfer_data",
)
_REFUND_NULLS = (
    "balance_transaction",
    "customer_account",
    "receipt_number",
    "source_transfer_reversal",
    "transfer_reversal",
)
_DECLINED = {"type": "card_error", "code": "card_declined", "message": "The card was declined."}


def refund(name: str, form: Form, state: State, created: int, intents: Mapping[str, Form]) -> Json:
    """A refund object. If it is of one of the `intents` that were made here, it inherits from that."""
    intent = form.get("payment_intent")
    if intent is None and (own := "pi_" + form["charge"].removeprefix(_CHARGE)) in intents:
        intent = own
    paid = intents.get(intent or "", {})
    return {
        "id": name,
        "object": "refund",
        "amount": whole(form.get("amount") or paid.get("amount", "")),
        "charge": form.get("charge") or _charge_id(form["payment_intent"]),
        "created": created,
        "currency": (form.get("currency") or paid.get("currency", "usd")).lower(),
        "customer": form.get("customer") or paid.get("customer"),
        "metadata": metadata(form),
        "payment_intent": intent,
        "payment_method": paid.get("payment_method"),
        "reason": form.get("reason") or None,
        "status": state.value,
        **({"pending_reason": "processing"} if state is State.PENDING else {}),
        **({"failure_reason": "declined"} if state is State.FAILED else {}),
        **dict.fromkeys(_REFUND_NULLS),
    }


def payment_intent(name: str, form: Form, state: State, created: int) -> Json:
    status, amount = intent_status(form, state), whole(form["amount"])
    return {
        "id": name,
        "object": "payment_intent",
        "amount": amount,
        "amount_capturable": amount if status == "requires_capture" else 0,
        "amount_received": amount if status == "succeeded" else 0,
        "application_fee_amount": whole(form.get("application_fee_amount", "")),
        "capture_method": form.get("capture_method") or "automatic_async",
        "client_secret": f"{name}_secret_{sha256(name.encode()).hexdigest()[:24]}",
        "confirmation_method": form.get("confirmation_method") or "automatic",
        "created": created,
        "currency": form["currency"].lower(),
        "last_payment_error": _DECLINED if state is State.FAILED else None,
        "latest_charge": _charge_id(name) if is_confirmed(form) else None,
        "livemode": False,
        "metadata": metadata(form),
        "payment_method_types": items(form, "payment_method_types") or ["card"],
        "status": status,
        **{field: form.get(field) or None for field in _INTENT_TEXTS},
        **dict.fromkeys(_INTENT_NULLS),
    }


def intent_status(form: Form, state: State) -> str:
    if state is not State.SUCCEEDED:
        return "processing" if state is State.PENDING else "requires_payment_method"
    if not is_confirmed(form):
        return "requires_confirmation" if has_payment_method(form) else "requires_payment_method"
    return "requires_capture" if form.get("capture_method") == "manual" else "succeeded"


def charge(intent: Json) -> Json:
    """A confirmed payment intent's `latest_charge`, with the fields that follow from the intent."""
    shared = ("amount", "created", "currency", "customer", "description", "metadata", "payment_method")
    failure = intent["last_payment_error"] or {}
    status = "failed" if failure else "pending" if intent["status"] == "processing" else "succeeded"
    return {
        "id": intent["latest_charge"],
        "object": "charge",
        "amount_captured": intent["amount_received"],
        "captured": intent["status"] == "succeeded",
        "failure_code": failure.get("code"),
        "failure_message": failure.get("message"),
        "livemode": False,
        "paid": status == "succeeded",
        "payment_intent": intent["id"],
        "status": status,
        **{field: intent[field] for field in shared},
    }


def is_confirmed(form: Form) -> bool:
    return bool(form.get("confirm", "").lower() == "true")


def has_payment_method(form: Form) -> bool:
    ways = ("payment_method", "payment_method_data[type]", "confirmation_token", "source")
    return any(map(form.get, ways))


def metadata(form: Form) -> dict[str, str]:
    """The metadata in a form. An empty value unsets its key."""
    return {name[9:-1]: value for name, value in form.items() if name.startswith("metadata[") and value}


def items(form: Form, name: str) -> list[str]:
    return [value for each, value in form.items() if each.startswith(f"{name}[")]


def whole(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 16 else None


def _charge_id(intent: str) -> str:
    return _CHARGE + intent.removeprefix("pi_")
