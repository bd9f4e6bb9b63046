"""Waits until RQ's default queue on REDIS_URL has no job that is waiting, scheduled or running."""

import os
import time

from redis import Redis
from rq import Queue

queue = Queue(connection=Redis.from_url(os.environ["REDIS_URL"]))
started = queue.started_job_registry
while True:
    if started.get_expired_job_ids():
        started.cleanup()  # retries a dead worker's job, which a worker does only every ten minutes
    sizes = queue.connection.pipeline().llen(queue.key).llen(queue.intermediate_queue_key)
    if not any(sizes.zcard(started.key).zcard(queue.scheduled_job_registry.key).execute()):
        break
    time.sleep(0.05)
