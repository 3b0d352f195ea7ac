import math
import random

import pytest
import sacrebleu
from seqeval import metrics as seqeval

from streaming_bls.events.decision import Input, Output
from streaming_bls.events.example import Example
from streaming_bls.events.prediction import Answer, Candidate
from streaming_bls.scores import Tally
from streaming_bls.scores.bleu import bleu_counts, corpus_bleu, sentence_bleu
from streaming_bls.scores.spans import labels_of, spans_of
from streaming_bls.tasks import metric_for

SPAN_LABELS = ["O", "O", "B-NP", "I-NP", "B-creative-work", "I-creative-work"]


def test_span_scores_equal_seqevals_even_on_illegal_sequences():
    chance = random.Random(0)
    gold = [chance.choices(SPAN_LABELS, k=chance.randint(1, 12)) for _ in range(500)]
    found = [[x if chance.random() < 0.8 else chance.choice(SPAN_LABELS) for x in g] for g in gold]
    tally = Tally(metric_for("chunk"))
    for wanted, labels in zip(gold, found, strict=True):
        tally.add(Example(Input(), wanted), Output(labels))
    assert tally.score == pytest.approx(100 * seqeval.f1_score(gold, found))
    assert tally.metric.extras(tally.counts) == pytest.approx(
        {
            "precision": 100 * seqeval.precision_score(gold, found),
            "recall": 100 * seqeval.recall_score(gold, found),
        }
    )


def test_spans_and_labels_are_inverses():
    spans = [("A", 0, 1), ("A", 1, 3), ("B", 4, 5)]
    assert labels_of(spans, 5) == ["B-A", "B-A", "I-A", "O", "B-B"]
    assert spans_of(labels_of(spans, 5)) == spans


@pytest.mark.parametrize(
    ("task", "gold", "found", "loss"),
    [
        ("tag", "A B C D", "A B C A", 0.25),
        ("chunk", "O O", "O O", 0),
        ("chunk", "O O", "B-X O", 1),
        ("chunk", "B-X O B-X", "B-X O O", 1 / 3),
    ],
)
def test_sentence_loss(task, gold, found, loss):
    tally = Tally(metric_for(task))
    assert tally.add(Example(Input(), gold.split()), Output(found.split())) == pytest.approx(loss)


def test_attachment_needs_the_head_and_ignores_subtypes():
    tally = Tally(metric_for("parse"))
    gold = Example(Input(), ["nmod:poss", "root", "obj", "punct"], [2, 0, 2, 2])
    assert tally.add(gold, Output(["nmod", "root", "obl", "punct"], [2, 0, 2, 3])) == 0.25
    assert (tally.score, tally.metric.extras(tally.counts)) == (75, {"las": 50})
    assert tally.metric.extras(tally.metric.count(gold, Output(heads=[2, 0, 2, 2]))) == {}


@pytest.mark.parametrize("seed", range(30))
def test_bleu_equals_sacrebleus(seed):
    chance = random.Random(seed)
    sentences, words = chance.choice([1, 2, 40]), "abcdefgh"[: chance.randint(2, 8)]

    def side(shortest):
        lengths = [chance.randint(shortest, 12) for _ in range(sentences)]
        return [" ".join(chance.choices(words, k=length)) for length in lengths]

    hypotheses, references = side(0), [side(1) for _ in range(chance.randint(1, 3))]
    tally = Tally(metric_for("translate"))
    for hypothesis, *wanted in zip(hypotheses, *references, strict=True):
        tally.add(Example(Input(), references=wanted), Output(translation=hypothesis))
    theirs = sacrebleu.corpus_bleu(hypotheses, references, tokenize="none")
    assert tally.score == pytest.approx(theirs.score)


def test_sentence_bleu_replaces_zero_counts():
    counts = bleu_counts(["a", "b", "x", "c"], [["a", "b", "c", "d", "e"]])
    expected = math.exp(1 - 5 / 4) * (3 / 4 * 1 / 3 * 0.01 / 2 * 0.01 / 1) ** 0.25
    assert sentence_bleu(counts) == pytest.approx(expected)
    assert sentence_bleu(bleu_counts(["a", "b"], [["a", "b"]])) == 1
    assert sentence_bleu(bleu_counts([], [["a"]])) == corpus_bleu(bleu_counts([], [["a"]])) == 0


def test_a_ranking_is_scored_by_its_first_candidate():
    candidates = [Candidate("x", {}, "no"), Candidate("y", {}, "just so")]
    gold, metric = (
        Example(Input(candidates=candidates), references=["just so"]),
        metric_for("rerank"),
    )
    assert metric.loss(metric.count(gold, Output(ranking=[1, 0]))) == 0
    assert metric.loss(metric.count(gold, Answer("id", ranking=["x", "y"]))) == 1
