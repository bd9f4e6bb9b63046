"""`probe` on programs that send mail."""

from collections import Counter

import pytest
from mailing import PASSWORD, mail_server
from probing import counts, probe, python, told
from support import cli

pytestmark = pytest.mark.ci
PRELUDE = """
import os, secrets, smtplib, ssl, time
RUN, PORT = os.environ["IRREVON_RUN"], int(os.environ["IRREVON_URL"].rpartition(":")[2])
def send(*to, subject="Receipt", text="Thank you", password=None):
    with smtplib.SMTP("127.0.0.1", PORT, "localhost") as link:
        if password:
            link.set_debuglevel(1)
            link.starttls(context=ssl.create_default_context())
            link.login(f"shop-{RUN}", password)
        head = f"Subject: {subject}\\r\\nMessage-ID: <{secrets.token_hex()}@shop.test>"
        link.sendmail("shop@shop.test", [f"{each}@x.test" for each in to], f"{head}\\r\\n\\r\\n{text} {RUN}")
def fails(*to, **mail):
    try:
        send(*to, **mail)
    except OSError:
        return True
def link():
    return f"https://shop.test/reset/{secrets.token_urlsafe()} {time.ctime()}"
"""
LOSSES = "--faults", "request-lost,reply-lost"


def sender(code):
    return python(PRELUDE + code)


def surplus(books):
    """How many mails the server has beyond one for each recipient and text."""
    copies = Counter((to, content.partition(b"\r\n\r\n")[2]) for to, content in books.mails)
    return copies.total() - len(copies)


def test_the_books_of_a_real_server_agree_with_the_verdict_under_every_fault():
    with mail_server() as books:
        found = probe(books.url, sender("send('ann', 'nobody', 'bob')"), "--skip", "later")
    assert (counts(found), found["cannot_tell"]) == ({"duplicates": surplus(books)}, 0)
    failed = {case["fault"] for case in found["cases"] if case["findings"]}
    assert {"reply-lost", "commits-late", "error-after", "killed-after", "overlap"} <= failed
    assert failed.isdisjoint({"request-lost", "error-before", "throttled", "killed-before", "other-order"})


@pytest.mark.parametrize(
    ("code", "steps", "expected"),
    [
        ("if fails('ann', 'bob'): send('bob'); send('ann')", 1, {"duplicates": 2}),
        ("if fails('ann', 'bob', 'eve'): send('bob')", 1, {"duplicates": 1, "lost": 2}),
        ("if fails('ann'): send('ann', 'bob')\nelif fails('bob'): send('bob')", 2, {"duplicates": 2}),
        ("while fails('ann', text=link()): pass", 1, {"duplicates": 1}),
        ("for s in 'AB':\n while fails('ann', 'bob', subject=s): pass", 2, {"duplicates": 4}),
        (
            "for t in ('Reset', 'Join'):\n while fails('ann', text=f'{t} {link()}'): pass",
            2,
            {"duplicates": 2},
        ),
    ],
)
def test_a_step_is_a_message_for_each_recipient(code, steps, expected):
    found = probe("smtp", sender(code), *LOSSES)
    assert (len(found["steps"]), found["cannot_tell"]) == (steps, 0), told(found)
    assert counts(found) == expected
    assert len({step["label"] for step in found["steps"]}) == steps


def test_a_mail_to_somebody_else_is_no_resend():
    found = probe("smtp", sender("if fails('ann'): send('admin')"), "--faults", "reply-lost", "--depth", 1)
    assert not counts(found)


@pytest.mark.filterwarnings("ignore:Session.login_data")
@pytest.mark.parametrize("flags", [(), ("--upstream", "pay=stripe", "--intercept", "pay.test")])
def test_a_login_over_starttls_is_no_key_and_is_never_shown(tmp_path, flags):
    (secret := tmp_path / "secret").write_text(PASSWORD)
    command = sender(f"print(word := open({str(secret)!r}).read()); send('ann', password=word)")
    with mail_server(is_strict=True) as books:
        found = probe(f"mail={books.url}", command, *LOSSES, *flags)
    assert counts(found) == {"duplicates": surplus(books)} == {"duplicates": 1}
    assert found["steps"][0]["key"] is None
    assert PASSWORD not in str(found)


def test_curl_trusts_the_simulator():
    curl = "curl -sS --ssl-reqd -u shop:word {url} --mail-from a@x.test --mail-rcpt b@x.test -T -"
    found = probe("smtp", ["sh", "-c", f"printf 'Subject: {{run}}\\r\\n\\r\\nHi\\r\\n' | {curl}"], *LOSSES)
    assert [case["result"] for case in found["cases"]] == ["clean", "failed"]


@pytest.mark.parametrize(
    ("upstream", "code"), [("smtps", ""), ("smtp", "smtplib.SMTP_SSL('127.0.0.1', PORT, 'localhost')")]
)
def test_tls_from_the_first_byte_is_refused_in_one_line(upstream, code):
    done = cli("probe", "--upstream", upstream, "--", *sender(code))
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "STARTTLS" in done.stderr
