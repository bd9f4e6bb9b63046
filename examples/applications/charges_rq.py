"""An RQ job that charges an order. FORM is `broken` or `sound`. It needs REDIS_URL and PAY_URL.

Run: python charges_rq.py work, or python charges_rq.py add ORDER
"""

import json
import os
import sys
from urllib.request import Request, urlopen

from redis import Redis
from rq import Queue, Retry, SimpleWorker
from rq.job import Job


class QuickWorker(SimpleWorker):
    def get_heartbeat_ttl(self, job: Job, working_time: float = 0) -> int:
        """A dead worker's job expires after four seconds. No setting of RQ's goes below a minute."""
        return 4


def charge(order: str) -> None:
    body = json.dumps({"order": order}).encode()
    key = {"Idempotency-Key": order} if os.environ["FORM"] == "sound" else {}
    with urlopen(Request(os.environ["PAY_URL"] + "/charges", body, key), timeout=10) as reply:
        json.load(reply)


if __name__ == "__main__":
    queue = Queue(connection=Redis.from_url(os.environ["REDIS_URL"]))
    if sys.argv[1] == "work":
        QuickWorker([queue], connection=queue.connection).work()
    else:
        queue.enqueue("charges_rq.charge", sys.argv[2], retry=Retry(max=5))
