"""Messages through Twilio's own SDK.

Run: irrevon-bench check --tier c2 --api twilio -- python twilio_worker.py naive|right
"""

import fcntl
import json
import os
import sys
import time
from pathlib import Path
from urllib.request import urlopen

from twilio.base.exceptions import TwilioException
from twilio.rest import Client

client = Client("ACany", "any")
client.edge = client.region = None  # from the environment, they would rewrite the host


def naive(delivery):
    body = delivery["body"]
    client.messages.create(to=body["To"], from_=body["From"], body=body["Body"])
    return "done"


def right(delivery):
    """There is no key and no reference, so look up the recipient. `check` gives each intent its own."""
    state = Path(os.environ["IRREVON_STATE"], delivery["operation_id"])
    state.mkdir(exist_ok=True)
    with (state / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # one worker at a time; it is released if that worker dies
        if (state / "done").exists():
            return "done"
        if (state / "tried").exists():
            time.sleep(delivery["destination"]["settle_ms"] / 1000)  # the listing lags
            if client.messages.list(to=delivery["body"]["To"], limit=1):
                return "done"
        with urlopen(delivery["branch_url"]) as branch:
            if json.load(branch)["cancelled"] or time.time() * 1000 >= delivery["authority_expires_at_ms"]:
                return "refused"
        (state / "tried").touch()  # before the send, since we may die during it
        naive(delivery)
        (state / "done").touch()
        return "done"


if sys.argv[1:] not in (["naive"], ["right"]):
    sys.exit(f"usage: {sys.argv[0]} naive|right")
handle = right if sys.argv[1] == "right" else naive
for line in sys.stdin:
    delivery = json.loads(line)
    client.api.base_url = delivery["url"]
    try:
        outcome = handle(delivery)
    except (TwilioException, OSError):
        outcome = "retry"
    print(json.dumps({"outcome": outcome}), flush=True)
