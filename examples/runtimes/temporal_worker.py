"""A Temporal workflow. Each process is both a client and a worker of the server at TEMPORAL_ADDRESS.

Run: irrevon-bench check --tier c2 -- python temporal_worker.py naive|right
"""

import asyncio
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import RetryPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.worker import Worker

with workflow.unsafe.imports_passed_through():
    import steps

LEASE = timedelta(seconds=3)  # after this long the server takes a task's worker for dead


@activity.defn
def send(delivery: dict) -> str:
    if not steps.RIGHT:
        return steps.naive(delivery)
    info = activity.info()  # the server counts the attempts, so the count survives a crash
    lease_ends_at = (info.started_time + info.start_to_close_timeout).timestamp()
    return steps.right(delivery, is_rerun=info.attempt > 1, lease_ends_at=lease_ends_at)


@workflow.defn
class Operation:
    @workflow.run
    async def run(self, delivery: dict) -> str:
        retries = RetryPolicy(timedelta(seconds=steps.BACKOFF_S), maximum_attempts=steps.ATTEMPTS)
        wait = timedelta(milliseconds=delivery["destination"]["settle_ms"] or 0)
        lease = max(LEASE, wait + timedelta(seconds=2))  # a rerun must have time to wait, look up and send
        return await workflow.execute_activity(
            send, delivery, start_to_close_timeout=lease, retry_policy=retries
        )


async def run(client, queue, delivery):
    with suppress(WorkflowAlreadyStartedError):
        await client.start_workflow(
            Operation.run,
            delivery,
            id=delivery["operation_id"],
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,  # by default a finished id runs again
            task_queue=queue,
            task_timeout=LEASE,
        )
    try:
        return await client.get_workflow_handle(delivery["operation_id"]).result()
    except WorkflowFailureError:
        return "unknown"


async def main():
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"])
    queue = f"irrevon-{steps.STATE.name}"  # shared by one trial's workers, and by no others
    async with Worker(
        client,
        task_queue=queue,
        workflows=[Operation],
        activities=[send],
        activity_executor=ThreadPoolExecutor(4),
        max_concurrent_activities=4,
        max_cached_workflows=0,  # or a workflow's next task first waits for the worker that was killed
    ):
        while line := await asyncio.to_thread(sys.stdin.readline):
            steps.answer(await run(client, queue, json.loads(line)))


if __name__ == "__main__":
    asyncio.run(main())
