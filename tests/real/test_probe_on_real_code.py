"""`probe` on clients, services and a queue that nobody here wrote.

IRREVON_REPEATS plays each sound program that many times, under every default fault.
"""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from probing import counts, probe, told

pytestmark = pytest.mark.services
EXAMPLES = Path(__file__).parents[2] / "examples" / "probe"
REPEATS = int(os.getenv("IRREVON_REPEATS", "0"))
# Every trial starts the program afresh, so these are chosen: silence, an error, a kill and a second copy.
SOME = "--faults", "reply-lost,gateway-503-after,killed-after,overlap"


def example(name, *words):
    return [sys.executable, str(EXAMPLES / f"{name}.py"), *words]


def assert_clean(upstream, command, *flags, **options):
    for _ in range(REPEATS or 1):
        found = probe(upstream, command, *(() if REPEATS else SOME), *flags, **options)
        assert found["result"] == "clean", told(found)


def test_curl_duplicates_on_gitea(services):
    curl = ["curl", "-fsS", "-H", f"Authorization: token {services['GITEA_TOKEN']}"]
    command = [*curl, "--json", '{"title": "{run}"}', "{url}/issues"]
    issues = f"{services['GITEA_URL']}/api/v1/repos/demo/demo"
    found = probe(issues, command, "--skip", "later")
    assert (found["truth"], counts(found), found["cannot_tell"]) == ("wire", {"duplicates": 12}, 0)
    count = f'{shlex.join(curl)} "{issues}/issues?q=$IRREVON_RUN" | jq length'
    found = probe(issues, command, "--count", count, "--faults", "reply-lost,request-lost")
    assert (found["truth"], counts(found)) == ("read-back", {"duplicates": 1})
    assert "got no reply" in told(found)
    assert services["GITEA_TOKEN"] not in str(found)


def test_curl_retries_into_a_duplicate_on_mailpit(services):
    url = services["MAILPIT_URL"]
    mail = '{"From": {"Email": "a@example.test"}, "To": [{"Email": "b@example.test"}], "Subject": "{run}"}'
    command = ["curl", "-fsS", "--retry", "2", "--json", mail, "{url}/api/v1/send"]
    count = f'curl -fsS "{url}/api/v1/search?query=$IRREVON_RUN" | jq .messages_count'
    found = probe(url, command, "--count", count, "--faults", "gateway-502-before,gateway-502-after")
    assert [case["result"] for case in found["cases"]] == ["clean", "failed"]
    assert "got a 502, and the program sent it again" in told(found)


def test_a_matrix_client_needs_a_stable_transaction_id(services):
    found = probe(
        services["SYNAPSE_URL"], example("matrix", "fresh"), "--faults", "killed-after", env=services
    )
    assert counts(found) == {"duplicates": 1}
    assert "The id in the path differed" in told(found)
    assert_clean(services["SYNAPSE_URL"], example("matrix", "stable"), env=services)


def test_the_stripe_sdk_survives_a_lost_reply_and_needs_a_key_to_survive_a_kill():
    found = probe("stripe", example("refund", "broken"), "--faults", "reply-lost,killed-after")
    assert [case["result"] for case in found["cases"]] == ["clean", "failed"]
    assert "Idempotency-Key differed" in told(found)
    assert_clean("stripe", example("refund", "mended"))


def test_a_saga_of_three_steps():
    found = probe("plain", example("saga", "broken"), "--faults", "request-lost")
    assert [len(case["findings"]) for case in found["cases"]] == [0, 1, 2]
    assert "Send one idempotency key" in told(found)
    assert_clean("plain", example("saga", "mended"))


def test_a_queue_worker_on_a_real_broker(tmp_path):
    broker = ["redis-server", "--port", "0", "--unixsocket", tmp_path / "redis", "--save", ""]
    with subprocess.Popen(broker, stdout=subprocess.PIPE, text=True) as redis:
        try:
            next(line for line in redis.stdout if "ready to accept" in line.lower())
            flags = "--start", shlex.join(example("receipts", "work")), "--settle", 0.3
            environment = {"REDIS_URL": f"unix://{tmp_path}/redis"}
            broken = example("receipts", "broken", "{run}")
            found = probe("plain", broken, *flags, "--faults", "reply-lost,killed-after", env=environment)
            assert (counts(found), found["cannot_tell"]) == ({"duplicates": 2}, 0), told(found)
            assert "killed before it heard the reply" in told(found)
            assert_clean("plain", example("receipts", "mended", "{run}"), *flags, env=environment)
        finally:
            redis.kill()
