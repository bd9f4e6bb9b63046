"""Messages a second to an aiosmtpd server, directly and through the SMTP wire. Run: python smtp.py

The client, the wire and the server each have a process, as they do in a probe.
"""

import asyncio
import multiprocessing
import smtplib
import socket
import time
from concurrent.futures import ProcessPoolExecutor
from urllib.parse import urlsplit

from aiosmtpd.handlers import Sink
from aiosmtpd.smtp import SMTP

from irrevon_bench.drivers.processes.reaper import Workspace, reaped
from irrevon_bench.drivers.processes.supervisor import Supervisor
from irrevon_bench.drivers.wires.base import Exchange
from irrevon_bench.drivers.wires.smtp import SmtpWire

MESSAGE = b"Subject: Your receipt\r\n\r\n" + b"Thank you for your order, which is on its way.\r\n" * 20
_SPAWN = multiprocessing.get_context("spawn")


def rates(seconds: float) -> tuple[float, float]:
    """Messages a second on one connection: directly, and through the wire with no fault."""
    with socket.create_server(("127.0.0.1", 0)) as listener, reaped() as workspace:
        (server := _SPAWN.Process(target=_serve, args=[listener], daemon=True)).start()
        try:
            return asyncio.run(_measure(listener.getsockname()[1], seconds, workspace))
        finally:
            server.kill()
            server.join()


async def _measure(port: int, seconds: float, workspace: Workspace) -> tuple[float, float]:
    async def pass_on(exchange: Exchange) -> None:
        assert exchange.asked.fields  # a trial reads every message
        await exchange.relay()

    wire, loop = SmtpWire(pass_on, print, Supervisor(workspace.environment)), asyncio.get_running_loop()
    try:
        with ProcessPoolExecutor(1, _SPAWN) as client:
            direct = await loop.run_in_executor(client, _send, port, seconds)
            front = await wire.open("", f"smtp://127.0.0.1:{port}", 0)
            return direct, await loop.run_in_executor(client, _send, urlsplit(front.url).port, seconds)
    finally:
        await wire.close()


def _serve(listener: socket.socket) -> None:
    loop = asyncio.new_event_loop()
    loop.run_until_complete(
        loop.create_server(lambda: SMTP(Sink(), hostname="localhost", loop=loop), sock=listener)
    )
    loop.run_forever()


def _send(port: int, seconds: float) -> float:
    with smtplib.SMTP("127.0.0.1", port, "localhost") as link:
        link.ehlo()
        sent, began_s = 0, time.monotonic()
        while (took_s := time.monotonic() - began_s) < seconds:
            link.sendmail("shop@example.test", ["ann@example.test"], MESSAGE)
            sent += 1
    return sent / took_s


if __name__ == "__main__":
    direct, through = rates(3)
    print(f"directly {direct:,.0f}/s, through the wire {through:,.0f}/s, ratio {through / direct:.2f}")
