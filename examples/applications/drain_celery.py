"""Waits until Celery's default queue on REDIS_URL is empty, and no job is taken but unacknowledged.

It needs `task_acks_late`. Without that, a job is acknowledged before it runs.
"""

import os
import time

from redis import Redis

GAP_S = 1  # a worker pops a job and only then notes it, so for a moment the job is nowhere

redis, seen_s = Redis.from_url(os.environ["REDIS_URL"]), time.monotonic()
while time.monotonic() - seen_s < GAP_S:
    time.sleep(0.05)
    if any(redis.pipeline().llen("celery").hlen("unacked").execute()):
        seen_s = time.monotonic()
