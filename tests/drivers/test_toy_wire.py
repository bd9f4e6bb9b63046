"""A new protocol is one file. This one is lines over TCP: `ADD order [key]`, answered by `OK id` or `ERR`."""

import asyncio
import socketserver
import threading
from dataclasses import dataclass

import pytest
from probing import python

from irrevon_bench.drivers.wires import upstreams
from irrevon_bench.drivers.wires.base import Answer, Asked, Exchange, Front, Wire
from irrevon_bench.model.calls import Acceptance
from irrevon_bench.model.faults.blows import Meets
from irrevon_bench.testing.probe.options import ProbeOptions
from irrevon_bench.testing.probe.runner import run_probe
from irrevon_bench.views.result.data import as_json
from irrevon_bench.views.result.text import as_text


class LineExchange(Exchange):
    def __init__(self, line, reader, writer, upstream_port):
        self.line, self.reader, self.writer, self.upstream_port = line, reader, writer, upstream_port
        self.port = writer.get_extra_info("peername")[1]

    @property
    def asked(self):
        verb, order, *key = self.line.decode().split()
        return Asked("", verb, (), {"order": order}, {"key": key[0]} if key else {}, spellable={Meets.ERROR})

    async def forward(self):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.upstream_port)
        writer.write(self.line)
        self.answer = await reader.readline()
        writer.close()
        return Answer(Acceptance.ACCEPTED, "OK", {"id": self.answer.split()[1].decode()})

    async def again(self, old="", new="", kept=None):
        copy = LineExchange(
            self.line.replace(old.encode(), new.encode(), 1), None, self.writer, self.upstream_port
        )
        return await copy.forward()

    async def reply(self):
        self.writer.write(self.answer)

    async def spoil(self, meets):
        self.writer.write(b"ERR\n")
        return Answer(Acceptance.UNKNOWN, "ERR")

    def drop(self):
        self.writer.close()

    async def caller_leaves(self):
        await self.reader.read()


@dataclass
class LineWire(Wire):
    async def open(self, name, url, port):
        async def converse(reader, writer):
            await self.handle(
                LineExchange(await reader.readline(), reader, writer, int(url.rpartition(":")[2]))
            )
            writer.close()

        self.server = await asyncio.start_server(converse, "127.0.0.1", port)
        return Front(f"line://127.0.0.1:{self.server.sockets[0].getsockname()[1]}")

    async def close(self):
        self.server.close()


class Till(socketserver.StreamRequestHandler):
    def handle(self):
        _, order, *key = self.rfile.readline().split()
        sales, keys = self.server.sales, self.server.keys
        if not key or key[0] not in keys:
            sales.append(order)
        self.wfile.write(b"OK %d\n" % (keys.setdefault(key[0], len(sales)) if key else len(sales)))


CLIENT = """
import os, socket
link = socket.create_connection(("127.0.0.1", int(os.environ["IRREVON_URL"].rpartition(":")[2])))
link.sendall(LINE.format(os.environ["IRREVON_RUN"]).encode())
assert link.recv(99).startswith(b"OK")
"""


@pytest.mark.parametrize(
    ("line", "duplicated"),
    [("ADD {0}\n", {"reply-lost", "error-after", "killed-after", "overlap"}), ("ADD {0} k{0}\n", set())],
)
def test_a_protocol_that_the_core_has_never_seen_gets_a_verdict(monkeypatch, line, duplicated):
    monkeypatch.setitem(upstreams.WIRES, "line", LineWire)
    faults = "request-lost,reply-lost,error-before,error-after,gateway-502-after,killed-after,overlap"
    with socketserver.TCPServer(("127.0.0.1", 0), Till) as till:
        till.sales, till.keys = [], {}
        threading.Thread(target=till.serve_forever, args=[0.01], daemon=True).start()
        upstream = f"line://127.0.0.1:{till.server_address[1]}"
        command = python(f"LINE = {line!r}{CLIENT}")
        result = run_probe(ProbeOptions(upstream=[upstream], command=command, faults=faults))
        till.shutdown()
    found = as_json(result)
    assert (found["trials"], found["cannot_tell"]) == (6, 0)  # this protocol has no gateways
    assert {case["fault"] for case in found["cases"] if case["findings"]} == duplicated
    assert found["duplicates"] == len(till.sales) - len(set(till.sales))
    assert ("r0 ADD" in as_text(result)) == bool(duplicated)
