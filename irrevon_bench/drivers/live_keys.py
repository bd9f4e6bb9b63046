"""Recognises a secret key that says by its prefix that it is for production."""

import re

from irrevon_bench.drivers.harmless import basic_parts
from irrevon_bench.support.errors import InputError

# Each captures the prefix alone, so a refusal can name it. Publishable keys can do no harm, and pass.
_LIVE = re.compile(
    r"(?<![a-z])("
    r"[sr]k_(?:org_)?live_"  # Stripe, and those who follow it
    r"|pdl_live_apikey_"  # Paddle
    r"|(?:shippo|duffel)_live_(?=[\w-]{20})"
    r"|xnd_production_"  # Xendit
    r"|FLWSECK-"  # Flutterwave
    r"|rzp_live_(?=\w+:\S)"  # Razorpay's key id is public, so it counts only with its secret
    r")(?!(?:key|secret|token|prefix)s?(?![\w-]))\w"  # prose may speak of "an sk_live_key"
)
# Mollie and Lob have a prefix that any id could have, so it counts only where credentials go.
_BARE = re.compile(r"(?:[Bb]earer |^(?=\S+:$))(live_)[A-Za-z\d]{30}")


def refuse_live_keys(*texts: str) -> None:
    for each in (each for text in texts for each in (text, *basic_parts(text))):
        if found := _LIVE.search(each) or _BARE.search(each):
            raise InputError(
                f"a live key (it begins with {found[1]}) would have real effects; use a test key"
            )
