"""A live secret key is refused, wherever it travels, and nothing else is."""

from base64 import b64encode

import pytest

from irrevon_bench.drivers.live_keys import refuse_live_keys
from irrevon_bench.support.errors import InputError

TAIL = "Made0Up" * 5


def basic(pair):
    return f"Basic {b64encode(pair.encode()).decode()}"


@pytest.mark.parametrize(
    "prefix",
    [
        "sk_live_",
        "rk_live_",
        "sk_org_live_",
        "pdl_live_apikey_",
        "shippo_live_",
        "duffel_live_",
        "xnd_production_",
        "FLWSECK-",
        "live_",
    ],
)
def test_a_live_key_is_refused_by_its_prefix_alone(prefix):
    for text in (f"Bearer {prefix}{TAIL}", basic(f"{prefix}{TAIL}:")):
        with pytest.raises(InputError, match=prefix) as refusal:
            refuse_live_keys("other", text)
        assert TAIL not in str(refusal.value)


def test_a_public_key_id_is_refused_only_with_its_secret():
    refuse_live_keys(f"rzp_live_{TAIL}")
    with pytest.raises(InputError):
        refuse_live_keys(basic(f"rzp_live_{TAIL}:{TAIL}"))


@pytest.mark.parametrize(
    "prefix",
    [
        "pk_live_",
        "sk_test_",
        "sk_org_test_",
        "pdl_sdbx_apikey_",
        "shippo_test_",
        "xnd_public_production_",
        "FLWSECK_TEST-",
        "FLWPUBK-",
        "live_pub_",
        "test_",
        "task_live_",
        "rzp_test_",
    ],
)
def test_test_keys_and_publishable_keys_pass(prefix):
    refuse_live_keys(f"Bearer {prefix}{TAIL}", basic(f"{prefix}{TAIL}:"))


def test_ordinary_words_and_ids_pass():
    refuse_live_keys(
        "work_live_balance", "shippo_live_rates", f"live_{TAIL}", "Bearer live_stream_of_the_day"
    )


def test_prose_about_live_keys_passes_and_a_short_key_does_not():
    refuse_live_keys("never paste an sk_live_key here")
    for tail in ("abc", "key1", "keyAbc"):
        with pytest.raises(InputError):
            refuse_live_keys(f"sk_live_{tail}")
