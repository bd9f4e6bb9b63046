"""A real Redis server on loopback, which keeps nothing on disk."""

import socket
import subprocess
import tempfile
from contextlib import contextmanager


@contextmanager
def redis_server(*flags):
    """Yields its URL, `redis://127.0.0.1:PORT/0`. The flags go to redis-server."""
    for _ in range(3):  # another process may take the port between our look and the server's start
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", *flags]
        with (
            tempfile.TemporaryDirectory() as folder,
            subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server,
        ):
            try:
                if any("ready to accept" in line.lower() for line in server.stdout):
                    yield f"redis://127.0.0.1:{port}/0"
                    return
            finally:
                server.kill()
    raise RuntimeError("redis-server did not start")
