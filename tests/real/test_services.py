"""`conform` and a small campaign on each real service, and `conform` on published middlewares."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import cli

EXAMPLES = Path(__file__).parents[2] / "examples"
pytestmark = pytest.mark.services


@pytest.mark.parametrize(
    ("name", "tier", "duplicates"), [("synapse", "c1", False), ("gitea", "c2", True), ("mailpit", "c3", True)]
)
def test_a_service_is_measured_and_played_against(services, tmp_path, name, tier, duplicates):
    file, out = tmp_path / "measured.toml", tmp_path / "out"
    done = cli("conform", EXAMPLES / "services" / f"{name}.toml", "--save", file, "--json", env=services)
    assert (done.returncode, json.loads(done.stdout)["tier"]) == (0, tier), done.stdout
    size = ["--seeds", 1, "--trials", 2, "--arms", "B5,R", "--cells", "*/crash-after-effect"]
    done = cli("run", "--destination", file, *size, "--out", out, "--json", env=services)
    found = json.loads(done.stdout)
    assert (found["service"]["name"].lower(), found["runs"]["valid"]) == (name, 2)
    assert found["service"]["version"]
    counts = [line.split(",") for line in cli("export", out).stdout.splitlines()]
    column = counts[0].index("duplicates")
    assert {row[0]: int(row[column]) > 0 for row in counts[1:]} == {"B5": duplicates, "R": False}
    assert cli("verify", out).returncode == 0
    stored = file.read_bytes() + (out / "campaign.sqlite").read_bytes()
    assert not any(value.encode() in stored for key, value in services.items() if key.endswith("TOKEN"))


def test_a_published_middleware_does_what_the_docs_say(tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = ["sh", EXAMPLES / "conform/middlewares/run.sh", tmp_path, "fastapi", "--json"]
    done = subprocess.run(
        command, env={**os.environ, "PATH": path}, capture_output=True, text=True, timeout=600
    )
    rows = [
        line.split(" | ") for line in (EXAMPLES.parent / "docs/how-to/conform.md").read_text().splitlines()
    ]
    said = {row[0].strip("| `"): row[2][:4] for row in rows if len(row) == 4 and row[0].startswith("| `")}
    assert {name: json.loads(done.stdout)["checks"][name]["result"] for name in said} == said
    assert len(said) == 8
