"""LangGraph on SQLite. Run: irrevon-bench check --tier c2 -- python langgraph_worker.py naive|right"""

import fcntl
import json
import sys
from typing import TypedDict

import httpx
import steps
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import RetryPolicy


class State(TypedDict):
    delivery: dict
    outcome: str


def send(state: State, runtime: Runtime):
    if not steps.RIGHT:
        return {"outcome": steps.naive(state["delivery"])}
    is_rerun = runtime.context["resumed"] or runtime.execution_info.node_attempt > 1
    return {"outcome": steps.right(state["delivery"], is_rerun=is_rerun)}


def run(graph, delivery):
    """Start the operation's thread, resume it or read its result: LangGraph leaves that to its caller."""
    thread = {"configurable": {"thread_id": delivery["operation_id"]}}
    saved = graph.get_state(thread)
    if "outcome" in saved.values:
        return saved.values["outcome"]
    resumed = saved.created_at is not None
    start = None if resumed else {"delivery": delivery}
    try:  # "sync" writes the checkpoint before the node runs; the default writes it alongside
        return graph.invoke(start, thread, context={"resumed": resumed}, durability="sync")["outcome"]
    except httpx.HTTPError:
        return "retry"


retries = RetryPolicy(initial_interval=steps.BACKOFF_S, max_attempts=steps.ATTEMPTS, retry_on=httpx.HTTPError)
builder = StateGraph(State).add_node(send, retry_policy=retries).add_edge(START, "send")
with SqliteSaver.from_conn_string(str(steps.STATE / "langgraph.sqlite")) as saver:
    graph = builder.compile(checkpointer=saver)
    for line in sys.stdin:
        delivery = json.loads(line)
        with (steps.STATE / f"{delivery['operation_id']}.lock").open("w") as lock:
            if steps.RIGHT:  # a checkpointer does not stop two processes from running one thread
                fcntl.flock(lock, fcntl.LOCK_EX)
            steps.answer(run(graph, delivery))
