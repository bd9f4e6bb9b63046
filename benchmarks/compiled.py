"""Would a compiled core pay? It compiles a copy of the package with mypyc, and times both in turns.

Each turn plays one seed of the default campaign, and both must give the same digest. It needs mypy and a C
compiler.

    python benchmarks/compiled.py [--turns N]
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

PACKAGE = Path(__file__).parents[1] / "irrevon_bench"
CORE = """
    drivers/scheduler drivers/log drivers/script drivers/upstream drivers/network drivers/simulated/simulation
    drivers/simulated/worker destinations/service oracle/checker oracle/ledger oracle/score
    oracle/judge support/draws
"""
TURN = """
import sys, tempfile, time
from pathlib import Path
from irrevon_bench.api import load_plan
from irrevon_bench.bench.campaign.runner import run_campaign
from irrevon_bench.drivers import wire

plan = load_plan(seeds=1, master_seed=sys.argv[1])
with tempfile.TemporaryDirectory() as folder:
    start = time.process_time()
    digest = run_campaign(plan, Path(folder))
    print(time.process_time() - start, digest, wire.__file__.endswith(".so"))
"""


def compile_copy(folder: Path) -> None:
    shutil.copytree(PACKAGE, folder / PACKAGE.name, ignore=shutil.ignore_patterns("__pycache__"))
    simulation = folder / PACKAGE.name / "drivers/simulated/simulation.py"
    # mypyc lets an attribute be deleted only if its class says so.
    declared = 'class Simulation:\n    __deletable__ = ["_upstream"]\n'
    simulation.write_text(simulation.read_text().replace("class Simulation:\n", declared))
    files = [f"{PACKAGE.name}/{module}.py" for module in CORE.split()]
    command = [sys.executable, "-m", "mypyc", "--ignore-missing-imports", *files]
    subprocess.run(command, cwd=folder, check=True, stdout=sys.stderr)


def turn(folder: Path, seed: int, *, is_compiled: bool) -> tuple[float, str]:
    command = [sys.executable, "-c", TURN, f"benchmark/{seed}"]
    seconds, digest, loaded = subprocess.check_output(command, cwd=folder, text=True).split()
    if loaded != str(is_compiled):
        sys.exit(f"the wrong copy was imported in {folder}")
    return float(seconds), digest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--turns", type=int, default=7)
    ratios = []
    turns = parser.parse_args().turns
    with TemporaryDirectory() as folder:
        compile_copy(Path(folder))
        for seed in range(turns):
            plain_s, digest = turn(PACKAGE.parent, seed, is_compiled=False)
            compiled_s, compiled_digest = turn(Path(folder), seed, is_compiled=True)
            if digest != compiled_digest:
                sys.exit(f"the compiled core gave other events in turn {seed}")
            ratios.append(plain_s / compiled_s)
    print(f"Compiled is {median(ratios):.2f} times as fast (from {min(ratios):.2f} to {max(ratios):.2f}).")


if __name__ == "__main__":
    main()
