"""`probe` on whole applications in Python, Node and Go, with a real PostgreSQL and a real Redis.

APPLICATIONS names the folder that examples/applications/install.sh has filled.
IRREVON_REPEATS plays each sound form that many times, under every default fault.
"""

import json
import os
import socket
import subprocess

import pytest
from probing import told
from servers_postgres import postgres
from servers_redis import redis_server
from support import cli

pytestmark = pytest.mark.services
REPEATS = int(os.getenv("IRREVON_REPEATS", "0"))
PYTHON = "venv/bin/python"
PAY = "--upstream", "pay=plain", "--url-env", "PAY_URL=pay"
CHARGE = "pay POST /charges"


@pytest.fixture
def database(monkeypatch):
    """The flags that put a new database behind the wire, and make it a witness."""
    with postgres() as url:
        monkeypatch.setenv("DATABASE_URL", url)
        yield "--upstream", f"db={url}", "--url-env", "DATABASE_URL=db", "--db", url


@pytest.fixture
def broker(monkeypatch):
    """The flags that put a new Redis behind the wire."""
    with redis_server() as url:
        monkeypatch.setenv("REDIS_URL", url)
        yield "--upstream", f"queue={url}", "--url-env", "REDIS_URL=queue"


def probe(form, command, *flags):
    where = {"cwd": os.environ["APPLICATIONS"], "env": {"FORM": form}, "timeout": 3600}
    done = cli("probe", "--json", "--late", 1, *flags, "--", *command.split(), **where)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def blamed(found):
    """Each fault that failed, with what it blames."""
    assert (found["result"], found["cannot_tell"]) == ("failed", 0), told(found)
    return {(c["fault"], each["kind"], each["subject"]) for c in found["cases"] for each in c["findings"]}


def assert_clean(command, *flags, some=()):
    """`some` are the flags that choose the trials of an ordinary run."""
    for _ in range(REPEATS or 1):
        found = probe("sound", command, *flags, *(() if REPEATS else some))
        assert found["result"] == "clean", told(found)


class TestADjangoShopWithCelery:
    CHECKOUT = f"{PYTHON} shop.py checkout {{run}}"

    def migrated(self, form, drain):
        folder, variables = os.environ["APPLICATIONS"], {**os.environ, "FORM": form}
        subprocess.run([PYTHON, "shop.py", "migrate"], cwd=folder, env=variables, check=True)
        return *PAY, "--start", f"{PYTHON} shop.py work", "--drain", drain

    def test_broken(self, database, broker):
        flags = *database, *broker, *self.migrated("broken", f"{PYTHON} drain_celery.py"), "--depth", 1
        found = probe("broken", self.CHECKOUT, *flags, "--faults", "killed-after", "--steps", "db*,pay*")
        assert blamed(found) == {("killed-after", "lost", CHARGE), ("killed-after", "duplicate", CHARGE)}
        assert "The change to shop_order stands, but this never left" in told(found)
        assert "Use an outbox" in told(found)
        assert "killed before it heard the reply" in told(found)
        found = probe("broken", self.CHECKOUT, *flags, "--faults", "overlap", "--steps", "db*")
        assert ("overlap", "duplicate", "shop_order") in blamed(found)
        assert "Put a unique constraint" in told(found)

    def test_sound(self, database, broker):
        flags = self.migrated("sound", f"{PYTHON} drain_celery.py && {PYTHON} shop.py relay")
        some = "--faults", "killed-after,overlap", "--steps", "db INSERT*,*BRPOP*,pay*", "--depth", 1
        assert_clean(self.CHECKOUT, *database, *broker, *flags, some=some)


@pytest.mark.parametrize("form", ["broken", "sound"])
def test_a_webhook_receiver_in_node_needs_its_constraint(database, form):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = *database, "--start", f"node receiver.js {port}", "--ready", port, "--settle", 0.3
    deliver = f'curl -qfsS --json {{"event":"{{run}}","cents":500}} http://127.0.0.1:{port}'
    some = "--faults", "overlap,commits-late,killed-after,redelivered"
    if form == "sound":
        assert_clean(deliver, *flags, some=some)
        return
    found = probe(form, deliver, *flags, *some)
    assert blamed(found) == {("overlap", "duplicate", "credits"), ("commits-late", "duplicate", "credits")}
    assert "2 rows, not 1. Two copies ran at once" in told(found)


def test_a_go_client_through_tcp():
    with redis_server() as url:
        count = f"redis-cli -u {url} get credits:$IRREVON_RUN | sed 's/^$/0/'"
        flags = "--upstream", url.replace("redis:", "tcp:").removesuffix("/0"), "--count", count
        command, some = "./credit {host}:{port} {run}", ("--faults", "reply-lost,killed-before,overlap")
        found = probe("broken", command, *flags, *some)
        assert blamed(found) == {(fault, "duplicate", "count") for fault in some[1].split(",")}
        failed = {(case["fault"], case["step"]) for case in found["cases"] if case["findings"]}
        assert {each for each in failed if each[0] != "overlap"} == {("reply-lost", 2), ("killed-before", 3)}
        assert_clean(command, *flags, some=some)


@pytest.mark.parametrize(
    ("program", "work", "drain"),
    [
        (f"{PYTHON} charges_rq.py", "work", f"{PYTHON} drain_rq.py"),
        ("node charges_bullmq.js", "work 3000", "node drain_bullmq.js charges"),
    ],
    ids=["rq", "bullmq"],
)
def test_a_drain_waits_for_the_job_of_a_killed_worker(broker, program, work, drain):
    """The broken shop shows the same for Celery."""
    flags = *broker, *PAY, "--start", f"{program} {work}", "--drain", drain
    some = "--faults", "killed-after", "--steps", CHARGE, "--depth", 1
    found = probe("broken", f"{program} add {{run}}", *flags, *some)
    assert blamed(found) == {("killed-after", "duplicate", CHARGE)}
    assert_clean(f"{program} add {{run}}", *flags, some=some)
