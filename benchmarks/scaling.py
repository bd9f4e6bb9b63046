"""How time and memory grow with jobs, seeds and trials a run. Each figure is a ratio within this run.

python benchmarks/scaling.py [--seeds N]
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from irrevon_bench.views.text.layout import table


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float  # of the largest process


def cost(*arguments: object) -> Cost:
    """Of the real command, its start and its child processes included."""
    command, start = [sys.executable, "-m", "irrevon_bench", *map(str, arguments)], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"exit {process.returncode}: {' '.join(command)}")
    peak_kb = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak_kb / 1024)


def commands(folder: Path, seeds: int) -> dict[str, Cost]:
    return {
        "run": cost("run", "--seeds", seeds, "--jobs", 2, "--out", folder),
        "analyze": cost("analyze", folder),
        "verify": cost("verify", folder, "--jobs", 2),
        "export": cost("export", folder),
        "report": cost("report", folder, "--out", folder / "report.html"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=10, help="of the smaller campaign")
    seeds = parser.parse_args().seeds
    with TemporaryDirectory() as name:
        root = Path(name)
        alone = cost("run", "--seeds", seeds, "--jobs", 1, "--out", root / "alone")
        small = commands(root / "small", seeds)
        speed_up = alone.wall_s / small["run"].wall_s
        print(
            f"Two jobs against one: {speed_up:.2f} ({small['run'].wall_s:.1f} s, {alone.wall_s:.1f} s)",
            flush=True,
        )

        # The same number of trials, so that the cost of starting is the same.
        cells = "--cells", "c2/irreversible/*", "--jobs", 1
        short = cost("run", *cells, "--seeds", 10, "--trials", 10 * seeds, "--out", root / "short")
        long = cost("run", *cells, "--seeds", 1, "--trials", 100 * seeds, "--out", root / "long")
        print(f"A trial's cost at ten times the trials a run: {long.cpu_s / short.cpu_s:.2f}", flush=True)

        large = commands(root / "large", 10 * seeds)
    rows = [
        [
            "command",
            f"s, {seeds} seeds",
            f"s, {10 * seeds}",
            "ratio",
            f"MB, {seeds}",
            f"MB, {10 * seeds}",
            "ratio",
        ]
    ]
    for command, one in small.items():
        ten = large[command]
        times = f"{one.wall_s:.1f} {ten.wall_s:.1f} {ten.wall_s / one.wall_s:.1f}"
        rows.append(
            f"{command} {times} {one.peak_mb:.0f} {ten.peak_mb:.0f} {ten.peak_mb / one.peak_mb:.2f}".split()
        )
    print("\n".join(table(rows)))


if __name__ == "__main__":
    main()
