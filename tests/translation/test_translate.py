"""The task `translate`, from the commands that build a system to learning from late feedback."""

import json

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from simulators.papers.translation_system import Domain
from simulators.support.learning import learn
from simulators.support.translation_problems import over_forests
from streaming_bls.cli import main
from streaming_bls.corpora import read_examples
from streaming_bls.errors import EventError, FileError, SettingsError
from streaming_bls.events.decision import Input
from streaming_bls.events.example import Example
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.prediction import Request
from streaming_bls.learners import build_learner, with_settings
from streaming_bls.learners.reference import train_reference
from streaming_bls.policies.inference import draw_output, part_scores
from streaming_bls.scores.bleu import bleu_counts, sentence_bleu
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.simulation import SimulationSettings
from streaming_bls.simulation.local import simulate
from streaming_bls.simulation.sentence_scores import score_policy
from streaming_bls.spec import Spec
from streaming_bls.storage.model_file import decode_model, encode_model
from streaming_bls.translation.resources import read_resources
from streaming_bls.translation.tuning import risk
from streaming_bls.weights.random import new_random
from tests.support.loglinear import features_of
from tests.support.translation import write_tiny_system

SPEC = Spec(task="translate", settings=LearningSettings(bits=12, beam=10))
SENTENCE = ["le", "avocat", "vert", "suit", "le", "vol", "."]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_tiny_system(tmp_path_factory.mktemp("system"))


@pytest.fixture(scope="module")
def stream(files):
    return read_examples(files.stream, SPEC)


@pytest.fixture(scope="module")
def tuned(files):
    resources = read_resources(files.grammar, files.language_model)
    return train_reference(SPEC, read_examples(files.reference, SPEC), (), resources)


def copy_of(learner, /, **settings):
    return with_settings(learner, LearningSettings(**settings))


def decided(learner, random=None, **request):
    decision = learner.read(Request(**request), "id", 0)
    learner.decide([decision], random)
    return decision


def test_it_reorders_and_passes_unknown_words_through(tuned):
    decision = decided(tuned, text="Le avocat vert suit Zoé.")
    assert (
        tuned.task.respond([decision], logged=False)[0].translation
        == "the green lawyer follows Zoé ."
    )


def test_decomposed_accents_are_known(tuned):
    assert decided(tuned, tokens=["le", "Me\u0301moire"]).output.translation == "the report"


def test_the_longest_sentence_is_translated_and_a_longer_one_refused(tuned):
    tokens = (SENTENCE * 29)[:201]
    assert len(decided(tuned, tokens=tokens[:200]).output.translation.split()) == 200
    with pytest.raises(EventError, match="the limit is 200"):
        decided(tuned, tokens=tokens)


@pytest.mark.parametrize("name", ["el", "pr", "ce"])
def test_each_learner_adapts_from_sentence_bleu(tuned, stream, name):
    learner = copy_of(tuned, learner=name)
    simulate(learner, stream[100:], SimulationSettings(passes=2, in_flight=16))
    before, after = (score_policy(each, stream[:100]).score for each in (tuned, learner))
    assert after > before + 20


def test_late_feedback_finds_its_derivation_in_another_process(tuned, stream):
    decision = decided(tuned, new_random(0), tokens=SENTENCE)
    learner = copy_of(tuned)
    simulate(learner, stream, SimulationSettings())
    moved = decode_model(encode_model(learner.spec, learner.state.export()), "model").learner
    assert decided(moved, tokens=SENTENCE).output != decided(tuned, tokens=SENTENCE).output
    [structure] = moved.policy.structures([decision.input])
    parts = moved.policy.parts(structure, decision.input, decision.output)
    drawn = draw_output(
        next(tuned.policy.structures([decision.input])), tuned.weights, 1.0, 1.0, new_random(0)
    )
    assert parts.tolist() == drawn[0].tolist()
    assert learn(moved, [(decision, Feedback("id", loss=0.1))]).updates == 1


def test_feedback_on_another_grammars_derivation_moves_nothing(tuned):
    learner, decision = copy_of(tuned), decided(tuned, new_random(0), tokens=SENTENCE)
    decision.output.translation = "other words"
    assert learn(learner, [(decision, Feedback("id", loss=0.1))]).updates == 0
    assert (learner.weights == tuned.weights).all()


@pytest.mark.parametrize("bits", [4, 16])
def test_scores_are_the_weights_times_the_features(files, bits):
    spec = Spec(task="translate", settings=LearningSettings(bits=bits))
    policy = build_learner(spec, read_resources(files.grammar, files.language_model)).policy
    [structure], chance = policy.structures([Input(SENTENCE)]), np.random.default_rng(0)
    weights = chance.normal(size=(1 << bits, 1)).astype(np.float32)
    scores = part_scores(structure, weights, 1.0)
    amounts = chance.random(len(scores))
    features = features_of(structure, amounts, 1)[:, 0]
    assert features @ weights[structure.rows, 0] == pytest.approx(amounts @ scores, rel=1e-4)
    dense = amounts @ policy.decoder.edge_features(structure.forest)
    by_row = dict(zip(structure.rows.tolist(), features, strict=True))
    assert [by_row.get(row, 0) for row in range(len(dense))] == pytest.approx(dense, rel=1e-4)


def test_tuning_mends_bad_weights_and_pruning_follows(files, tmp_path):
    (tmp_path / "weights").write_text("EgivenF 1\nLanguageModel -0.5\n")
    resources = read_resources(files.grammar, files.language_model, tmp_path / "weights")
    examples = read_examples(files.reference, SPEC)
    bad, mended = (train_reference(SPEC, each, (), resources) for each in ([], examples))
    assert score_policy(mended, examples).score > score_policy(bad, examples).score + 30
    assert (copy_of(mended).policy.decoder.weights == mended.policy.decoder.weights).all()


@pytest.mark.parametrize("reference_length", [3, 30])
def test_the_gradient_of_the_risk(reference_length):
    chance = np.random.default_rng(0)
    counts = chance.integers(1, 12, size=(9, 10)).astype(float)
    counts[:, 1] = reference_length
    data = chance.normal(size=3), chance.normal(size=(9, 3)), counts, np.array([4, 1, 4])
    weights = chance.normal(size=3)
    slopes = approx_fprime(weights, lambda point: risk(point, *data)[0])
    assert risk(weights, *data)[1] == pytest.approx(slopes, abs=1e-5)


def test_a_model_needs_a_grammar():
    with pytest.raises(SettingsError, match="needs --grammar"):
        build_learner(SPEC)


def test_a_damaged_system_is_refused_or_harmless(tuned):
    tensors, chance, refused = tuned.state.export(), np.random.default_rng(0), 0
    names = [name for name in tensors if name.startswith("constant.")]
    for name in names:
        whole = tensors[name]
        damaged = [whole[:-1], whole[:0], whole[::-1].copy(), whole[None], whole.astype(np.int16)]
        for value in (-3, -2, -1, 0, 1, 40, 10**6):
            damaged.append(whole.copy())
            damaged[-1][chance.integers(len(whole))] = np.array(value).astype(whole.dtype)
        damaged.append(np.concatenate((whole[-1:], whole[1:])))
        for changed in [{name: array} for array in damaged] + [{}]:
            rest = {other: tensors[other] for other in tensors if other != name}
            try:
                learner = decode_model(encode_model(tuned.spec, rest | changed), "model").learner
            except FileError:
                refused += 1
            else:
                decision = decided(learner, new_random(0), tokens=SENTENCE)
                assert learn(learner, [(decision, Feedback("id", loss=0.5))]).updates == 1
    assert refused > 6 * len(names)


def test_the_experiments_user_reports_sentence_bleu(tuned, stream):
    odd = {"Zoé": "Zoé", "le le le": "the", "vert": "blue", "le vol": "the theft of it"}
    examples = [Example(Input(text.split()), references=[odd[text]]) for text in odd] + stream[:20]
    problem = over_forests(tuned, Domain(examples, [], [])).problem
    for index, (example, structure) in enumerate(zip(examples, problem.stream, strict=True)):
        parts, scores, _ = draw_output(structure, tuned.weights, 0.1, 1.0, new_random(index))
        words = tuned.policy.output(structure, example.input, parts, scores).translation.split()
        bleu = sentence_bleu(bleu_counts(words, [example.references[0].split()]))
        assert problem.user.loss(index, parts) == pytest.approx(1 - bleu)


def test_from_aligned_text_to_reranking(files, tmp_path, capsys):
    def run(command):
        assert main(command.split()) == 0
        return capsys.readouterr().out

    model, lists, references = tmp_path / "model", tmp_path / "lists.gz", tmp_path / "references"
    run(f"grammar {files.aligned} --ngram-order 2 --out {tmp_path}")
    run(
        f"train --task translate --grammar {tmp_path}/grammar.scfg.gz --out {model} "
        f"--language-model {tmp_path}/language-model.arpa.gz {files.reference}"
    )
    run(f"nbest --model {model} {files.stream} --size 8 --out {lists}")
    lines = files.stream.read_text(encoding="utf-8").splitlines()
    references.write_text("".join(line.partition("|||")[2] + "\n" for line in lines))
    frozen = json.loads(run(f"evaluate --model {model} {files.stream} --json"))["score"]
    report = json.loads(run(f"simulate --task rerank --stream {lists},{references} --json"))
    assert report["reference_score"] == pytest.approx(frozen, abs=1)
    assert report["score"] > frozen + 20


def test_grammar_swaps_sides_and_takes_more_text(files, tmp_path):
    (tmp_path / "more").write_text("Le CHAT\n")
    options = f"--swap --lowercase --monolingual {tmp_path}/more --out {tmp_path}"
    assert main(f"grammar {files.aligned} {options}".split()) == 0
    resources = read_resources(tmp_path / "grammar.scfg.gz", tmp_path / "language-model.arpa.gz")
    assert b"\nchat\n" in resources["constant.language_model.words"].tobytes()
    learner = build_learner(SPEC, resources)
    translation = decided(learner, text="the tower hides the red book .").output.translation
    assert translation == "le tour cache le livre rouge ."
