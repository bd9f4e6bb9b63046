"""Runs a command in a network of its own, where stand-ins for the real hosts note whoever reaches them.

Nothing can leave that network, even if the fence under test fails.
"""

import json
import select
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

REAL, OTHER, NEAR = "192.0.2.7", "192.0.2.8", "127.0.0.2"
_HOSTS = f"127.0.0.1 localhost\n{REAL} pay.test\n{OTHER} other.test\n{NEAR} near.test\n"
_PORTS = 80, 443, 1025
_UNPRIVILEGED = ["unshare", "--map-user=1000", "--map-group=1000"]


def on_an_island(command, *, is_root=False, **options):
    """The finished command, and every address that it reached."""
    words = [
        "unshare",
        "-rnm",
        sys.executable,
        __file__,
        *([] if is_root else _UNPRIVILEGED),
        *map(str, command),
    ]
    done = subprocess.run(words, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    status, stdout, reached = json.loads(done.stdout)
    return subprocess.CompletedProcess(command, status, stdout, done.stderr), reached


def _main():
    with tempfile.TemporaryDirectory() as folder:
        (hosts := Path(folder, "hosts")).write_text(_HOSTS)
        (resolvers := Path(folder, "resolv.conf")).write_text("nameserver 127.0.0.53\n")
        setup = f"ip link set lo up; ip addr add {REAL} dev lo; ip addr add {OTHER} dev lo"
        script = f"PATH=$PATH:/usr/sbin; {setup}; mount --bind '{hosts}' /etc/hosts"
        script += f"; mount --bind '{resolvers}' /etc/resolv.conf"
        subprocess.run(["sh", "-ec", script], check=True)
        places = [(host, port) for host in (REAL, OTHER, NEAR, "127.0.0.1") for port in _PORTS]
        standing = [socket.create_server(place) for place in places]
        standing.append(socket.socket(type=socket.SOCK_DGRAM))
        standing[-1].bind((OTHER, 8125))
        reached = set()
        with Path(folder, "out").open("w+") as out, subprocess.Popen(sys.argv[1:], stdout=out) as process:
            while (ready := select.select(standing, [], [], 0.05)[0]) or process.poll() is None:
                for each in ready:
                    reached.add("{}:{}".format(*each.getsockname()))
                    each.recv(1) if each.type == socket.SOCK_DGRAM else each.accept()[0].close()
            out.seek(0)
            print(json.dumps([process.returncode, out.read(), sorted(reached)]))


if __name__ == "__main__":
    _main()
