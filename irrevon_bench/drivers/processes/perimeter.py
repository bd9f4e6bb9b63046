"""Where a program may connect under --intercept, and the record of where it tried to."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple, Self

_DNS_PORTS = (53, 5353, 5355)  # with multicast DNS and LLMNR
# The C library's own helpers for names and logs.
_SYSTEM_SOCKETS = ("/nscd/", "/run/systemd/", "/run/dbus/", "/run/avahi-daemon/", "/sss/pipes/", "/dev/log")
_SHARED = ("127.0.0.1", "::1")  # the program's own services listen here
_LOOKUP_S = 2
_MAX_PEERS = 200


class Peer(NamedTuple):
    host: str  # an IP address, or the path of a Unix socket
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
    reached: dict[Peer, None] = field(default_factory=dict)
    # With whether it may only have been a lookup, which aims a UDP socket at each address to sort them.
    blocked: dict[Peer, bool] = field(default_factory=dict)
    _names: dict[str, list[str]] = field(default_factory=dict)  # the intercepted hosts at each address
    _is_resolved: bool = False
    _asked: set[int] = field(default_factory=set)

    def admits(self, peer: Peer, *, is_fenced: bool, is_sent: bool = True) -> bool:
        """Decide on a peer, and note it. Without `is_sent`, a socket is only being aimed at it."""
        if self._is_expected(peer):
            return True
        is_idle = peer.is_datagram and not is_sent
        if is_fenced and peer.port is not None and (self.intercepted_at(peer) or not peer.is_local):
            if len(self.blocked) < _MAX_PEERS or all(self.blocked.values()):
                self.blocked[peer] = is_idle and self.blocked.get(peer, True)
            return False
        if not is_idle and len(self.reached) < _MAX_PEERS:
            self.reached[peer] = None
        return True

    def intercepted_at(self, peer: Peer) -> str | None:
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
        return sorted(str(peer) for peer in list(self.reached) if not self._is_expected(peer))

    def _is_expected(self, peer: Peer) -> bool:
        if peer.port is None:
            return any(part in peer.host for part in _SYSTEM_SOCKETS)
        return peer.port in _DNS_PORTS or (peer.host in _SHARED and peer.port in self.own_ports)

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
                self._names.setdefault(Peer.at(ip_address(address), 0).host, []).append(host)

        lookups = [threading.Thread(target=look_up, args=[host], daemon=True) for host in self.intercepted]
        for each in lookups:
            each.start()
        for each in lookups:  # a program waits meanwhile, so a slow answer counts only once it has come
            each.join(_LOOKUP_S / len(lookups))
