"""What 0.1.0 stored still opens, and the commands give the answers about it that they gave."""

import csv
import gzip
import json
import tomllib
from hashlib import sha256
from pathlib import Path

import pytest
from transcripts import ANY, assert_holds, play_transcript, read

RELEASE = Path(__file__).parent / "v0_1_0"

pytestmark = pytest.mark.usefixtures("v0_1_0")


@pytest.mark.parametrize(
    ("found", "recorded"),
    [({}, {"a": ANY}), ({"a": 1}, {"a": 2}), ([1, 2], [1]), ([], [1, ANY]), (0.501, 0.5), (None, {})],
)
def test_a_changed_answer_is_noticed(found, recorded):
    with pytest.raises(AssertionError):
        assert_holds(found, recorded, "answer")


@pytest.mark.parametrize("name", sorted(path.stem for path in RELEASE.glob("transcripts/*.jsonl")))
def test_transcript(irrevon, name):
    play_transcript(irrevon, RELEASE / f"transcripts/{name}.jsonl")


@pytest.mark.parametrize(("command", "flags"), json.loads(read(RELEASE / "flags.json")).items())
def test_a_command_takes_its_flags(irrevon, command, flags):
    """Flags are parsed before `--help` is answered, so one that has gone exits 2."""
    irrevon(*command.split(), *flags, "--help")
    irrevon(*command.split(), "--no-such-flag", "--help", code=2)


def test_version(irrevon):
    assert irrevon("--version").startswith("irrevon-bench ")


def rows(text):
    return list(csv.DictReader(text.splitlines()))


def test_exported_counts(irrevon):
    assert_holds(rows(irrevon("export", "finished")), rows(read("counts.csv")), "counts")


@pytest.mark.parametrize(
    ("command", "sample"),
    [
        ("export finished --plan", "plan.toml"),
        ("plan --plan plan.toml", "plan.toml"),
        ("plan --plan study-sealed/plan.toml", "study-sealed/plan.toml"),
        ("plan --plan default-plan.toml", "default-plan.toml"),
    ],
)
def test_a_plan_keeps_every_setting(irrevon, command, sample):
    recorded = tomllib.loads(read(sample)) | {"format": 1 if command.startswith("export") else ANY}
    assert_holds(tomllib.loads(irrevon(*command.split())), recorded, sample)


@pytest.mark.parametrize("campaign", ["finished", "ladder", "own-arms", "live", "confirmatory"])
def test_exported_events(irrevon, campaign):
    """Only the fields of 0.1.0 are hashed."""
    recorded = json.loads(read(RELEASE / "events.json"))
    events = map(json.loads, irrevon("export", campaign, "--events").splitlines())
    values = [[event[field] for field in recorded["fields"][event["event"]].split()] for event in events]
    assert [len(values), sha256(json.dumps(values).encode()).hexdigest()] == recorded["campaigns"][campaign]


def test_a_published_folder_publishes_again(irrevon):
    irrevon("publish", "published", "--out", "again", "--metadata", "published/metadata.toml", "--jobs", "1")
    irrevon("verify", "again", "--jobs", "1")

    def contents(folder):
        def unpacked(name):
            return gzip.decompress(Path(folder, name).read_bytes()).decode()

        return {
            "counts": rows(read(f"{folder}/data/counts.csv")),
            "trials": rows(unpacked("data/trials.csv.gz")),
            "events": list(map(json.loads, unpacked("data/events.jsonl.gz").splitlines())),
            "metadata": tomllib.loads(read(f"{folder}/metadata.toml")),
        }

    recorded = contents("published")
    recorded["metadata"]["format"] = ANY
    for trial in recorded["events"]:
        trial["events"] = [[*event, ANY] for event in trial["events"]]
    assert_holds(contents("again"), recorded, "again")
    names = json.loads(read("published/publication.json"))["files"]
    assert [
        name for name in names if not (name.startswith("figures/") or Path("again", name).is_file())
    ] == []


def test_a_damaged_published_folder_fails(irrevon):
    Path("published/data/counts.csv").write_text("arm\n")
    irrevon("verify", "published", "--jobs", "1", code=1)


def test_a_study_can_be_amended(irrevon):
    plan = Path("study-stage-a/plan.toml")
    plan.write_text(read(plan).replace("\nseeds = 5\n", "\nseeds = 6\n"), encoding="utf-8")
    irrevon("prereg", "status", "study-stage-a", code=1)
    account = ["--reason", "a spare seed", "--data-seen", "none"]
    irrevon("prereg", "amend", "study-stage-a", "--key", "keys/throwaway-author", *account, "--yes")
    assert json.loads(irrevon("prereg", "status", "study-stage-a", "--json"))["amendments"] == 2
