"""Our only way to a real service: it keeps to the safety rules, the rate, the budget and `Retry-After`."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from email.utils import mktime_tz, parsedate_tz

from irrevon_bench.destinations.real.file import DestinationFile
from irrevon_bench.drivers.guard import Guard, OverLimit
from irrevon_bench.drivers.real.calls import request_for
from irrevon_bench.drivers.wires.http.client import fetch
from irrevon_bench.drivers.wires.http.meaning import asked_by
from irrevon_bench.drivers.wires.http.messages import Origin, Request, Response

REMOTE_REQUESTS_PER_S = 5.0
LONGEST_RETRY_AFTER_S = 120
TIMEOUT_S = 30
_THROTTLED_TRIES = 6
Hold = Callable[[], AbstractContextManager[object]]


class Link:
    def __init__(self, file: DestinationFile, guard: Guard, *, allow_remote: bool) -> None:
        """Refuses at once a file that lacks a variable, holds a live key, or leads where it may not."""
        self.guard, self._allow_remote = guard, allow_remote
        self.is_read_back_proved = False  # it was seen to show a second effect; once is enough for a campaign
        self._free_s = 0.0  # when the next request may leave
        for call in file.calls():
            self.admit(*request_for(file, call, dict.fromkeys(("run", "key", "id"), "x")))
        self.is_remote = is_remote(file)
        self.requests_per_s = file.limits.requests_per_s or (
            REMOTE_REQUESTS_PER_S if self.is_remote else None
        )

    def admit(self, origin: Origin, request: Request) -> None:
        self.guard.inspect(asked_by(request))
        origin.require_allowed(allow_remote=self._allow_remote)

    async def take_turn(self, requests: int = 1) -> None:
        """Wait until these may leave together. Later ones wait the longer for it."""
        while (wait_s := self._free_s - time.monotonic()) > 0:
            await asyncio.sleep(wait_s)
        if self.requests_per_s:
            self._free_s = time.monotonic() + requests / self.requests_per_s

    async def fetch(
        self, origin: Origin, request: Request, *, is_write: bool = False, hold: Hold = nullcontext
    ) -> Response:
        """A 429 says that nothing was done, so the request goes again. All waiting is done inside `hold`."""
        for _ in range(_THROTTLED_TRIES):
            if self._free_s > time.monotonic():
                with hold():
                    await self.take_turn()
            else:
                await self.take_turn()
            if (response := await self.fetch_now(origin, request, is_write=is_write)).status != 429:
                break
        return response

    async def fetch_now(self, origin: Origin, request: Request, *, is_write: bool) -> Response:
        """One request, for a caller who has taken its turn."""
        if is_write:
            self.guard.spend_write()
        response = await fetch(origin, request, TIMEOUT_S)
        if response.status in (429, 503):
            wait_s = retry_after_s(response.header("Retry-After"), 1 if response.status == 429 else 0)
            if wait_s > LONGEST_RETRY_AFTER_S:
                raise OverLimit(f"the service asks for a pause of {wait_s:.0f} s; try again after that")
            self._free_s = max(self._free_s, time.monotonic() + wait_s)
        return response


def is_remote(file: DestinationFile) -> bool:
    return not all(request_for(file, call, {})[0].is_loopback for call in file.calls())


def retry_after_s(header: str, otherwise_s: float) -> float:
    """The header holds seconds, or a date in one of HTTP's three forms. One with no zone is in GMT."""
    if header.replace(".", "", 1).isdecimal():
        return float(header)
    try:
        return mktime_tz(date) - time.time() if (date := parsedate_tz(header)) else otherwise_s
    except (ValueError, OverflowError):
        return otherwise_s
