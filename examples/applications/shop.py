"""A Django shop whose Celery worker charges each order. FORM is `broken` or `sound`.

Run: python shop.py migrate|work|relay, or python shop.py checkout ORDER
It needs DATABASE_URL, REDIS_URL and PAY_URL. It sends no mail, since no program can send one exactly once.
"""

import json
import os
import sys
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import django
from celery import Celery
from django.conf import settings
from django.db import connection, models, transaction

IS_SOUND = os.environ["FORM"] == "sound"

url = urlsplit(os.environ["DATABASE_URL"])
login = {"HOST": url.hostname, "PORT": url.port, "USER": url.username, "PASSWORD": url.password or ""}
settings.configure(
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "NAME": url.path[1:], **login}}
)
django.setup()

app = Celery("shop", broker=os.environ["REDIS_URL"])
app.conf.task_acks_late = True
# A dead worker's job comes back in about four seconds. By default that takes an hour.
app.conf.broker_transport_options = {
    "visibility_timeout": 4,
    "unacked_restore_interval": 0.5,
    "unacked_restore_throttle": 1,
    "unacked_mutex_expire": 1,
}


class Order(models.Model):
    ref = models.TextField(unique=IS_SOUND)
    cents = models.IntegerField(default=500)

    class Meta:
        app_label = "shop"


class Outbox(models.Model):
    """An order that is still to be charged."""

    ref = models.TextField()

    class Meta:
        app_label = "shop"


@app.task(autoretry_for=[Exception], default_retry_delay=0.2)
def charge(ref: str) -> None:
    body = json.dumps({"order": ref}).encode()
    key = {"Idempotency-Key": ref} if IS_SOUND else {}
    with urlopen(Request(os.environ["PAY_URL"] + "/charges", body, key), timeout=10) as reply:
        json.load(reply)
    if IS_SOUND:  # only now, since the broker may lose a job whose worker dies as it takes it
        Outbox.objects.filter(ref=ref).delete()


def checkout(ref: str) -> None:
    with transaction.atomic():
        _, is_new = Order.objects.get_or_create(ref=ref)
        if is_new and IS_SOUND:
            Outbox.objects.create(ref=ref)
    if is_new:
        charge.delay(ref)


def relay() -> None:
    """Queue whatever is still to be charged, and exit 0 only if there was nothing. Run it on a timer."""
    pending = list(Outbox.objects.values_list("ref", flat=True))
    for ref in pending:
        charge.delay(ref)
    sys.exit(bool(pending))


def migrate() -> None:
    with connection.schema_editor() as editor:
        editor.create_model(Order)
        editor.create_model(Outbox)


def work() -> None:
    app.worker_main(["worker", "--pool=threads", "--concurrency=2", "--without-mingle", "--without-gossip"])


if __name__ == "__main__":
    {each.__name__: each for each in (checkout, relay, migrate, work)}[sys.argv[1]](*sys.argv[2:])
