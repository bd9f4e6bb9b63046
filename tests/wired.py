"""A wire on a thread of its own, with the real injector and no trial, so that plain clients can call it."""

import asyncio
import socket
import threading
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

from irrevon_bench.drivers.processes.supervisor import Supervisor
from irrevon_bench.drivers.trial.injector import NO_FAULT, Injector
from irrevon_bench.model.faults.blows import BLOWS


class Striker(Injector):
    def __init__(self, exchange, bench):
        super().__init__(exchange)
        self.bench = bench

    async def kill(self):
        """The test's client stands in for a killed one by closing its socket."""
        await self.exchange.caller_leaves()

    async def await_lateness(self):
        await asyncio.to_thread(self.bench.lateness.wait, 10)

    def served(self, answer):
        self.bench.answers.append(answer)


class Bench:
    def __init__(self):
        self.faults = []  # one for each of the next steps, or None
        self.asked, self.answers, self.ports, self.errors = [], [], [], []
        self.handled, self.lateness = 0, threading.Event()

    async def handle(self, exchange):
        self.asked.append(exchange.asked)
        self.ports.append(exchange.port)
        fault = self.faults.pop(0) if self.faults else None
        await Striker(exchange, self).impose(BLOWS[fault] if fault else NO_FAULT)
        self.handled += 1

    def connect(self):
        return socket.create_connection(("127.0.0.1", urlsplit(self.url).port), timeout=10)


@contextmanager
def wired(kind, url, handle=None):
    bench, loop = Bench(), asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    bench.wire = kind(handle or bench.handle, bench.errors.append, Supervisor({}))

    def run(work):
        return asyncio.run_coroutine_threadsafe(work, loop).result(20)

    try:
        bench.url = run(bench.wire.open("", url, 0)).url
        yield bench
    finally:
        run(bench.wire.close())
        run(asyncio.sleep(0.01))
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def eventually(is_so):
    deadline_s = time.monotonic() + 10
    while not is_so():
        assert time.monotonic() < deadline_s
        time.sleep(0.005)
