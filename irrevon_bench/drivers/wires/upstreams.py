"""From what the user typed to open wires, and every way in which the program learns their addresses."""

import re
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field

from irrevon_bench.drivers.processes.service import Readiness
from irrevon_bench.drivers.wires.base import Front, Wire
from irrevon_bench.drivers.wires.http import client
from irrevon_bench.drivers.wires.http.messages import Origin
from irrevon_bench.drivers.wires.http.wire import SCHEMES, HttpWire
from irrevon_bench.support.errors import InputError, named, unknown

# By what an upstream begins with: a URL's scheme, or the name of a simulated service.
WIRES: dict[str, type[Wire]] = dict.fromkeys(SCHEMES, HttpWire)
_NAMED = re.compile(r"([\w-]+)=(.*)", re.DOTALL)
_URL = re.compile(r"\{url(?::([\w-]*))?\}")


@dataclass
class Upstreams:
    """The upstreams of one run, by name. One that was given no name has the empty one."""

    make: Callable[[type[Wire]], Wire]
    stack: AsyncExitStack  # closes the wires
    fronts: dict[str, Front] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)  # for the program
    _wires: dict[type[Wire], Wire] = field(default_factory=dict)

    @property
    def notes(self) -> list[str]:
        return [note for wire in self._wires.values() for note in wire.notes]

    async def open(
        self, typed: Sequence[str], port: int, hosts: Sequence[str], url_env: Sequence[str]
    ) -> None:
        """Open a wire for each upstream. The first listens on `port`."""
        for each in map(str.strip, typed):
            name, url = found.groups() if (found := _NAMED.fullmatch(each)) else ("", each)
            if name in self.fronts:
                raise InputError("give each of several upstreams a name of its own, as in --upstream pay=URL")
            if url.isalpha() and url.lower() not in WIRES:
                raise InputError(unknown("upstream", url, [*WIRES]))
            wire = self._wire(WIRES.get(url.lower().partition(":")[0], HttpWire))
            self.fronts[name] = front = await wire.open(name, url, 0 if self.fronts else port)
            self.variables |= front.variables
            if name:
                self.variables[f"IRREVON_URL_{name.upper().replace('-', '_')}"] = front.url
        for each in ["IRREVON_URL", *url_env] if self.fronts else url_env:
            variable, _, name = each.partition("=")
            if not variable.isidentifier():
                raise InputError(f"--url-env takes a variable's name, or VARIABLE=UPSTREAM, not {each!r}")
            self.variables[variable] = self._front(name).url
        if hosts:
            self.variables |= await self._wire(HttpWire).intercept(hosts)

    def filled(self, text: str) -> str:
        """Put the addresses in place of {url} and {url:NAME}."""
        return _URL.sub(lambda found: self._front(found[1]).url, text)

    def _front(self, name: str | None) -> Front:
        if not self.fronts:
            raise InputError("{url} and --url-env need an --upstream")
        return named("upstream", self.fronts, name)

    def _wire(self, kind: type[Wire]) -> Wire:
        if kind not in self._wires:
            self._wires[kind] = self.make(kind)
            self.stack.push_async_callback(self._wires[kind].close)
        return self._wires[kind]


def readiness(typed: str | None) -> Readiness | None:
    """How to ask whether the service of --start is up, from the port or URL of --ready."""
    return None if typed is None else client.readiness(typed)


def ready_ports(typed: str | None) -> list[int]:
    """The port that --ready names, if it was given."""
    return [] if typed is None else [int(typed) if typed.isdecimal() else Origin.of(typed).port]
