"""Everything in `irrevon_bench.api`. Run it beside the samples."""

from pathlib import Path

from irrevon_bench.api import IrrevonError, analyze, load_plan, run

stored = analyze("finished")
counted = analyze(source=Path("counts.csv"))

plan = load_plan(seeds=1, trials=2, confirmatory_trials=2, arms=["B0", "R"], cells=["c2/irreversible/re*"])
fresh = run(plan=plan, out=Path("runs/small"), jobs=1)
overridden = load_plan(path=Path("plan.toml"), seeds=7)

try:
    load_plan(seeds=0)
except IrrevonError as error:
    refusal = error
