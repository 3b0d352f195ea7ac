"""Today's code opens what the release stored. `make_goldens.py` says how that was made."""

import json
import tarfile
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
import pytest
import safetensors.numpy

from streaming_bls import FileError, Model, SettingsError
from streaming_bls.learners import with_settings
from streaming_bls.loop.backup import restore_backup
from streaming_bls.loop.startup import prepare_loop
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.log import LogSettings
from streaming_bls.storage import model_file
from streaming_bls.storage.model_file import encode_model, fingerprint, read_model
from tests.support.data_plane import Plane
from tests.support.examples import kept_ids

GOLDENS = Path(__file__).with_name("goldens")
RELEASES = ["545a822", "470bab1"]
MODELS = sorted(f"{path.parent.name}/{path.stem}" for path in GOLDENS.glob("*/*.model"))
# What safeguards that are gone had estimated, and what a loop now keeps of its reviewers.
RETIRED = ("reviewers.", "reviewed_events", "misses", "balance")
LOG = LogSettings(window=1e9, snapshot_interval=1e9)


def facts_of(name):
    return json.loads((GOLDENS / f"{name}.json").read_text("utf-8"))


def unpacked(name, folder):
    with tarfile.open(GOLDENS / f"{name}.tar.xz") as archive:
        archive.extractall(folder)
    return folder


def assert_holds(found, wanted):
    """An answer may have gained fields, and a confidence may round otherwise on another CPU."""
    if isinstance(wanted, dict):
        for key, value in wanted.items():
            assert_holds(found[key], value)
    elif isinstance(wanted, list):
        for pair in zip(found, wanted, strict=True):
            assert_holds(*pair)
    else:
        assert found == (pytest.approx(wanted, abs=2e-4) if isinstance(wanted, float) else wanted)


def assert_same_answers(model, facts):
    answers = [model.predict(request, id="golden", learn=False) for request in facts["requests"]]
    for span in (span for answer in facts["answers"] for span in answer.get("spans") or ()):
        if span["label"] == "PRODUCT":  # A rule's. 470bab1 gave it the next token's confidence.
            span["confidence"] = 1.0
    assert_holds(json.loads(msgspec.json.encode(answers)), facts["answers"])


def assert_same_weights(learner, path):
    held = learner.state.export()
    for name, stored in safetensors.numpy.load_file(path).items():
        if not name.startswith(RETIRED):
            np.testing.assert_array_equal(held[name], stored, name)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_has_the_same_weights_answers_and_fingerprint(name, tmp_path):
    path, facts = GOLDENS / f"{name}.model", facts_of(name)
    assert_same_weights(read_model(path).learner, path)
    assert_same_answers(Model.load(path), facts)
    assert fingerprint(path.read_bytes(), path) == facts["fingerprint"]
    Model.load(path).save(tmp_path / "again")
    assert_same_answers(Model.load(tmp_path / "again"), facts)


@pytest.mark.parametrize(("name", "setting"), [("bls", "normalised"), ("pg", "baseline")])
def test_a_model_goes_on_with_the_updates_that_it_had(name, setting):
    path = next(GOLDENS.glob(f"545a822/*-{name}*.model"))
    stored, learner = read_model(path).learner.spec.settings, read_model(path).learner
    assert getattr(stored, setting) is False
    assert with_settings(learner, LearningSettings()).spec.settings == stored


def first_model(release):
    return GOLDENS / release / "tag-marginal.model"


@pytest.mark.parametrize("source", [*RELEASES, "backup"])
def test_a_loop_that_was_stopped_resumes_as_it_was(source, tmp_path):
    release, state = source if source in RELEASES else "470bab1", tmp_path
    facts = facts_of(f"{release}/stopped")
    if source == "backup":
        restore_backup(GOLDENS / release / "backup.zip", LOG, state)
    else:
        unpacked(f"{release}/stopped", state)
    with closing(Plane(LOG, state, first_model(release))) as plane:
        learner, status = plane.parameter_server.applier.learner, plane.parameter_server.status()
        assert_same_weights(learner, max((state / "snapshots").glob("*.model")))
        assert_same_answers(Model(learner, status.policy_version), facts)
        assert msgspec.to_builtins(status.counts) == facts["counts"] | {"distrusted": 0}
        assert status.distrusted_reviewers == facts.get("distrusted", [])


@pytest.mark.parametrize("keeps_cache", [True, False])
@pytest.mark.parametrize("name", ["stopped", "killed"])
@pytest.mark.parametrize("release", RELEASES)
def test_all_that_a_loop_acknowledged_is_learned_once(release, name, keeps_cache, tmp_path):
    facts, state = facts_of(f"{release}/{name}"), unpacked(f"{release}/{name}", tmp_path)
    if not keeps_cache:
        (state / "join").rename(tmp_path / "elsewhere")
    with closing(Plane(LOG, state, first_model(release))) as plane:
        plane.send(facts["open"], facts["judged"])
        learned = facts["counts"]["learned"] + facts["unread"] + len(facts["open"])
        plane.expect(learned=learned, duplicate=2, invalid=facts["counts"]["invalid"])
        status = plane.parameter_server.status()
        assert len({each.id for each in plane.joined()}) == status.statistics.losses == learned
        assert (status.pinned, status.statistics.restores) == (facts["pinned"], facts["restores"])
        imported = plane.parameter_server.applier.learner.spec.settings.learner == "dagger"
        assert imported == (name == "killed")


@pytest.mark.parametrize("release", RELEASES)
def test_its_journal_becomes_its_first_examples(release, tmp_path):
    state = unpacked(f"{release}/killed", tmp_path)
    with closing(Plane(LOG, state, first_model(release))) as plane:
        plane.step()
        plane.parameter_server.snapshot()
        learned = [each.id for each in plane.joined()]
        plane.log.prune("journal", 2**62)
        assert kept_ids(plane) == learned != []


def test_such_a_loop_still_refuses_another_model(tmp_path):
    with pytest.raises(SettingsError, match="began with another model"):
        prepare_loop(
            LOG, unpacked("545a822/stopped", tmp_path), GOLDENS / "545a822" / "tag-dagger.model"
        )


def test_a_newer_snapshot_is_refused_by_name_and_no_older_one_takes_its_place(
    tmp_path, monkeypatch
):
    newest = max((unpacked("545a822/stopped", tmp_path) / "snapshots").glob("*.model"))
    learner, extra = read_model(newest)
    with monkeypatch.context() as later_release:
        later_release.setattr(model_file, "FORMAT_VERSION", 99)
        newest.write_bytes(encode_model(learner.spec, learner.state.views(), extra))
    with pytest.raises(FileError, match=r"format version 99.*upgrade"):
        prepare_loop(LOG, tmp_path, None)
    spec = msgspec.to_builtins(learner.spec) | {"later_setting": 1}
    newest.write_bytes(encode_model(spec, learner.state.views(), extra))
    with pytest.raises(FileError, match=r"later_setting.*upgrade"):
        prepare_loop(LOG, tmp_path, None)
