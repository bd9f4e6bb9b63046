"""Which of Stripe's parameters are simulated, and which requests Stripe refuses before it runs them."""

from typing import NamedTuple

from irrevon_bench.destinations.http.stripe_objects import Form, is_confirmed, items, metadata, whole

_NEED_CONFIRM = ("error_on_requires_action", "mandate", "mandate_data", "off_session", "return_url")
# Each is acted on, or has no bearing on whether the request makes its effect.
SIMULATED = {
    "refunds": frozenset(
        {"amount", "charge", "currency", "customer", "expand", "metadata", "payment_intent", "reason"}
        | {"refund_application_fee", "reverse_transfer"}
    ),
    "payment_intents": frozenset(
        {"amount", "capture_method", "confirm", "currency", "customer", "description", "expand", "metadata"}
        | {"payment_method", "payment_method_data", "payment_method_types", "confirmation_token", "source"}
        | {"allowed_payment_method_types", "automatic_payment_methods", "excluded_payment_method_types"}
        | {"application_fee_amount", "customer_account", "on_behalf_of", "transfer_data", "transfer_group"}
        | {"amount_details", "confirmation_method", "receipt_email", "setup_future_usage", "shipping"}
        | {"statement_descriptor", "statement_descriptor_suffix", "use_stripe_sdk", *_NEED_CONFIRM}
    ),
}
# The fields that `expand` takes, and the kind of object that each names.
EXPANDABLE = {
    "refunds": {name: name for name in ("charge", "customer", "payment_intent", "payment_method")}
    | dict.fromkeys(("balance_transaction", "failure_balance_transaction"), "balance_transaction")
    | dict.fromkeys(("transfer_reversal", "source_transfer_reversal"), "transfer_reversal"),
    "payment_intents": {name: name for name in ("application", "customer", "payment_method", "review")}
    | {"latest_charge": "charge", "on_behalf_of": "account", "source": "source"},
}
_CHOICES = {
    "capture_method": ("automatic", "automatic_async", "manual"),
    "confirm": ("true", "false", "True", "False"),
    "confirmation_method": ("automatic", "manual"),
    "reason": ("duplicate", "fraudulent", "requested_by_customer"),
    "setup_future_usage": ("off_session", "on_session"),
}


class Refusal(NamedTuple):
    message: str
    param: str | None = None
    code: str | None = None


def refusal_of_create(kind: str, form: Form) -> Refusal | None:
    if kind == "refunds" and not (form.get("charge") or form.get("payment_intent")):
        return Refusal("Give charge or payment_intent.", None, "parameter_missing")
    if kind == "payment_intents":
        for name in ("amount", "currency"):
            if not form.get(name):
                return Refusal("Give amount and currency.", name, "parameter_missing")
        for name in form:
            if name.partition("[")[0] in _NEED_CONFIRM and not is_confirmed(form):
                return Refusal(f"{name:.100} can only be given with confirm=true.", name[:100])
    if not whole(form.get("amount", "1")):
        return Refusal("amount must be a positive integer.", "amount", "parameter_invalid_integer")
    if len(currency := form.get("currency", "usd")) != 3 or not currency.isalpha():
        return Refusal("currency must be a code of three letters.", "currency")
    for name, choices in _CHOICES.items():
        if name in SIMULATED[kind] and form.get(name) and form[name] not in choices:
            return Refusal(f"{name} must be one of {', '.join(choices)}.", name)
    pairs = metadata(form).items()
    if len(pairs) > 50 or any(len(key) > 40 or len(value) > 500 for key, value in pairs):
        return Refusal("metadata has at most 50 keys of 40 characters, with values of 500.", "metadata")
    return refusal_of_expand(kind, form)


def refusal_of_expand(kind: str, parameters: Form, prefix: str = "") -> Refusal | None:
    """Refuse a path that cannot be expanded. On a list, each must begin with the `prefix` "data."."""
    for path in items(parameters, "expand"):
        if not path.startswith(prefix) or path.removeprefix(prefix).partition(".")[0] not in EXPANDABLE[kind]:
            return Refusal(f"This property cannot be expanded: {path:.100}.", "expand")
    return None
