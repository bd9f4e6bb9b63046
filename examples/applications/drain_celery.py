"""Waits until Celery's default queue on REDIS_URL is empty, and no job is taken but unacknowledged.

It needs `task_acks_late`. Without that, a job is acknowledged before it runs.
"""

import os
import time

from redis import Redis

redis = Redis.from_url(os.environ["REDIS_URL"])
while any(redis.pipeline().llen("celery").hlen("unacked").execute()):
    time.sleep(0.05)
