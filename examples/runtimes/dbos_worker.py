"""A DBOS workflow on SQLite. Run: irrevon-bench check --tier c2 -- python dbos_worker.py naive|right"""

import fcntl
import json
import os
import sys
from contextlib import suppress

import steps
from dbos import DBOS, SetWorkflowID, error


@DBOS.step(retries_allowed=True, max_attempts=steps.ATTEMPTS, interval_seconds=steps.BACKOFF_S)
def send(delivery):
    if not steps.RIGHT:
        return steps.naive(delivery)
    # A step counts its attempts from 0 again after a crash, so ask about recoveries too.
    recovered = DBOS.get_workflow_status(DBOS.workflow_id).recovery_attempts > 1
    return steps.right(delivery, is_rerun=recovered or DBOS.step_status.current_attempt > 0)


@DBOS.workflow()
def operation(delivery):
    return send(delivery)


def free_executor_id():
    """At launch DBOS reruns what is pending under its id: so take a dead process's, never a live one's."""
    for number in range(100):
        lock = os.open(steps.STATE / f"executor-{number}", os.O_CREAT | os.O_WRONLY, 0o600)
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # held until this process dies
            return str(number)
    sys.exit("every executor id is taken")


DBOS(
    config={
        "name": "worker",
        "system_database_url": f"sqlite:///{steps.STATE / 'dbos.sqlite'}",
        "application_version": "1",  # only workflows of the same version are recovered
        "executor_id": free_executor_id(),
        "enable_otlp": False,
        "log_level": "WARNING",
    }
)
DBOS.launch()
for line in sys.stdin:
    delivery = json.loads(line)
    with SetWorkflowID(delivery["operation_id"]):  # a known id waits for its first execution's result
        handle = DBOS.start_workflow(operation, delivery)
    try:
        steps.answer(handle.get_result(polling_interval_sec=0.1))
    except error.DBOSMaxStepRetriesExceeded:  # stored under the id, so another delivery would not help
        steps.answer("unknown")
DBOS.destroy()
