"""Programs that a judge could get wrong. Run: awkward.py NAME [ARGUMENT...]"""

import fcntl
import json
import os
import sys
import time
import uuid
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HOST, RUN, STATE = os.environ["IRREVON_URL"][7:], os.getenv("IRREVON_RUN"), Path(os.environ["IRREVON_STATE"])
FAILURES = (OSError, HTTPException)


def call(path, body=None, key=None, header="Idempotency-Key"):
    http = HTTPConnection(HOST)
    headers = {"Content-Type": "application/json"} | ({header: key} if key else {})
    http.request("GET" if body is None else "POST", path, body and json.dumps(body), headers)
    if (reply := http.getresponse()).status >= 300:
        raise OSError(reply.status)
    return json.loads(reply.read() or "null")


def pay(path="/payments", key=None, header="Idempotency-Key"):
    made_from = {"order": RUN, "uuid": str(uuid.uuid4()), "day": f"{RUN}-{time.strftime('%F')}"}
    call(path, {"order": RUN}, made_from.get(key, key), header)


def pay_then_notify():
    pay()
    call("/notices", {"order": RUN, "notice": "sent"}, f"{RUN}-notice")


def pay_then_note(folder):
    pay()
    Path(folder, RUN).touch()


def pay_twice():
    for half in "ab":
        pay(key=RUN + half)


def bills_lines(key):
    """The broken forms key each line by the order alone, or by its place among those that are left."""
    for place, line in enumerate(each for each in ("ink", "pen") if not (STATE / each).exists()):
        call(
            "/lines",
            {"order": RUN, "line": line},
            RUN + {"order": "", "place": str(place), "line": line}[key],
        )
        (STATE / line).touch()


def fails_over(after):
    try:
        pay(key="order")
    except FAILURES as error:
        if after == "429" != str(error):
            raise
        pay("/elsewhere", "order")


def apologises():
    if (STATE / "tried").exists():
        pay("/credits")
    (STATE / "tried").touch()
    pay(key="order")


def get_then_pay(path):
    call(f"{path}?order={RUN}")
    pay(key="order")


def sign_in_then_pay():
    call("/sessions", {"user": "till"})
    pay(key="order")


def makes_its_own_order(given=None):
    call("/payments", {"order": (order := given or str(uuid.uuid4()))}, order)


def counts_attempts(key=None):
    for attempt in range(3):
        try:
            return call("/refunds", {"order": RUN, "attempt": attempt, "at": time.time()}, key and RUN)
        except FAILURES:
            continue
    return sys.exit(1)


def retries_after_its_exit(key=None):
    try:
        pay(key=key)
    except FAILURES:
        if not os.fork():
            os.setsid()
            os.closerange(0, 3)
            time.sleep(0.4)
            pay(key=key)


def waits_and_looks(wait_s, *collections):
    fcntl.flock(os.open(STATE / "lock", os.O_CREAT), fcntl.LOCK_EX)
    for name in collections:
        if (STATE / name).exists():
            time.sleep(float(wait_s))
            if call(f"/{name}?reference={RUN}")["data"]:
                continue
        (STATE / name).touch()
        call(f"/{name}", {"reference": RUN})


def answers_a_chat(mode):
    """A watchdog posts an answer when the draft is slow. Only the mended form remembers that it did."""
    began = time.monotonic()
    call("/drafts", {"prompt": RUN})
    for _ in range(2 if mode == "broken" and time.monotonic() - began > 0.7 else 1):
        call("/answers", {"order": RUN})


def sends_a_batch(regroup):
    """Its second start sends the items one by one: all of them, or only those that are missing."""
    items = [{"line": f"{RUN}-{name}"} for name in ("ink", "pen", "pad")]
    if not (STATE / "tried").exists():
        (STATE / "tried").touch()
        call("/batch", {"items": items})
        return
    for item in items[::-1]:
        if regroup == "all" or not call(f"/batch?q={item['line']}"):
            call("/batch", {"items": [item]})


def shuffles():
    for name in sorted(["holds", "labels", "mails"], key=lambda _: os.urandom(4)):
        pay(f"/{name}", None if name == "labels" else f"{RUN}-{name}")


def shares_a_file(folder, mode):
    """The broken form keeps the current order in a file that all orders share."""
    current = Path(folder, "current" if mode == "broken" else RUN)
    current.write_text(RUN)
    pay("/holds", f"{RUN}-hold")
    call("/payments", {"order": current.read_text()})


def enqueue(folder):
    Path(folder, f"{RUN}.new").touch()


def work(folder, key=None):
    """A job that a dead worker had taken stays taken, until `requeue` gives it back."""
    while True:
        for job in Path(folder).glob("*.new"):
            job = job.rename(job.with_suffix(".taken"))
            call("/payments", {"order": job.stem}, key and job.stem)
            job.unlink()
        time.sleep(0.02)


def requeue(folder):
    time.sleep(0.3)
    for job in Path(folder).glob("*.taken"):
        job.rename(job.with_suffix(".new"))
    sys.exit(any(Path(folder).iterdir()))


def work_with_a_lease(folder, lease_s):
    """A job that a dead worker had taken comes back when its lease ends."""
    while True:
        for job in Path(folder).iterdir():
            if job.suffix == ".new" or time.time() - job.stat().st_mtime > float(lease_s):
                (job := job.rename(job.with_suffix(".taken"))).touch()
                call("/payments", {"order": job.stem})
                job.unlink()
        time.sleep(0.02)


def receives_hooks(port, memory):
    """It remembers the events that it has handled, in a file or only in its process."""
    handled = set()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            if not ((order := self.path[1:]) in handled or (STATE / order).exists()):
                call("/payments", {"order": order})
                (STATE / order).touch() if memory == "file" else handled.add(order)
            self.send_response(204)
            self.end_headers()

    ThreadingHTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()


def uploads():
    upload = call("/uploads", {"name": RUN})["id"]
    call(f"/uploads/{upload}/complete", {"parts": 1}, f"{upload}-done")


globals()[sys.argv[1]](*sys.argv[2:])
