"""A study from draft to verdict, and every wrong turn on the way."""

import json
import shutil
from hashlib import sha256
from pathlib import Path

import pyrage
import pytest
import zstandard
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, Encoding, PrivateFormat
from studies import TINY, Lab, age_key, call, snapshot, ssh_key, succeeds
from support import assert_refused

from irrevon_bench.bench.campaign import runner
from irrevon_bench.bench.campaign.state import open_campaign
from irrevon_bench.prereg.study import document, frozen, holdout, signing
from irrevon_bench.prereg.study.folder import Study
from irrevon_bench.prereg.study.registry import EntryKind
from irrevon_bench.support.files import MAX_BYTES

OWN = Path(__file__).parents[2] / "prereg"
MARGIN = "\nmargin = 0.01", "\nmargin = 0.02"
TIMEOUT = "timeout_ms = 1000", "timeout_ms = 900"


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


def refused(lab, step, *words, code=2):
    """One line, and not a file in the researcher's whole folder is new or changed."""
    before = snapshot(lab.root)
    assert_refused(step(), *words, code=code)
    assert snapshot(lab.root) == before


def result(done):
    return json.loads(succeeds(done))


def kinds(lab):
    return [entry.kind for entry in Study(lab.study).registry.entries]


def plaintext(lab):
    identity = pyrage.x25519.Identity.from_str(lab.identity.read_text().split()[-1])
    packed = pyrage.decrypt(lab.archive.read_bytes(), [identity])
    return zstandard.ZstdDecompressor().decompressobj().decompress(packed)


class PowerCut(BaseException):
    pass


def cut(*_, **__):
    raise PowerCut


def test_the_projects_own_preregistration_is_a_current_draft():
    study, text = Study(OWN), (OWN / "PREREGISTRATION.md").read_text(encoding="utf-8")
    assert text == document.render(study.plan, study.registry), "run: irrevon-bench prereg render prereg"
    assert not study.registry.entries
    assert "DRAFT" in text.splitlines()[0]
    assert "`kill` is the expected verdict" in text
    assert "debugged and evened out" in text


def test_a_draft_follows_its_plan_and_predicts_only_for_the_default_world(lab):
    lab.edit(*MARGIN)
    lab.edit(*TIMEOUT)
    assert result(lab.status())["stage"] == "DRAFT"
    text = (lab.study / "PREREGISTRATION.md").read_text(encoding="utf-8")
    assert "equivalent within 0.02" in text
    assert "`world.timeout_ms` to `900`" in text
    assert "expected verdict" not in text


def test_from_draft_to_a_confirmatory_verdict(lab):
    steps = [lambda: lab.freeze("a"), lab.seal, lambda: lab.freeze("b")]
    for step, hint in zip(steps, ["--stage a", "holdout seal", "--stage b"], strict=True):
        assert hint in result(lab.status())["next"]
        succeeds(step())
    assert "DRAFT" not in (lab.study / "PREREGISTRATION.md").read_text(encoding="utf-8")
    registered, confirmed = result(lab.register(lab.root / "trial-run")), result(lab.confirm())
    assert (registered["evidence"], confirmed["evidence"]) == ("registered", "confirmatory")
    assert confirmed["digest"] != registered["digest"]
    assert confirmed["development"]["verdict"] == registered["verdict"]
    assert result(lab.status())["digest"] == confirmed["digest"]
    with open_campaign(lab.out) as campaign:
        assert campaign.opened.development == registered["digest"]
        assert campaign.plan.master_seed == json.loads(plaintext(lab).splitlines()[0])["master_seed"]
    refused(lab, lab.confirm, "only once")
    refused(lab, lambda: lab.confirm(lab.root / "again"), "only once")
    refused(lab, lambda: lab.seal(lab.root / "another.age"), "gets no other")


def test_steps_out_of_order_name_the_next_one(lab):
    for step in (lambda: lab.freeze("b"), lab.amend, lab.confirm, lambda: lab.register(lab.out)):
        refused(lab, step, "next:", "--stage a")
    succeeds(lab.freeze("a"))
    for step in (lambda: lab.freeze("a"), lab.confirm):
        refused(lab, step, "next:", "holdout seal")
    succeeds(lab.seal())
    refused(lab, lab.confirm, "next:", "--stage b")
    succeeds(lab.freeze("b"))
    for step in (lambda: lab.freeze("b"), lambda: lab.seal(lab.root / "another.age")):
        refused(lab, step, "next:", "--holdout")
    refused(lab, lambda: call("prereg", "init", lab.study), "new folder")


def test_freezing_needs_five_seeds_consent_and_the_right_key(lab):
    other = ssh_key(lab.root / "other")
    lab.edit("seeds = 5", "seeds = 4")
    refused(lab, lambda: lab.freeze("a"), "set seeds to 5")
    lab.edit("seeds = 4", "seeds = 5")
    refused(lab, lambda: call("prereg", "freeze", lab.study, "--stage", "a", "--key", lab.key), "--yes")
    refused(lab, lambda: lab.freeze("a", key=lab.key.with_suffix(".pub")), "ssh-keygen -t ed25519")
    succeeds(lab.freeze("a"))
    refused(lab, lambda: lab.freeze("b", key=other), "the --key that froze Stage A")
    refused(lab, lambda: lab.amend(key=other), "the --key that froze Stage A")
    refused(lab, lambda: lab.amend(seen=" "), "--data-seen")


def test_a_passphrase_is_asked_for_only_on_a_terminal(lab):
    key, lock = Ed25519PrivateKey.generate(), BestAvailableEncryption(b"sesame")
    lab.key.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, lock))
    refused(lab, lambda: lab.freeze("a"), "passphrase", "terminal")
    assert signing.load_key(lab.key, lambda: "sesame").public_key() == key.public_key()


def test_a_frozen_setting_changes_only_by_amendment(lab):
    succeeds(lab.freeze("a"))
    lab.edit(*TIMEOUT)  # Stage A leaves the world free
    succeeds(lab.status())
    lab.edit(*MARGIN)
    for step in (lab.status, lab.seal, lambda: lab.freeze("b"), lambda: lab.register(lab.out)):
        refused(lab, step, "analysis.margin: 0.01 against 0.02", "prereg amend", code=1)
    succeeds(lab.amend(seen="two pilots"))
    text = (lab.study / "PREREGISTRATION.md").read_text(encoding="utf-8")
    assert "amendment 1. Reason: second thoughts. Data seen: two pilots. Changed: analysis.margin" in text
    assert result(lab.register(lab.out))["amendments"] == 1


def test_stage_b_binds_the_world_and_the_code(lab, monkeypatch):
    lab.to_stage_b().edit(*TIMEOUT)
    refused(lab, lab.confirm, "world.timeout_ms", code=1)
    lab.edit(*reversed(TIMEOUT))
    hashes = frozen.code_hashes()
    assert {"prereg/analysis/verdict.py", "baselines/r.py", "fixtures/pool.toml"} <= set(hashes)
    monkeypatch.setattr(frozen, "code_hashes", lambda: {**hashes, "baselines/r.py": "0" * 64})
    refused(lab, lab.confirm, "baselines/r.py", code=1)


@pytest.mark.parametrize("stage", ["a", "b"])
def test_an_edited_document_is_refused_until_it_is_rendered_again(lab, stage):
    lab.to_stage_b() if stage == "b" else lab.freeze("a")
    lab.edit("within 0.01", "within 0.05", "PREREGISTRATION.md")
    refused(lab, lab.status, "has been edited", "prereg render", code=1)
    succeeds(call("prereg", "render", lab.study))
    succeeds(lab.status())


def test_an_edited_or_thinned_log_is_refused(lab):
    lab.to_stage_b().edit('margin": 0.01', 'margin": 0.02', "log/0001/entry.json")
    refused(lab, lab.status, "entry 1", "signature", "restore", code=1)
    lab.edit('margin": 0.02', 'margin": 0.01', "log/0001/entry.json")
    shutil.rmtree(lab.study / "log/0002")
    refused(lab, lab.confirm, "entry 2", "edited or removed", code=1)


def test_a_holdout_is_complete_fresh_salted_and_nowhere_in_the_clear(lab):
    succeeds(lab.seal(lab.root / "first.age"))
    text = plaintext(lab.to_stage_b())
    header, *trials = map(json.loads, text.splitlines())
    first, second = (entry.seal for entry in Study(lab.study).registry.entries if entry.seal)
    assert first.root != second.root == sha256(text).hexdigest()
    assert len(trials) == 5 * 2
    assert all("legitimate" in intent for line in trials for intent in line["trial"]["intents"])
    succeeds(lab.register(lab.out))
    for data in snapshot(lab.root).values():
        for secret in (header["salt"], header["master_seed"], trials[0]["trial"]["seed"]):
            assert secret.encode() not in data


def test_a_holdout_is_kept_out_of_the_study_and_of_git(lab):
    (lab.root / "code/.git").mkdir(parents=True)
    (lab.root / "link").symlink_to(lab.study)
    refused(lab, lambda: lab.seal(lab.study / "holdout.age"), "inside the study")
    refused(lab, lambda: lab.seal(lab.root / "link/holdout.age"), "inside the study")
    refused(lab, lambda: lab.seal(lab.root / "code/holdout.age"), "git work tree")
    refused(lab, lambda: lab.seal(lab.identity), "never overwritten")
    refused(lab, lambda: lab.seal(lab.root / "absent/holdout.age"), "cannot write")
    secret = lab.identity.read_text().split()[-1]
    refused(lab, lambda: lab.seal(recipient=secret), "age-keygen")
    assert secret not in lab.seal(recipient=secret).stderr


def test_stage_b_refuses_a_holdout_of_other_settings(lab):
    succeeds(lab.freeze("a"))
    succeeds(lab.seal())
    lab.edit(*TIMEOUT)
    refused(lab, lambda: lab.freeze("b"), "other settings", "holdout seal")


def test_an_amended_world_needs_a_new_holdout_and_the_reader_is_told(lab):
    lab.to_stage_b().edit(*TIMEOUT)
    succeeds(lab.amend())
    refused(lab, lab.confirm, "holdout seal")
    succeeds(lab.seal(second := lab.root / "second.age"))
    refused(lab, lambda: lab.confirm(archive=second), "holdout.root", "prereg amend", code=1)
    succeeds(lab.amend())
    succeeds(lab.confirm(archive=second))
    assert "amendments: 2; holdouts sealed: 2" in succeeds(call("verify", lab.out))


def test_no_mistake_spends_the_one_opening(lab, monkeypatch):
    lab.to_stage_b()
    age_key(stranger := lab.root / "stranger.key")
    (empty := lab.root / "empty.key").touch()
    (damaged := lab.root / "damaged.age").write_bytes(lab.archive.read_bytes()[:-1])
    succeeds(lab.register(used := lab.root / "used"))
    refused(lab, lambda: lab.confirm(identity=stranger), "does not open", "--recipient")
    refused(lab, lambda: lab.confirm(identity=empty), "give the")
    refused(lab, lambda: lab.confirm(identity=lab.key), "age-keygen")
    refused(lab, lambda: lab.confirm(archive=damaged), "damaged", "original file")
    refused(lab, lambda: lab.confirm(used), "new --out")
    with monkeypatch.context() as patch:
        real = holdout.fixtures_digest
        patch.setattr(holdout, "fixtures_digest", lambda plan, header=None: header and real(plan, header))
        refused(lab, lab.confirm, "fixtures that Stage B binds", code=1)
    assert result(lab.confirm())["evidence"] == "confirmatory"


@pytest.mark.parametrize("batches", [0, 7])  # in the development run, and in the holdout's
def test_an_interrupted_confirmatory_run_resumes_in_its_own_folder(lab, monkeypatch, batches):
    lab.to_stage_b()
    execute, allowed = runner.execute, iter(range(batches))
    with monkeypatch.context() as patch:
        patch.setattr(
            runner, "execute", lambda *a, **k: cut() if next(allowed, None) is None else execute(*a, **k)
        )
        with pytest.raises(PowerCut):
            lab.confirm()
    assert kinds(lab)[-1] is EntryKind.UNSEALED
    refused(lab, lambda: lab.confirm(lab.root / "again"), "only once", "resume")
    refused(lab, lab.amend, "resume")
    lab.edit(*MARGIN)
    refused(lab, lab.confirm, "restore it", "nothing can be amended", code=1)
    lab.edit(*reversed(MARGIN))
    assert result(lab.confirm())["invalid_reasons"] == ({"interrupted": 10} if batches else {})
    assert kinds(lab)[-3:] == [EntryKind.STAGE_B, EntryKind.UNSEALED, EntryKind.COMPLETED]
    succeeds(call("verify", lab.out))


def test_a_run_cut_off_before_its_completion_was_logged_is_not_run_again(lab, monkeypatch):
    lab.to_stage_b()
    append = Study.append
    with monkeypatch.context() as patch:
        patch.setattr(Study, "append", lambda s, kind, **k: (cut if "digest" in k else append)(s, kind, **k))
        with pytest.raises(PowerCut):
            lab.confirm()
    refused(lab, lambda: lab.confirm(lab.root / "again"), "only once")
    before = snapshot(lab.out)
    monkeypatch.setattr(runner, "execute", cut)
    succeeds(lab.confirm())
    assert snapshot(lab.out) == before
    refused(lab, lab.confirm, "only once")


def test_an_amendment_after_the_verdict_gives_only_registered_runs(lab):
    succeeds(lab.to_stage_b().confirm())
    lab.edit(*MARGIN)
    succeeds(lab.amend(seen="the holdout"))
    assert result(lab.register(lab.root / "later"))["evidence"] == "registered"
    assert result(call("analyze", lab.out, "--json"))["amendments"] == 0
    refused(lab, lambda: lab.confirm(lab.root / "again"), "only once")


def test_no_flag_raises_a_pilots_level(lab):
    lab.to_stage_b()
    assert (
        result(call("run", "--plan", lab.study / "plan.toml", "--out", lab.out, "--json"))["evidence"]
        == "pilot"
    )
    refused(lab, lambda: lab.register(lab.out), "pilot campaign", "another --out")
    refused(lab, lab.confirm, "new --out")
    opening = ["--holdout", lab.archive, "--identity", lab.identity]
    refused(lab, lambda: call("run", *TINY, "--out", lab.out, *opening), "--study")
    refused(lab, lambda: call("run", "--study", lab.study, "--seeds", 6, "--out", lab.out), "leave out")


def test_an_entry_too_large_to_read_back_is_not_written(lab):
    room = MAX_BYTES - (lab.study / "plan.toml").stat().st_size - 2
    lab.edit("pilots = []", f'pilots = ["{"x" * room}"]')
    assert "shorten" in lab.freeze("a").stderr
    assert kinds(lab) == []
