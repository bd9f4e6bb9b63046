"""`probe` on apprise's own command, which mails through STARTTLS and a login."""

import sys

import pytest
from mailing import PASSWORD, mail_server
from probing import counts, probe

pytestmark = [pytest.mark.services, pytest.mark.filterwarnings("ignore:Session.login_data")]
APPRISE = sys.executable, "-c", "from apprise.cli import main; main()", "--storage-mode", "memory"


def test_apprise_run_again_mails_twice_if_the_server_had_accepted():
    url = f"mailtos://shop:{PASSWORD}@{{host}}:{{port}}?from=shop@example.com&to=ann@example.com"
    command = [*APPRISE, "-t", "Your receipt", "-b", "Grüße, {run}", url]
    with mail_server(is_strict=True) as books:
        found = probe(books.url, command, "--faults", "error-before,reply-lost,killed-after")
    failed = {case["fault"] for case in found["cases"] if case["findings"]}
    assert (failed, counts(found)) == ({"reply-lost", "killed-after"}, {"duplicates": 2})
    assert len(books.mails) == 2 + found["trials"] + 2  # the fault-free runs, the trials and the duplicates
    assert PASSWORD not in str(found)
