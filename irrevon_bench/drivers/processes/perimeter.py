"""Where a program may connect under --intercept, and the record of where it tried to."""

import re
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from typing import NamedTuple, Self

_MULTICAST_DNS = {("224.0.0.251", 5353), ("ff02::fb", 5353), ("224.0.0.252", 5355), ("ff02::1:3", 5355)}
# To sort a name's addresses, a lookup aims a UDP socket at each, on the port that was asked for or on these.
_SORTING_PORTS = (0, 9, 53, 65535)
# The C library's own helpers for names and logs.
_SYSTEM_SOCKETS = ("/nscd/", "/run/systemd/", "/run/dbus/", "/run/avahi-daemon/", "/sss/pipes/", "/dev/log")
_SHARED = ("127.0.0.1", "::1")  # the program's own services listen here
_LOOKUP_S = 2
_MAX_PEERS = 200


class Address(NamedTuple):
    host: str  # an IP address, the path of a Unix socket, or @ and the name of an abstract one
    port: int | None = None
    is_datagram: bool = False

    @classmethod
    def at(cls, address: IPv4Address | IPv6Address, port: int, *, is_datagram: bool = False) -> Self:
        """One spelling for each address. To connect to 0.0.0.0 or :: is to connect to loopback."""
        address = getattr(address, "ipv4_mapped", None) or address
        return cls(
            _SHARED[address.version == 6] if address.is_unspecified else str(address), port, is_datagram
        )

    @property
    def is_local(self) -> bool:
        return self.port is None or ip_address(self.host).is_loopback

    def __str__(self) -> str:
        if self.port is None:
            return self.host
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}{'/udp' * self.is_datagram}"


@dataclass
class Perimeter:
    """The wires say what is theirs, and the lookout asks about each peer from a thread of its own."""

    own_ports: set[int] = field(default_factory=set)  # on loopback: the proxy's, and the --start server's
    intercepted: dict[str, set[int]] = field(default_factory=dict)  # the ports that each is known to have
    turned_away: dict[str, None] = field(default_factory=dict)  # what may have been writes, by the proxy
    # Both say of each peer whether a UDP socket was only aimed at it. What that one then sends is not seen.
    reached: dict[Address, bool] = field(default_factory=dict)
    blocked: dict[Address, bool] = field(default_factory=dict)
    _names: dict[str, list[str]] = field(default_factory=dict)  # the intercepted hosts at each address
    _is_resolved: bool = False
    _asked: set[int] = field(default_factory=set)

    def admits(self, peer: Address, *, is_fenced: bool, is_sent: bool = True, is_listed: bool = True) -> bool:
        """Decide on a peer, and note it. Without `is_sent`, a socket is only being aimed at it."""
        if self._is_expected(peer):
            return True
        is_idle = peer.is_datagram and not is_sent
        if is_fenced and peer.port is not None and (self.intercepted_at(peer) or not peer.is_local):
            if len(self.blocked) < _MAX_PEERS or all(self.blocked.values()):
                self.blocked[peer] = is_idle and self.blocked.get(peer, True)
            return False
        if is_listed and len(self.reached) < _MAX_PEERS:
            self.reached[peer] = is_idle and self.reached.get(peer, True)
        return True

    def is_part_of_a_lookup(self, peer: Address) -> bool:
        """Whether a UDP socket was only aimed at it, on a port that the lookup of a name would explain."""
        seen = self.reached | self.blocked
        asked_for = {each.port for each in seen if not each.is_datagram}.union(*self.intercepted.values())
        return seen[peer] and (peer.port in _SORTING_PORTS or peer.port in asked_for)

    def intercepted_at(self, peer: Address) -> str | None:
        """The intercepted host that this is. On 127.0.0.1, only a port can tell it from other services."""
        self._resolve()
        names = self._names.get(peer.host, [])
        return next((n for n in names if peer.host not in _SHARED or peer.port in self.intercepted[n]), None)

    def claim(self, serves: Callable[[int], bool]) -> None:
        """Ask, once for each port on loopback that was reached, whether the program itself serves it."""
        ports = {peer.port for peer in list(self.reached) if peer.port and peer.is_local} - self._asked
        self._asked |= ports
        self.own_ports.update(filter(serves, ports))

    @property
    def not_watched(self) -> list[str]:
        others = (peer for peer in list(self.reached) if not self._is_expected(peer))
        return sorted(str(peer) for peer in others if not self.is_part_of_a_lookup(peer))

    def _is_expected(self, peer: Address) -> bool:
        if peer.port is None:
            return any(part in peer.host for part in _SYSTEM_SOCKETS)
        is_dns = (peer.port == 53 and peer.host in _resolvers()) or peer[:2] in _MULTICAST_DNS
        return is_dns or (peer.host in _SHARED and peer.port in self.own_ports)

    def _resolve(self) -> None:
        """Look the hosts up at the first need, which a program that only uses the proxy never brings."""
        if self._is_resolved:
            return
        self._is_resolved = True

        def look_up(host: str) -> None:
            addresses = set(_SHARED if f".{host}".endswith(".localhost") else ())  # curl asks nobody
            with suppress(OSError):
                addresses = addresses or {str(each[4][0]) for each in socket.getaddrinfo(host, None)}
            for address in addresses:
                self._names.setdefault(Address.at(ip_address(address), 0).host, []).append(host)

        lookups = [threading.Thread(target=look_up, args=[host], daemon=True) for host in self.intercepted]
        for each in lookups:
            each.start()
        for each in lookups:  # a program waits meanwhile, so a slow answer counts only once it has come
            each.join(_LOOKUP_S / len(lookups))


@cache
def _resolvers() -> set[str]:
    """The name servers of this machine. With none configured, the C library asks loopback."""
    text, hosts = "", set()
    with suppress(OSError):
        text = Path("/etc/resolv.conf").read_text(errors="replace")
    for address in re.findall(r"^nameserver[ \t]+([\da-fA-F.:]+)", text, re.MULTILINE):
        with suppress(ValueError):
            hosts.add(Address.at(ip_address(address), 53).host)
    return hosts or set(_SHARED)
