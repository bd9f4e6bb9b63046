"""A real `irrevon-bench serve` process, for the tests that talk to one."""

import os
import subprocess
from contextlib import contextmanager

from support import COMMAND


class Served:
    def __init__(self, process):
        self.process = process
        self.url = process.stdout.readline().strip()
        assert self.url.startswith("http://127.0.0.1:"), process.stderr.read()

    def line(self):
        """Wait for the next line of its log."""
        return self.process.stdout.readline().strip()

    def stop(self):
        """End it, and return the rest of its log."""
        self.process.terminate()
        lines = self.process.stdout.read().splitlines()
        assert (self.process.wait(30), self.process.stderr.read()) == (0, "")
        return [line.strip() for line in lines]


@contextmanager
def served(*flags):
    command = [*COMMAND, "serve", "--port", "0", *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env={**os.environ, "PYTHONUNBUFFERED": ""}, **pipes) as process:
        try:
            yield Served(process)
        finally:
            process.kill()
