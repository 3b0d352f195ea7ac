"""Models over the real `small` encoder."""

import json
import subprocess
from concurrent.futures import Future

import numpy as np
import pytest
from numba import njit

from streaming_bls import Model
from streaming_bls.encoders.checkpoints import find_checkpoint
from streaming_bls.errors import SettingsError
from streaming_bls.events.decision import Decision, Input, Output
from streaming_bls.features.vectors import Slot, add_vectors, descend_vectors, new_vectors
from streaming_bls.learners.reference import train_reference
from streaming_bls.loop.log.decisions import encode_decisions
from streaming_bls.loop.parameter_server.encoding_ahead import EncoderWorker
from streaming_bls.loop.parameter_server.parameter_server import ParameterServer
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.log import LogSettings
from streaming_bls.simulation.local import simulate
from streaming_bls.spec import Spec
from streaming_bls.storage.model_file import decode_model, write_model
from streaming_bls.weights.adagrad import AdaGrad
from streaming_bls.weights.state import constant_tensors
from streaming_bls.weights.table import new_table
from tests.support.data_plane import Plane, weights
from tests.support.hub import small_tagger
from tests.support.search import reference, stream
from tests.support.serving import LocalLoop, command_line, wait_until_served

CITIES = ("Paris", "Berlin", "Rome", "Lisbon")


@njit
def step_and_score(vectors, table, state, gradient, optimiser):
    descend_vectors(vectors, table, state, gradient, optimiser)
    scores = np.zeros_like(gradient)
    add_vectors(vectors, table.values, state, len(state) > 0, scores)
    return scores


def test_dense_weights_score_and_step_as_their_slow_twin_does():
    draw = np.random.default_rng(0)
    words, gradient = draw.normal(size=(2, 5)).astype("f4"), draw.normal(size=16).astype("f4")
    slots = [Slot(0, 0, 1.0), Slot(0, 1, 0.5), Slot(0, -1, 0.5)]
    vectors, table = new_vectors(slots, 5, 3)._replace(of_words=words), new_table(18, 16, 16)
    scores = step_and_score(vectors, table, np.int32([0, 0, 2]), gradient, AdaGrad(0.1, 0, 9e9, 2))
    step = -0.2 * gradient / np.sqrt(gradient**2 + 1)
    expected = np.vstack([np.outer(words[0], step), np.outer(words[1], step / 2)])
    np.testing.assert_allclose(table.values[3:13], expected, atol=1e-5)
    np.testing.assert_allclose(scores, words.ravel() @ expected, atol=1e-4)
    assert np.flatnonzero(table.flags).tolist() == [*range(3, 13)]


def test_an_answer_does_not_depend_on_its_batch_or_on_the_cache():
    learner, inputs = small_tagger(), [each.input for each in stream("tag")[:30]]
    together = learner.exploit(inputs)
    alone = [learner.encoder.run(tuple(each.tokens)) for each in inputs]
    assert all(map(np.array_equal, alone, learner.encoder.encode([it.tokens for it in inputs])))
    assert [learner.exploit([each])[0] for each in inputs] == together


def test_odd_words_and_the_longest_text_get_a_label_each():
    model = Model(small_tagger())
    for tokens in (["\u200b"], ["a", "\u200b", "🙂", "[SEP]", "x" * 8000], ["word", "s"] * 5000):
        assert len(model.predict(tokens).labels) == len(tokens)


@pytest.mark.parametrize(
    ("task", "name"), [("tag", "marginal"), ("parse", "marginal"), ("tag", "bls")]
)
def test_the_vectors_are_learned_from(task, name):
    encoder = small_tagger().encoder
    spec = Spec(task=task, settings=LearningSettings(learner=name, bits=14), encoder=encoder.spec)
    labels, examples = reference(task).spec.labels, stream(task)
    learner = train_reference(spec, examples[:10], labels, constant_tensors(encoder.files))
    before = learner.policy.values[1 << 14 :].copy()
    report = simulate(learner, examples[10:])
    assert report.score > report.reference_score
    assert before.any() and (learner.policy.values[1 << 14 :] != before).any()


class OneWorker:
    count = 1

    def __init__(self, plane):
        self.worker = EncoderWorker(plane.settings, plane.state)

    def submit(self, spec, sentences):
        (done := Future()).set_result(self.worker.encode(spec, sentences))
        return done


def test_workers_encode_a_batch_that_is_larger_than_the_cache(tmp_path, monkeypatch):
    plane = Plane(LogSettings(), tmp_path, small_tagger())
    encoder, workers, runs = plane.parameter_server.applier.learner.encoder, OneWorker(plane), []
    plane.parameter_server.close()
    plane.parameter_server = ParameterServer(plane.settings, tmp_path, workers=workers)
    plane.parameter_server.recover()
    plane.parameter_server.applier.loop_state.guard.events = 300  # It reads all of its first ones.
    texts = [[f"word{at}", *["and", "so", "on"] * 5] for at in range(600)]
    decisions = [Decision(text[0], 0, Input(text), Output(["NOUN"] * 16)) for text in texts]
    plane.log.append("decisions", encode_decisions(decisions))
    plane.send([{"id": each.id, "wrong": [0]} for each in decisions])
    monkeypatch.setattr(encoder, "cache_bytes", 2**23)
    monkeypatch.setattr(encoder, "run", lambda it, run=encoder.run: runs.append(it) or run(it))
    plane.expect(learned=600)
    plane.close()
    # The learner itself encodes only the samples that the guard and the curve look at.
    assert workers.worker.status().sentences == 600 and len(runs) < 750


def test_a_loop_keeps_one_encoder_and_replays_to_the_same_weights(tmp_path):
    plane = Plane(LogSettings(), tmp_path, small_tagger())
    for count in (1, 30, 9):
        plane.teach(count)
    left_alone, encoder = plane.weights, plane.parameter_server.applier.learner.encoder
    plane.parameter_server.close()
    encoder.cache_bytes, workers = 0, OneWorker(plane)
    encoder.encode([["empties", "the", "cache"]])
    encoder.cache_bytes = 2**26
    plane.parameter_server = ParameterServer(plane.settings, tmp_path, workers=workers)
    plane.parameter_server.recover()
    assert plane.weights == left_alone and workers.worker.status().sentences > 30

    name = plane.parameter_server.snapshot()
    exported = plane.control.export(name)
    plane.control.rollback("0")
    plane.control.import_model(exported)
    plane.step()
    plane.close()
    assert plane.weights == weights(decode_model(exported, "export").learner) == left_alone
    large = [path for path in tmp_path.rglob("*.model") if path.stat().st_size > 5e6]
    assert [path.parent.name for path in large] == ["encoders"] and len(exported) > 5e6

    # Another process, which has not the encoder in memory.
    (tmp_path / "text").write_text("Dogs bark.")
    snapshot = tmp_path / "snapshots" / f"{name}.model"
    predict = command_line("predict", tmp_path / "text", "--model", snapshot)
    assert subprocess.run(predict, capture_output=True).returncode == 0
    for spoil in (lambda: large[0].write_bytes(b"damaged"), large[0].unlink):
        spoil()
        refused = subprocess.run(predict, capture_output=True, text=True)
        assert refused.returncode == 2 and "`serve --model` puts it back" in refused.stderr


def test_a_name_may_have_a_revision():
    spec = small_tagger().spec.encoder
    for revision in ("main", spec.revision):
        found = find_checkpoint(f"{spec.source}@{revision}")
        assert (found.source, found.revision) == (spec.source, spec.revision)
        assert found.onnx_file


def test_it_is_served(tmp_path):
    write_model(tmp_path / "model", small_tagger())
    with LocalLoop(tmp_path / "model", tmp_path / "state") as loop:
        shown = loop.client.predict("They book a flight. Then they go.")
        loop.client.feedback(shown, corrections={1: "ADJ"})
        wait_until_served(loop.client, 1)
        assert loop.client.predict("They book a flight.").labels[1] == "ADJ"


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"encoder": "small", "encoder_layers": 7}, "has 6 layers"),
        ({"encoder": "no such model"}, "not a folder, a public model"),
        ({"base": "Xenova/all-MiniLM-L6-v2"}, "not a token classifier"),
        ({"encoder": "small", "learner": "el"}, "need a search learner"),
        ({"base": "request", "rename": ["A=B"]}, "--rename is for"),
    ],
)
def test_what_cannot_work_gets_one_message(settings, reason):
    small_tagger()
    with pytest.raises(SettingsError, match=reason):
        Model.train(task="tag", labels=["A", "B"], **settings)


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        ({"auto_map": {"AutoModel": "own.Model"}}, "remote code is never run"),
        ({"architectures": ["GPT2LMHeadModel"], "model_type": "gpt2"}, "gpt2, not a text encoder"),
        ({}, "pickled weights are never loaded"),
    ],
)
def test_a_folder_that_is_no_usable_encoder_is_refused(config, reason, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"vocab_size": 9} | config))
    with pytest.raises(SettingsError, match=reason):
        Model.train(task="tag", labels=["A", "B"], encoder=tmp_path)


def test_the_fast_preset_gives_a_word_the_mean_of_its_pieces_and_needs_no_network(tmp_path):
    small_tagger()  # Skips where the hub cannot be reached.
    examples = [
        {"text": f"We flew to {it}.", "spans": [[11, 11 + len(it), "LOC"]]} for it in CITIES
    ]
    examples += [
        {"text": f"We flew to {it}.", "spans": []} for it in ("Relax", "Sleep", "Dance", "Eat")
    ]
    Model.train(examples, task="chunk", encoder="fast").save(tmp_path / "model")
    model = Model.load(tmp_path / "model")
    assert [len(model.predict(f"We flew to {it}.").spans) for it in ("Madrid", "Swim")] == [1, 0]
    encoder, words = model._learner.encoder, ["Zagrebian", "\u200b", "the"]
    table, scales = encoder._table
    expected = [
        np.mean([table[at] * scales[at] for at in pieces], axis=0) if pieces else 0 * table[0]
        for pieces in encoder.splitter.pieces(words)
    ]
    np.testing.assert_allclose(encoder.encode([words[:1], words[1:]])[1], expected[1:], atol=1e-6)
    np.testing.assert_allclose(encoder.encode([words])[0], expected, atol=1e-6)
    assert "session" not in vars(encoder)
    with pytest.raises(SettingsError, match="no network to fine-tune"):
        Model.train(examples, task="chunk", encoder="fast", fine_tune=True)


def test_a_table_that_differs_from_its_vectors_is_refused(monkeypatch):
    small_tagger()
    monkeypatch.setattr("streaming_bls.encoders.table._STEPS", 1)
    with pytest.raises(SettingsError, match=r"as a table is \d+% off"):
        Model.train(task="tag", labels=["A", "B"], encoder="fast")
