"""The wire for any protocol, before a server that greets, pushes, and leaves some turns unanswered."""

import socket
import socketserver
import ssl
import threading
import time
from contextlib import contextmanager, suppress

import pytest
import trustme
from servers_redis import redis_server
from wired import eventually, wired

from irrevon_bench.drivers.wires.tcp import NOTE, QUIET_S, TcpWire
from irrevon_bench.support.errors import InputError


class Clerk(socketserver.BaseRequestHandler):
    def handle(self):
        tls, lines = self.server.tls, self.server.lines
        link = tls.wrap_socket(self.request, server_side=True) if tls else self.request
        with suppress(OSError), link, link.makefile("rb") as asked:
            link.sendall(b"hello\n")
            for line in asked:
                lines.append(line)
                time.sleep(3 * QUIET_S * line.startswith(b"slow"))
                if not line.startswith(b"note"):
                    link.sendall(b"done %d\n" % len(lines))


@contextmanager
def clerk(tls=None):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Clerk) as server:
        server.tls, server.lines = tls, []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            with wired(TcpWire, f"tcp://127.0.0.1:{server.server_address[1]}") as bench:
                bench.lines = server.lines
                yield bench
            assert not bench.errors
        finally:
            server.shutdown()


def test_each_turn_is_a_step_whether_or_not_it_is_answered():
    with clerk() as bench, bench.connect() as link:
        assert link.recv(99) == b"hello\n"
        link.sendall(b"note\0\xffone\n")
        eventually(lambda: bench.handled)
        link.sendall(b"slow\n")
        assert link.recv(99) == b"done 2\n"
        link.sendall(b"add\n")
        link.shutdown(socket.SHUT_WR)
        assert (link.recv(99), link.recv(99)) == (b"done 3\n", b"")
    assert [each.line for each in bench.asked] == ["turn 1", "turn 2", "turn 3"]
    assert bench.asked[0].fields == {"bytes": "note one"}
    assert [each.said for each in bench.answers] == ["no answer", "no answer", "an answer"]
    assert list(bench.wire.notes) == [NOTE]


@pytest.mark.parametrize(
    ("fault", "heard", "effects"),
    [("request-lost", b"", 0), ("reply-lost", b"", 1), ("commits-late", b"", 1), ("copied", b"done 1\n", 2)],
)
def test_a_struck_turn_lands_as_the_fault_says(fault, heard, effects):
    with clerk() as bench, bench.connect() as link:
        bench.faults = [fault]
        link.recv(99)
        link.sendall(b"add\n")
        assert link.recv(99) == heard
        bench.lateness.set()
        eventually(lambda: bench.handled)
    assert len(bench.lines) == effects


@pytest.mark.parametrize("fault", ["killed-in-flight", "hang"])
def test_a_turn_lands_though_its_caller_leaves(fault):
    with clerk() as bench:
        bench.faults = [fault]
        with bench.connect() as link:
            link.recv(99)
            link.sendall(b"add\n")
        eventually(lambda: bench.handled and bench.lines)


def test_tls_and_long_turns_pass_as_bytes():
    authority, serving = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost").configure_cert(serving)
    authority.configure_trust(trusting := ssl.create_default_context())
    with clerk(serving) as bench, trusting.wrap_socket(bench.connect(), server_hostname="localhost") as link:
        assert link.recv(99) == b"hello\n"
        link.sendall(line := b"a" * 5 * 2**20 + b"\n")
        assert (link.recv(99), bench.lines == [line]) == (b"done 1\n", True)


@pytest.mark.parametrize("url", ["tcp", "tcp://127.0.0.1"])
def test_it_needs_a_port(url):
    with pytest.raises(InputError, match="a host and a port"), wired(TcpWire, url):
        pass


@pytest.mark.ci
def test_it_strikes_a_real_server_whose_protocol_it_does_not_know():
    with redis_server() as url, wired(TcpWire, url.replace("redis", "tcp")) as bench:
        bench.faults = ["reply-lost", "request-lost"]
        for heard in b"", b"", b":2\r\n":
            with bench.connect() as link:
                link.sendall(b"INCR n\r\n")
                assert link.recv(99) == heard
