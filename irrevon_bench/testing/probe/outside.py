"""Puts into words where a program went, or tried to go, beside the proxy."""

from collections.abc import Iterator, Sequence

from irrevon_bench.drivers.processes.lookout import Lookout

NO_REQUEST = "no request reached the proxy; use {url}, --url-env, --port or --intercept"
_SHOWN = 5


def escape(lookout: Lookout, *, has_failed: bool) -> str | None:
    """A doubt if the program was kept from somewhere. It may have meant to write, and no trial saw that.

    What looks like the lookup of a name counts only if something `has_failed`, since it may be the cause.
    """
    perimeter, reasons = lookout.perimeter, []
    hosts = {peer: perimeter.intercepted_at(peer) for peer, idle in [*perimeter.blocked.items()] if not idle}
    if direct := [
        str(peer) if host == peer.host else f"{peer} ({host})" for peer, host in hosts.items() if host
    ]:
        reasons.append(
            f"the program ignored the proxy and tried {_some(direct)}, which was blocked; "
            "make its client follow https_proxy and http_proxy, or give it {url}"
        )
    if others := [str(peer) for peer, host in hosts.items() if not host]:
        reasons.append(
            f"the program ignored the proxy and tried {_some(others)}, which was blocked; "
            "name that host in --intercept and make its client follow the proxy, or move it to loopback"
        )
    if aimed := [
        str(peer)
        for peer, idle in [*perimeter.blocked.items()]
        if idle and (not perimeter.is_part_of_a_lookup(peer) or (has_failed and not hosts and peer.port))
    ]:
        reasons.append(
            f"the program aimed a UDP socket at {_some(aimed)}, which the fence of --intercept blocked; "
            "aim it at loopback, even if it sends nothing and only finds the machine's own address"
        )
    if perimeter.turned_away:
        reasons.append(
            f"the program tried {_some([*perimeter.turned_away])}, which was turned away; "
            "name that host in --intercept too"
        )
    return "; and ".join(reasons) or None


def with_escape(doubt: str | None, lookout: Lookout) -> str | None:
    """The probe's doubt, led by any attempt that was stopped, since that is the likely cause of the rest."""
    if not (stopped := escape(lookout, has_failed=bool(doubt))):
        return doubt
    return f"{stopped}. Besides, {doubt}" if doubt and NO_REQUEST not in doubt else stopped


def not_watched(lookout: Lookout) -> list[str]:
    """For the scope's list."""
    addresses = lookout.perimeter.not_watched
    return [f"its connections to {_some(addresses)}"] if addresses else []


def limits(lookout: Lookout) -> Iterator[str]:
    """Sentences for the scope, on what the list of addresses and the fence may have missed."""
    perimeter = lookout.perimeter
    if lookout.lacks:
        unfenced = "The program was not fenced in, and its" if perimeter.intercepted else "Its"
        yield f"{unfenced} connections were only sampled, so short ones were missed, as {lookout.lacks}."
    elif lookout.has_blind_spot:
        yield "The connections of some of its processes could not be seen."
    if lookout.has_cut_in:
        yield "A signal interrupted a call that waited for the fence, so a connection may have failed."
    aimed = [peer for peer, idle in [*perimeter.blocked.items()] if idle and peer.port]
    sorted_only = filter(perimeter.is_part_of_a_lookup, aimed)
    if unknown := [str(peer) for peer in sorted_only if not perimeter.intercepted_at(peer)]:
        yield f"Blocked: {_some(unknown)}, which may only have been part of a name's lookup."


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_SHOWN]) + (f" and {len(names) - _SHOWN} more" if names[_SHOWN:] else "")
