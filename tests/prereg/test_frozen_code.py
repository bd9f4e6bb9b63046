"""Stage B binds all the code that decides results, and a change anywhere else leaves a study alone."""

import ast
import json
import shutil
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest
from studies import Lab, succeeds
from support import assert_refused

import irrevon_bench
from irrevon_bench.prereg.study import frozen

PACKAGE = Path(irrevon_bench.__file__).parent
VERSIONS = "support/version.py"

# Prints the verdict, and every file that was imported or opened on the way to it.
RUN_AND_DECIDE = """
import json, sys
from pathlib import Path

opened = []
sys.addaudithook(lambda event, details: event == "open" and opened.append(str(details[0])))

from irrevon_bench.bench.campaign.runner import run_campaign
from irrevon_bench.bench.results.analysis import analyze
from irrevon_bench.bench.results.dataset import load
from irrevon_bench.prereg.plan.file import load_plan

folder, settings = Path(sys.argv[1]), json.loads(sys.argv[2])
run_campaign(load_plan(trials=1, confirmatory_trials=1, **settings), folder)
verdict = analyze(load(folder)).decision.verdict
imported = [getattr(module, "__file__", None) or "" for module in list(sys.modules.values())]
print(json.dumps([verdict, imported + [name for name in opened if "__pycache__" not in name]]))
"""


def files_used(folder, **settings):
    command = [sys.executable, "-c", RUN_AND_DECIDE, folder, json.dumps(settings)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    verdict, names = json.loads(succeeds(done))
    paths = [path for path in map(Path, names) if path.is_relative_to(PACKAGE)]
    return verdict, {path.relative_to(PACKAGE).as_posix() for path in paths}


def imports_of(name):
    """The files of the package that one of its files can import, even inside a function."""
    package, modules = ".".join(("irrevon_bench", *Path(name).parent.parts)), []
    for node in ast.walk(ast.parse((PACKAGE / name).read_bytes())):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            modules += [source, *(f"{source}.{alias.name}" for alias in node.names)]
    stems = [Path(*module.split(".")[1:]) for module in modules if module.startswith("irrevon_bench.")]
    candidates = [path for stem in stems for path in (stem.with_suffix(".py"), stem / "__init__.py")]
    return {path.as_posix() for path in candidates if (PACKAGE / path).is_file()}


def test_every_entry_of_the_list_exists():
    assert [entry for entry in frozen.DECIDES_RESULTS if not frozen.file_hashes([entry])] == []


@pytest.mark.ci
def test_a_simulated_campaign_is_run_and_decided_by_listed_files_alone(tmp_path):
    verdict, used = files_used(tmp_path / "c", seeds=5, cells="c2/irreversible/*,*/irreversible/resynthesis")
    assert verdict != "insufficient-data"
    assert {"fixtures/pool.toml", "support/draws.py", "prereg/analysis/verdict.py"} <= used
    assert used - set(frozen.code_hashes()) == {VERSIONS}


@pytest.mark.ci  # it takes the machine's one lock for live campaigns
@pytest.mark.usefixtures("live_turn")
def test_a_live_campaign_is_run_and_decided_by_listed_files_alone(tmp_path):
    _, used = files_used(tmp_path / "c", driver="live", seeds=1, arms="R", cells="c2/irr*/response-lost")
    assert "drivers/live/arm_worker.py" in used
    assert used - set(frozen.code_hashes()) == {VERSIONS}


def test_no_listed_file_can_import_an_unlisted_one():
    """This reaches what the runs above do not see: rare branches, and the live driver's own processes."""
    listed = set(frozen.code_hashes())
    imported = set().union(*(imports_of(name) for name in listed if name.endswith(".py")))
    assert imported - listed == {VERSIONS}


def test_the_version_numbers_hold_no_code():
    for statement in ast.parse((PACKAGE / VERSIONS).read_bytes()).body:
        assert isinstance(statement.value, ast.Constant)


def test_editing_a_listed_file_breaks_a_study_and_editing_any_other_does_not(tmp_path, monkeypatch):
    copy = shutil.copytree(PACKAGE, tmp_path / "package", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(frozen, "_PACKAGE", copy)
    lab = Lab(tmp_path).to_stage_b()

    def edit(path):
        path.write_bytes(path.read_bytes() + b"\n# edited\n")

    free = ["cli/*.py", "views/**/*.*", "testing/**/*.py", "bench/hunt/*.py", "oracle/cause/*.py", VERSIONS]
    for pattern in [*free, "fixtures/scenarios/incidents/*.toml"]:
        paths = list(copy.glob(pattern))
        assert paths, pattern
        for path in paths:
            edit(path)
    succeeds(lab.status())

    code = ["support/draws.py", "ports.py", "baselines/r.py", "oracle/score.py", "bench/results/dataset.py"]
    for name in [*code, "fixtures/pool.toml", "baselines/meaning/scores.jsonl"]:
        edit(copy / name)
        assert_refused(lab.confirm(), "frozen content has changed", name, code=1)
        shutil.copy(PACKAGE / name, copy / name)
    assert json.loads(succeeds(lab.confirm()))["evidence"] == "confirmatory"
