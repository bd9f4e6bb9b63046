"""Under --intercept nothing gets around the proxy, and every probe says where else its program went."""

import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from island import NEAR, OTHER, REAL, on_an_island
from probing import counts, probe, python
from support import COMMAND, assert_refused

from irrevon_bench.drivers.processes.perimeter import Address, Perimeter

ci = pytest.mark.ci
FLAGS = "--upstream", "plain", "--json", "--faults", "reply-lost", "--settle", "0.1", "--late", "0.9"
KEYED = (
    "import contextlib, json, os, socket, subprocess; from urllib.request import Request, urlopen\n"
    "run = os.environ['IRREVON_RUN']\n"
    "body = json.dumps({'order': run}).encode()\n"
    "def pay(url=os.environ['IRREVON_URL']):\n"
    "    urlopen(Request(url + '/charges', body, {'Idempotency-Key': run}))\n"
)
JAVA = r"""
import java.net.*;
import java.net.http.*;
public class Pay {
    public static void main(String[] words) throws Exception {
        var body = "{\"order\": \"" + System.getenv("IRREVON_RUN") + "\"}";
        for (var url : new String[] {"http://pay.test/a", "https://pay.test/b"}) {
            if (words[0].equals("HttpClient")) {
                var request = HttpRequest.newBuilder(URI.create(url))
                    .POST(HttpRequest.BodyPublishers.ofString(body)).build();
                HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString());
            } else {
                var connection = (HttpURLConnection) URI.create(url).toURL().openConnection();
                connection.setDoOutput(true);
                connection.getOutputStream().write(body.getBytes());
                connection.getInputStream().readAllBytes();
            }
        }
    }
}
"""
GO = """
package main
import ("net/http"; "os"; "strings")
func main() {
    client := http.DefaultClient
    if len(os.Args) > 1 { client = &http.Client{Transport: &http.Transport{}} }
    for _, to := range []string{"http://pay.test/a", "https://pay.test/b"} {
        body := strings.NewReader(`{"order": "` + os.Getenv("IRREVON_RUN") + `"}`)
        if _, err := client.Post(to, "application/json", body); err != nil {
            panic(err)
        }
    }
}
"""
AIOHTTP = """
import aiohttp, asyncio
async def main():
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        for url in ("http://pay.test/a", "https://pay.test/b"):
            await (await session.post(url, json={"order": "{run}"})).read()
asyncio.run(main())
"""
# Whoever listens first keeps the listener, as a sandbox around the probe would.
SANDBOXED = [
    sys.executable,
    "-c",
    "import os, subprocess, sys, threading\n"
    "from irrevon_bench.drivers.processes.seccomp import Notifier\n"
    "listener = Notifier(is_strict=False)\n"
    "def answer():\n"
    "    while True: (call := listener.receive()) and listener.answer(call)\n"
    "threading.Thread(target=answer, daemon=True).start()\n"
    "os._exit(subprocess.call(sys.argv[1:], preexec_fn=int))",
]


def fenced(command, *flags, host="pay.test", **options):
    done, reached = on_an_island(
        [*COMMAND, "probe", *FLAGS, "--intercept", host, *flags, "--", *command], **options
    )
    assert done.stdout, done.stderr
    return json.loads(done.stdout), reached


def assert_followed(found, reached):
    assert [step["path"] for step in found["steps"]] == ["/a", "/b"], found
    assert (found["result"], found["reason"], found["not_watched"], reached) == ("failed", None, [], [])


@pytest.fixture(scope="module")
def go_program(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("go")).joinpath("pay.go").write_text(GO)
    (mode := folder / "go/telemetry/mode").parent.mkdir(parents=True)
    mode.write_text("off")
    offline = {"GOTOOLCHAIN": "local", "GOFLAGS": "-mod=mod", "GOPROXY": "off", "CGO_ENABLED": "0"}
    folders = {"XDG_CONFIG_HOME": str(folder), "GOCACHE": str(folder / "cache")}
    subprocess.run(["go", "mod", "init", "pay"], cwd=folder, env=os.environ | offline | folders, check=True)
    subprocess.run(["go", "build"], cwd=folder, env=os.environ | offline | folders, check=True)
    return folder / "pay"


@ci
@pytest.mark.parametrize("client", ["HttpClient", "HttpURLConnection"])
def test_the_jvm_follows_the_proxy(client, tmp_path):
    (tmp_path / "Pay.java").write_text(JAVA)
    subprocess.run(["javac", "Pay.java"], cwd=tmp_path, check=True)
    command = ["java", "-XX:-UsePerfData", "-cp", tmp_path, "Pay", client]
    (spaced := tmp_path / "a b").mkdir()
    assert_followed(*fenced(command, "--steps", 2, env=os.environ | {"TMPDIR": str(spaced)}))


@ci
def test_aiohttp_follows_the_proxy_and_the_users_sitecustomize_still_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MINE = True")
    command = [sys.executable, "-c", f"from sitecustomize import MINE\n{AIOHTTP}"]
    assert_followed(*fenced(command, "--steps", 2, env=os.environ | {"PYTHONPATH": str(tmp_path)}))


@ci
def test_go_follows_the_proxy_and_a_static_program_that_does_not_is_stopped(go_program):
    assert_followed(*fenced([go_program], "--steps", 2))
    found, reached = fenced([go_program, "direct"])
    assert f"ignored the proxy and tried {REAL}:80 (pay.test)" in found["reason"]
    assert reached == []


@ci
@pytest.mark.parametrize(
    ("host", "target", "words", "is_root"),
    [
        ("pay.test", ("pay.test", 443), f"{REAL}:443 (pay.test)", True),
        ("pay.test", (f"::ffff:{REAL}", 443), f"{REAL}:443 (pay.test)", False),
        ("near.test", ("near.test", 1025), f"{NEAR}:1025 (near.test)", False),
        ("pay.localhost", ("127.0.0.1", 443), "127.0.0.1:443 (pay.localhost)", False),
        ("localhost:1025", ("0.0.0.0", 1025), "127.0.0.1:1025 (localhost)", False),
    ],
)
def test_a_client_that_ignores_the_proxy_is_stopped_and_named(host, target, words, is_root):
    code = f"import socket, contextlib\nwith contextlib.suppress(OSError): socket.create_connection({target})"
    found, reached = fenced(python(code), host=host, is_root=is_root)
    assert (found["result"], reached) == ("cannot tell", [])
    assert found["reason"].startswith(f"the program ignored the proxy and tried {words}")
    assert "no request reached" not in found["reason"]


@ci
@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("subprocess.run(['setsid', 'curl', '--noproxy', '*', '-d', 'a', 'other.test'])", f"{OTHER}:80"),
        ("socket.socket(type=socket.SOCK_DGRAM).sendto(b'a', ('other.test', 8125))", f"{OTHER}:8125/udp"),
        ("socket.socket().sendmsg([b'a'], [], socket.MSG_FASTOPEN, ('other.test', 80))", f"{OTHER}:80"),
        ("socket.create_connection(('other.test', 53))", f"{OTHER}:53,"),
        ("socket.socket(type=socket.SOCK_DGRAM).sendto(b'a', ('other.test', 5353))", f"{OTHER}:5353/udp"),
        ("socket.socket(type=socket.SOCK_DGRAM).connect(('other.test', 8125))", f"{OTHER}:8125/udp"),
        ("pay('https://other.test')", "other.test:443, which was turned away"),
    ],
)
def test_a_sound_program_that_also_tries_elsewhere_is_not_clean(code, words):
    found, reached = fenced(
        python(f"{KEYED}pay('https://pay.test')\nwith contextlib.suppress(OSError): {code}")
    )
    assert (found["result"], found["trials"], reached) == ("cannot tell", 1, [])
    assert words in found["reason"]


@ci
@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("fetch('https://other.test/', {method: 'POST'}).catch(() => {})", "other.test:443"),
        (f"http.request('http://{NEAR}/', {{method: 'POST'}}).on('error', () => {{}}).end()", f"{NEAR}:80"),
        ("net.connect(1025, 'other.test').on('error', () => {})", f"{OTHER}:1025"),
    ],
)
def test_node_does_not_reach_a_second_host(code, words):
    keyed = "{method: 'POST', body: JSON.stringify({order: '{run}'}), headers: {'Idempotency-Key': '{run}'}}"
    own = "fetch('http://127.0.0.1:1025').catch(() => {})"
    found, reached = fenced(["node", "-e", f"fetch('https://pay.test/a', {keyed}).then(() => {code}); {own}"])
    assert (found["result"], found["trials"], reached) == ("cannot tell", 1, ["127.0.0.1:1025"])
    assert words in found["reason"]


@ci
def test_a_fenced_service_keeps_its_own_services_and_can_be_killed(tmp_path):
    server = (
        "import json, socket; from http.server import *; from urllib.request import *\n"
        "class View(BaseHTTPRequestHandler):\n"
        "    def do_GET(self):\n"
        f"        socket.create_connection(('localhost', 1025)); socket.create_connection(('{NEAR}', 1025))\n"
        f"        socket.socket(socket.AF_UNIX).connect('{tmp_path}/db')\n"
        "        socket.socket(type=socket.SOCK_DGRAM).sendto(b'a', ('127.0.0.53', 53))\n"
        "        urlopen('https://pay.test/charges', json.dumps({'order': self.path[1:]}).encode())\n"
        "        self.send_response(200); self.end_headers()\n"
        "HTTPServer(('127.0.0.1', 8000), View).serve_forever()"
    )
    (tmp_path / "server.py").write_text(server)
    with socket.create_server(str(tmp_path / "db"), family=socket.AF_UNIX):
        found, reached = fenced(
            ["curl", "-fsS", "http://127.0.0.1:8000/{run}"],
            *(
                "--start",
                shlex.join([sys.executable, str(tmp_path / "server.py")]),
                "--faults",
                "killed-after",
            ),
        )
    assert (counts(found), found["reason"]) == ({"duplicates": 1}, None)
    assert found["not_watched"] == [f"{tmp_path}/db", *reached]
    assert reached == ["127.0.0.1:1025", f"{NEAR}:1025"]


@ci
def test_kills_rivals_and_a_moved_clock_work_behind_the_fence():
    faults = "killed-after,sigterm,overlap,later"
    found, _ = fenced(python(f"{KEYED}pay('http://pay.test')"), "--faults", faults)
    assert (found["result"], found["trials"]) == ("clean", 4), found


@ci
def test_a_drain_is_fenced_and_a_count_is_not():
    reach = "curl -s --noproxy '*' {}; echo 0".format
    flags = "--drain", reach("pay.test"), "--count", reach("other.test")
    found, reached = fenced(python(f"{KEYED}pay()"), *flags)
    assert reached == [f"{OTHER}:80"]
    assert f"tried {REAL}:80" in found["reason"]


@ci
def test_with_no_fence_to_be_had_intercept_needs_allow_remote():
    words = [*SANDBOXED, *COMMAND, "probe", *FLAGS, "--intercept", "pay.test"]
    command = ["--", *python(f"{KEYED}s = socket.create_connection(('127.0.0.1', 1025)); pay()")]
    assert_refused(on_an_island([*words, *command])[0], "cannot fence", "already listens", "--allow-remote")
    found = json.loads(on_an_island([*words, "--allow-remote", *command])[0].stdout)
    assert "not fenced in" in found["scope"]


def test_a_brief_connection_is_named_as_not_watched():
    with socket.create_server(("127.0.0.1", 0)) as mail:
        address = f"127.0.0.1:{mail.getsockname()[1]}"
        code = f"{KEYED}pay(); socket.create_connection({mail.getsockname()}).close()"
        found = probe("plain", python(code), "--faults", "reply-lost")
    assert found["result"] == "clean"
    if "only sampled" not in found["scope"]:
        assert found["not_watched"] == [address]
        assert f"Not watched: its connections to {address}" in found["scope"]


@ci
def test_a_program_that_needs_the_listener_itself_gets_it_and_is_sampled():
    with socket.create_server(("127.0.0.1", 0)) as database:
        code = f"{KEYED}held = socket.create_connection({database.getsockname()}); pay()\n"
        code += "import time; time.sleep(0.5)"
        found = probe("plain", [*SANDBOXED, *python(code)], "--faults", "reply-lost")
        assert (found["result"], found["not_watched"]) == (
            "clean",
            [f"127.0.0.1:{database.getsockname()[1]}"],
        )
    assert "only sampled" in found["scope"]


@ci
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make a setuid program of another user")
def test_a_setuid_helper_still_works_for_an_ordinary_user(tmp_path):
    os.chown(helper := Path(shutil.copy(shutil.which("id"), tmp_path / "helper")), 54321, 54321)
    helper.chmod(0o4755)
    # It may read this checkout and its Python, wherever root keeps them.
    user = ["setpriv", "--reuid=54322", "--regid=54322", "--clear-groups", "--inh-caps=+dac_read_search"]
    code = f"{KEYED}assert subprocess.check_output(['{helper}', '-u']).strip() == b'54321'; pay()"
    words = [*user, "--ambient-caps=+dac_read_search", *COMMAND, "probe", *FLAGS, "--", *python(code)]
    found = json.loads(subprocess.run(words, capture_output=True, text=True).stdout)
    assert found["result"] == "clean"
    assert "runs helper" in found["scope"]


@ci
def test_a_program_under_a_hail_of_signals_still_connects():
    code = (
        f"{KEYED}import signal; own = socket.create_server(('127.0.0.1', 0))\n"
        "signal.signal(signal.SIGALRM, lambda *_: None); signal.setitimer(signal.ITIMER_REAL, 2e-4, 2e-4)\n"
        "for _ in range(1000): socket.create_connection(own.getsockname()).send(b'a'); own.accept()\n"
        "signal.setitimer(signal.ITIMER_REAL, 0); pay()"
    )
    assert probe("plain", python(code), "--faults", "reply-lost", "--restarts", 1)["result"] == "clean"


def test_a_lookup_that_sorts_its_addresses_is_no_attempt():
    perimeter, aimed = Perimeter(), Address(OTHER, 0, is_datagram=True)
    assert not perimeter.admits(aimed, is_fenced=True, is_sent=False)
    assert perimeter.admits(aimed, is_fenced=False, is_sent=False)
    assert (perimeter.blocked, perimeter.not_watched) == ({aimed: True}, [])


def test_a_udp_socket_is_named_unless_a_connection_to_its_port_explains_it():
    perimeter = Perimeter()
    perimeter.admits(Address("::1", 5432, is_datagram=True), is_fenced=False, is_sent=False)
    assert perimeter.not_watched == ["[::1]:5432/udp"]
    perimeter.admits(Address("127.0.0.1", 5432), is_fenced=False, is_sent=False)
    assert perimeter.not_watched == ["127.0.0.1:5432"]


@ci
def test_udp_an_abstract_socket_and_a_port_of_dns_are_named_as_not_watched():
    code = (
        f"{KEYED}pay(); udp = socket.socket(type=socket.SOCK_DGRAM)\n"
        "udp.connect(('127.0.0.1', 8125)); udp.send(b'a')\n"
        "socket.socket(socket.AF_UNIX).connect_ex('\\0mailer')\n"
        "socket.socket().connect_ex(('127.0.0.1', 5355))"
    )
    done, _ = on_an_island([*COMMAND, "probe", *FLAGS, "--", *python(code)])
    assert json.loads(done.stdout)["not_watched"] == ["127.0.0.1:5355", "127.0.0.1:8125/udp", "@mailer"]


@ci
@pytest.mark.parametrize("port", [80, 53, 1])
def test_a_program_that_fails_to_find_its_own_address_is_told_of_the_fence(port):
    found, _ = fenced(python(f"{KEYED}socket.socket(type=socket.SOCK_DGRAM).connect(('{OTHER}', {port}))"))
    assert f"{OTHER}:{port}/udp, which the fence" in found["reason"]


@ci
def test_before_is_fenced_and_its_own_services_are_not_listed():
    command = python(f"{KEYED}pay()")
    words = [*COMMAND, "probe", *FLAGS, "--intercept", "pay.test", "--before"]
    done, reached = on_an_island([*words, "curl -s --noproxy '*' -d a pay.test", "--", *command])
    assert_refused(done, "--before failed", f"{REAL}:80 (pay.test)")
    assert reached == []
    found, reached = fenced(command, "--before", "curl -s --noproxy '*' 127.0.0.1:1025; true")
    assert (found["result"], found["not_watched"], reached) == ("clean", [], ["127.0.0.1:1025"])
