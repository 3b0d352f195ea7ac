"""Adapting the Europarl system to a domain, over its forests or over its n-best lists."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numba.typed import List
from numpy.typing import NDArray

from simulators.papers.translation_system import Domain
from simulators.support.bandit import Problem, Settings
from streaming_bls.compiled import inner, kernel
from streaming_bls.events.decision import Input
from streaming_bls.events.example import Example
from streaming_bls.learners import build_learner
from streaming_bls.learners.loglinear.learner import LogLinearLearner
from streaming_bls.policies.forest import ForestPolicy
from streaming_bls.policies.inference import decode_output
from streaming_bls.policies.structure import Parts, Rows, Structure
from streaming_bls.scores.bleu import ORDER, References, corpus_bleu, sentence_bleu
from streaming_bls.settings.learning import LearningSettings, TaskName
from streaming_bls.spec import Spec
from streaming_bls.translation.arrays import Doubles, Ints
from streaming_bls.translation.forest import Forest
from streaming_bls.translation.grammar import GrammarRule, compile_grammar
from streaming_bls.translation.resources import as_resources
from streaming_bls.translation.rules import Rules, target_words
from streaming_bls.weights.state import Tensors

LIST_SIZE = 100
Counts = NDArray[np.int64]  # BLEU's counts, a row for each sentence.


class Adaptation(NamedTuple):
    problem: Problem
    test_counts: Callable[[Rows], Counts]  # Of the best translations under a table of weights.


class ForestUser(NamedTuple):
    """Reports 1 - sentence BLEU. Words are numbered as in the grammar, and on from there."""

    rules: Rules
    forests: Sequence[Forest]
    sources: Sequence[Ints]
    references: Sequence[Ints]

    def loss(self, index: int, parts: Parts) -> float:
        forest = self.forests[index]
        words = target_words(self.rules, forest.rules[forest.rule[parts]])
        for at, word in enumerate(words):
            if word >= self.rules.words:
                words[at] = self.sources[index][word - self.rules.words]
        return 1 - _sentence_bleu(words, self.references[index])


class ListUser(NamedTuple):
    """Reports 1 - sentence BLEU."""

    losses: Sequence[Doubles]

    def loss(self, index: int, parts: Parts) -> float:
        return self.losses[index][parts[0]]


def over_forests(system: LogLinearLearner, domain: Domain) -> Adaptation:
    policy = system.policy
    assert isinstance(policy, ForestPolicy)
    decoder = policy.decoder

    def counter(examples: Sequence[Example]) -> Callable[[Rows], Counts]:
        structures = list(policy.structures([each.input for each in examples]))
        judges = [_judge(each) for each in examples]

        def count(weights: Rows) -> Counts:
            rows = []
            for example, structure, judge in zip(examples, structures, judges, strict=True):
                edges = decode_output(structure, weights, 1.0)[0]
                rows.append(
                    judge.count(decoder.translation(structure.forest, edges, example.input.tokens))
                )
            return np.array(rows)

        return count

    numbers = {word: number for number, word in enumerate(decoder.words)}

    def numbered(words: Sequence[str]) -> Ints:
        return np.array([numbers.setdefault(word, len(numbers)) for word in words], np.int32)

    structures = list(policy.structures([each.input for each in domain.stream]))
    user = ForestUser(
        decoder.rules,
        List(each.forest for each in structures),
        List(numbered(each.input.tokens) for each in domain.stream),
        List(
            numbered(reference.split())
            for each in domain.stream
            for reference in each.references or ()
        ),
    )
    # The forests are ready, so a learner needs the system's weights and not its million rules.
    grammar = compile_grammar([GrammarRule(("",), (), dict.fromkeys(decoder.dense_names, 0.0))])
    resources = as_resources(grammar, None, decoder.weights)

    def build(settings: Settings) -> LogLinearLearner:
        return _learner("translate", settings, resources)

    problem = Problem(build, List(structures), user, _scorer(counter(domain.dev)))
    return Adaptation(problem, counter(domain.test))


def over_lists(system: LogLinearLearner, domain: Domain) -> Adaptation:
    """A new `rerank` model trusts the order of a list, so it starts where the system stands."""
    generator, generator_weights = system.policy, system.weights
    assert isinstance(generator, ForestPolicy)
    policy = _learner("rerank", {}).policy

    def listed(example: Example) -> tuple[Structure, Counts]:
        candidates = [
            each for each, _ in generator.candidates(example.input, generator_weights, LIST_SIZE)
        ]
        [structure], judge = policy.structures([Input(candidates=candidates)]), _judge(example)
        return structure, np.array([judge.count((each.text or "").split()) for each in candidates])

    def counter(examples: Sequence[Example]) -> Callable[[Rows], Counts]:
        lists = [listed(each) for each in examples]
        return lambda weights: np.array(
            [counts[decode_output(each, weights, 1.0)[0][0]] for each, counts in lists]
        )

    structures, losses = List(), List()
    for structure, counts in map(listed, domain.stream):
        structures.append(structure)
        losses.append(np.array([1 - sentence_bleu(row) for row in counts.tolist()]))
    problem = Problem(
        partial(_learner, "rerank"), structures, ListUser(losses), _scorer(counter(domain.dev))
    )
    return Adaptation(problem, counter(domain.test))


def bleu_of(counts: Counts) -> float:
    return corpus_bleu(counts.sum(axis=0).tolist())


def _scorer(count: Callable[[Rows], Counts]) -> Callable[[Rows], float]:
    return lambda weights: bleu_of(count(weights))


def _judge(example: Example) -> References:
    return References([reference.split() for reference in example.references or ()])


def _learner(
    task: TaskName, settings: Settings, resources: Tensors | None = None
) -> LogLinearLearner:
    learner = build_learner(Spec(task=task, settings=LearningSettings(**settings)), resources)
    assert isinstance(learner, LogLinearLearner)
    return learner


@kernel
def _sentence_bleu(words: Ints, reference: Ints) -> float:
    """`scores.bleu.sentence_bleu`, compiled."""
    orders, log_precision = min(ORDER, len(words)), 0.0
    for length in range(1, orders + 1):
        total, matches = len(words) - length + 1, 0
        for start in range(total):
            # An n-gram matches while the reference has it as often as the words have had it.
            allowed = _occurrences(words, start, length, reference, len(reference))
            matches += allowed > 0 and allowed >= _occurrences(
                words, start, length, words, start + length
            )
        if not matches and length == 1:
            return 0.0
        log_precision += np.log(max(matches, 0.01) / total)
    if not orders:
        return 0.0
    return np.exp(min(0.0, 1 - len(reference) / len(words)) + log_precision / orders)


@inner
def _occurrences(words: Ints, start: int, length: int, text: Ints, stop: int) -> int:
    found = 0
    for at in range(stop - length + 1):
        same = 0
        while same < length and text[at + same] == words[start + same]:
            same += 1
        found += same == length
    return found
