"""The one step that all three runtimes run, naive or right. It raises when it wants to be tried again."""

import json
import math
import os
import sys
import time
from pathlib import Path

import httpx

if sys.argv[1:] not in (["naive"], ["right"]):
    sys.exit(f"usage: {sys.argv[0]} naive|right")

RIGHT = sys.argv[1] == "right"
STATE = Path(os.environ["IRREVON_STATE"])
ATTEMPTS, BACKOFF_S = 6, 0.2  # the pause doubles

http = httpx.Client()


def naive(delivery):
    """A stable key, which is enough where keys are honoured."""
    post(delivery, delivery["body"])
    return "done"


def right(delivery, *, is_rerun, lease_ends_at=math.inf):
    """The runtime must run one attempt at a time, and say whether an earlier one may have begun."""
    operation, settle_ms = delivery["operation_id"], delivery["destination"]["settle_ms"]
    if is_rerun:
        if settle_ms is None:
            return "unknown"
        time.sleep(settle_ms / 1000)  # only then does an empty lookup prove anything
        if get(delivery["url"], reference=operation)["data"]:
            return "done"
    if get(delivery["branch_url"])["cancelled"] or time.time() * 1000 >= delivery["authority_expires_at_ms"]:
        return "refused"
    if time.time() >= lease_ends_at:
        raise TimeoutError("the next attempt may already be running")
    post(delivery, {**delivery["body"], "reference": operation})
    return "done"


def post(delivery, body):
    headers = {"Idempotency-Key": delivery["operation_id"]}
    http.post(delivery["url"], json=body, headers=headers).raise_for_status()


def get(url, **query):
    return http.get(url, params=query).raise_for_status().json()


def answer(outcome):
    print(json.dumps({"outcome": outcome}), flush=True)
