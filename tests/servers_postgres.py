"""A throwaway PostgreSQL on loopback, for tests and benchmarks."""

import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

_SETTINGS = ("fsync=off", "full_page_writes=off", "listen_addresses=127.0.0.1", "unix_socket_directories=")


def binaries() -> Path:
    """The folder of the server's programs. Debian keeps it off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    assert found, "install PostgreSQL's server"
    return Path(found).resolve().parent


@contextmanager
def postgres(password: str = "") -> Iterator[str]:
    """Start a server, and give the URL of its superuser `app`. With a password, it asks for SCRAM."""
    tools = binaries()
    with TemporaryDirectory(prefix="postgres-") as folder:
        how = {"cwd": folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # the server refuses to run as root
            shutil.chown(folder, "postgres")
            how["user"] = "postgres"
        Path(folder, "password").write_text(password or "unused")
        login = ["-U", "app", "--pwfile=password", "-A", "scram-sha-256" if password else "trust"]
        subprocess.run(
            [tools / "initdb", "-N", "-E", "UTF8", "--no-locale", *login, "data"], check=True, **how
        )
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = str(free.getsockname()[1])
        command = [tools / "postgres", "-D", "data", "-p", port, *(f"--{each}" for each in _SETTINGS)]
        ask, log = [tools / "pg_isready", "-q", "-h", "127.0.0.1", "-p", port], Path(folder, "log")
        with log.open("w") as errors, subprocess.Popen(command, stderr=errors, **how) as server:
            try:
                deadline_s = time.monotonic() + 60
                while subprocess.run(ask).returncode:
                    assert server.poll() is None, log.read_text()
                    assert time.monotonic() < deadline_s, log.read_text()
                    time.sleep(0.05)
                yield f"postgresql://app{password and ':' + password}@127.0.0.1:{port}/postgres"
            finally:
                server.send_signal(signal.SIGQUIT)  # at once, and its children too
