"""The proxy changes nothing but the Host and the links that would lead around it."""

import asyncio
import gzip
import json
import sys
import threading
from contextlib import contextmanager
from http.client import HTTPConnection

import brotli
import pytest
import zstandard
from probing import Shop, counts, probe, serving
from support import assert_refused, cli

from irrevon_bench.drivers.wires.http.meaning import asked_by, json_of
from irrevon_bench.drivers.wires.http.messages import Origin, Request, Response
from irrevon_bench.drivers.wires.http.proxy import Proxy
from irrevon_bench.drivers.wires.http.route import Route

PACKERS = {"gzip": gzip.compress, "br": brotli.compress, "zstd": zstandard.compress}


class Mirror(Shop):
    def do_PUT(self):
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        self.say(
            200, {"line": self.requestline, "headers": self.headers.items(), "body": b"".join(chunks).hex()}
        )

    def do_GET(self):
        if self.path == "/stream":
            head = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
            self.wfile.write(head + b"4\r\none\n\r\n")
            self.server.go_on.wait(30)
            self.wfile.write(b"4\r\ntwo\n\r\n0\r\n\r\n")
            return
        own, coding = f"http://localhost:{self.server.server_port}", self.path[1:]
        body = PACKERS[coding](json.dumps({"next": f"{own}/2", "other": f"{own}1/2"}).encode())
        self.send_response(302)
        for header in [
            ("Location", f"{own}/2"),
            ("Set-Cookie", "a=1"),
            ("Set-Cookie", "b=2; Domain=localhost; Secure"),
        ]:
            self.send_header(*header)
        for header in [("Content-Type", "application/json"), ("Content-Encoding", coding)]:
            self.send_header(*header)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def proxied(url):
    loop, failures = asyncio.new_event_loop(), []
    proxy = Proxy(lambda exchange: exchange.relay(lambda _: None), failures.append)
    route = loop.run_until_complete(proxy.front(Route("", Origin.of(url))))
    (thread := threading.Thread(target=loop.run_forever)).start()
    http = HTTPConnection(route.public[7:], timeout=20)
    try:
        yield http, route.public
    finally:
        http.close()
        asyncio.run_coroutine_threadsafe(proxy.close(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
    assert failures == []


@pytest.mark.parametrize("signed", [False, True])
def test_a_request_arrives_as_it_was_sent_on_one_connection(signed):
    headers = [("x-Odd", "1"), ("X-odd", "2"), ("Transfer-Encoding", "chunked")]
    headers += [("Authorization", "AWS4 SignedHeaders=host")] * signed
    with serving(Mirror) as server, proxied(server.url) as (http, public):
        sockets = set()
        for _ in range(2):
            http.putrequest("PUT", "/a%2Fb//c?x=%20&x=+", skip_accept_encoding=True)
            for header in headers:
                http.putheader(*header)
            http.endheaders([b"\xff\0", b"\r\n"], encode_chunked=True)
            seen = json.load(http.getresponse())
            sockets.add(http.sock)
    assert (seen["line"], seen["body"], len(sockets)) == ("PUT /a%2Fb//c?x=%20&x=+ HTTP/1.1", "ff000d0a", 1)
    assert list(map(tuple, seen["headers"])) == [("Host", (public if signed else server.url)[7:]), *headers]


@pytest.mark.parametrize("coding", PACKERS)
def test_links_and_cookies_lead_back_to_the_proxy(coding):
    with serving(Mirror) as server, proxied(server.url) as (http, public):
        http.request("GET", f"/{coding}")
        reply = http.getresponse()
        links = json.load(reply)
    assert (reply.status, reply.headers.get_all("Set-Cookie")) == (302, ["a=1", "b=2"])
    assert reply.headers["Location"] == links["next"] == f"{public}/2"
    assert links["other"] == f"http://localhost:{server.server_port}1/2"


@pytest.mark.parametrize(
    ("target", "header", "keeps_host"),
    [
        ("/signatures", ("X-Note", "1"), False),
        ("/a", ("X-Hub-Signature-256", "sha256=00"), False),
        ("/a", ("Signature-Input", 'sig=("@method" "content-digest")'), False),
        ("/a", ("Signature-Input", 'sig=("@method" "@authority")'), True),
        ("/a?X-Amz-SignedHeaders=host", ("X-Note", "1"), True),
    ],
)
def test_the_host_is_kept_only_for_a_signature_that_covers_it(target, header, keeps_host):
    request = Request("POST", target, headers=[(b"Host", b"proxy"), tuple(each.encode() for each in header)])
    sent = Route("", Origin.of("http://127.0.0.1:9")).outbound(request)
    assert sent.header("Host") == ("proxy" if keeps_host else "127.0.0.1:9")


def test_an_event_is_read_by_its_lines():
    stream = (
        b'data: {"id": 1}\n\nevent: x\r\ndata: {"id": 2,\r\ndata: "note": "metadata: 3"}\r\n\r\n: ping\n\n'
    )
    response = Response(200, headers=[(b"Content-Type", b"text/event-stream")], body=stream)
    assert json_of(response) == {"id": 2, "note": "metadata: 3"}


@pytest.mark.ci
def test_a_client_that_never_reads_our_error_still_ends():
    code = """
    const agent = new http.Agent({keepAlive: true});
    const options = {method: 'POST', agent, headers: {'Idempotency-Key': '{run}'}};
    const send = () => http.request('{url}/charges', options, r => r.statusCode < 500 ? r.resume() : send())
        .end('{"order": "{run}"}');
    send();
    """
    found = probe("plain", ["node", "-e", code], "--faults", "error-before", "--timeout", 10)
    assert found["result"] == "clean"


def test_a_stream_is_passed_on_before_it_ends():
    with serving(Mirror) as server, proxied(server.url) as (http, _):
        server.go_on = threading.Event()
        http.request("GET", "/stream")
        reply = http.getresponse()
        assert reply.readline() == b"one\n"
        server.go_on.set()
        assert reply.read() == b"two\n"


@pytest.mark.parametrize(
    ("target", "header", "body", "line", "is_read"),
    [
        ("/v1/orders/ord_81/pay", "", "", "POST /v1/orders/{id}/pay", False),
        ("/", "AmazonSQS.SendMessage", "{}", "POST / AmazonSQS.SendMessage", False),
        ("/?Action=Publish", "", "", "POST / Publish", False),
        ("/graphql", "", '{"query": "mutation { pay(a: 1) { id } }"}', "POST /graphql pay", False),
        ("/graphql", "", '{"query": "query Find { order { id } }"}', "POST /graphql Find", True),
        ("/rpc", "", '{"jsonrpc": "2.0", "id": 1, "method": "transfer"}', "POST /rpc transfer", False),
        (
            "/mcp",
            "",
            '{"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "a"}}',
            "POST /mcp a",
            True,
        ),
        (
            "/mcp",
            "",
            '{"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "b"}}',
            "POST /mcp b",
            False,
        ),
        ("/deep", "", "[" * 100_000, "POST /deep", False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_step_is_named_by_its_path_and_operation(target, header, body, line, is_read):
    request = Request("POST", target, headers=[(b"x-amz-target", header.encode())], body=body.encode())
    asked = asked_by(request, "", {"a"})
    assert (asked.line, asked.is_read) == (line, is_read)


@pytest.mark.ci
@pytest.mark.parametrize(
    "command",
    [
        ["curl", "-fsS", "-d", "a={run}", "https://pay.test/charges"],
        ["curl", "-fsS", "-d", "a={run}", "http://pay.test/charges"],
        [sys.executable, "-c", "import requests; requests.post('https://pay.test/charges', data='{run}')"],
        [sys.executable, "-c", "import httpx; httpx.post('https://pay.test/charges', content='{run}')"],
        ["node", "-e", "fetch('https://pay.test/charges', {method: 'POST', body: '{run}'})"],
        [
            "node",
            "-e",
            "https.request('https://pay.test/charges', {method: 'POST'}, r => r.resume()).end('a')",
        ],
    ],
)
def test_a_built_in_host_is_intercepted(command):
    with serving() as shop:
        found = probe(shop.url, command, "--intercept", "pay.test", "--faults", "reply-lost")
    assert (counts(found), len(shop.records)) == ({"duplicates": 1}, 4)


@pytest.mark.ci
def test_only_the_named_host_is_handled():
    found = probe("any", ["curl", "-d", "a", "https://other.test/"], "--intercept", "pay.test")
    assert "other.test:443 was turned away" in " ".join(found["notes"])


@pytest.mark.ci
@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-H", "Upgrade: websocket"], "WebSocket"),
        (["--http2-prior-knowledge"], "gRPC"),
        (["-H", "Content-Length: 99999999999", "-d", "a"], "64 MiB"),
    ],
)
def test_what_the_proxy_cannot_carry_is_refused(flags, words):
    assert_refused(cli("probe", "--upstream", "any", "--", "curl", *flags, "{url}/a"), words)
