"""Taking apart the scores that gave one token its label or its head."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import int64
from numpy.typing import NDArray

from streaming_bls.borrowing import borrow
from streaming_bls.compiled import kernel
from streaming_bls.errors import EventError
from streaming_bls.events.decision import Input
from streaming_bls.events.explanation import Contribution, ExplainRequest, Explanation, Source
from streaming_bls.features.bags import features_of
from streaming_bls.features.reading_out import Reading
from streaming_bls.features.tenants import NO_TENANTS
from streaming_bls.features.vectors import NO_VECTORS
from streaming_bls.learners.loglinear.learner import LogLinearLearner
from streaming_bls.learners.search.learner import SearchLearner
from streaming_bls.overrides.rules import is_ruled
from streaming_bls.policies.base_scores import NO_BASE
from streaming_bls.policies.chain import ChainPolicy
from streaming_bls.policies.rollout import best_derivations
from streaming_bls.policies.search import Scorer, Search, begin, find_rows, new_scorer, score
from streaming_bls.protocols import Predicting
from streaming_bls.tasks.arc_eager import ACTION_NAMES
from streaming_bls.tasks.tokens import TokenTask
from streaming_bls.text.documents import split_input

_CHOICES = 4


class _Part(NamedTuple):
    source: Source
    scores: NDArray[np.float32]  # For each action.
    name: str | None = None
    value: str | None = None


class _Choice(NamedTuple):
    taken: int
    legal: list[int]
    parts: list[_Part]


def explain(learner: Predicting, request: ExplainRequest, policy_version: int) -> Explanation:
    """Explain the answer that the request gets with `learn` false."""
    if not isinstance(learner.task, TokenTask):
        raise EventError("invalid_request", f"the task {learner.spec.task} has no token to explain")
    given, position = learner.read(request, "", policy_version).input, request.position or 0
    if request.position is None and not learner.task.labels_whole_texts:
        raise EventError("invalid_request", "`position` is needed, to say which token to explain")
    if position >= len(given.tokens):
        raise EventError(
            "invalid_request",
            f"position {position} is outside the {len(given.tokens)} tokens; it is 0-based",
        )
    if isinstance(learner, SearchLearner):
        (given,) = learner.prepared([given])
    number = bisect_right(given.sentences or (), position)
    sentence, first = split_input(given)[number], given.ranges[number][0]
    (output,), token = learner.exploit([sentence]), position - first
    if isinstance(learner, SearchLearner):
        taken, legal, parts = _of_search(learner.policy_for(sentence), sentence, token)
    else:
        assert isinstance(learner, LogLinearLearner) and output.labels is not None
        taken, legal, parts = _of_chain(learner, sentence, output.labels, token)
    total = np.sum([part.scores for part in parts], axis=0)
    shown = sorted(legal, key=lambda action: (action != taken, -total[action]))[:_CHOICES]
    names = learner.spec.labels if learner.task.labels_words else ACTION_NAMES

    def named(scores: NDArray[np.float32]) -> dict[str, float]:
        return {names[action]: round(float(scores[action]), 4) for action in shown}

    parts.sort(key=lambda part: -abs(part.scores[taken] - part.scores[shown[:2][-1]]))
    return Explanation(
        policy_version,
        position,
        given.typed_tokens[position],
        names[taken],
        named(total),
        [Contribution(part.source, named(part.scores), part.name, part.value) for part in parts],
        label=output.labels[token] if output.labels else None,
        head=output.heads[token] and output.heads[token] + first if output.heads else None,
        confidence=output.confidence[token] if output.confidence else None,
    )


def _of_search(learner: SearchLearner, sentence: Input, token: int) -> _Choice:
    """Scores are sums, so what a source gave is what goes missing without it."""
    search, values, task = learner.answering([sentence]), learner.best_values(), learner.task
    actions = best_derivations(search, values, learner.sharpness).actions

    def scores_of(search: Search) -> tuple[int, int, NDArray[np.float32]]:
        scorer = new_scorer(values, learner.sharpness)
        return *_score_choice(search, scorer, actions, token), scorer.scores

    step, situation, whole = scores_of(search)
    base: Sequence[object] = task.answers(sentence.base) if sentence.base else ()
    if learner.spec.base == "classifier":
        scores = search.base.of_labels[:, : len(learner.spec.labels)]
        base = [learner.spec.labels[best] for best in scores.argmax(axis=1)]
    state = search.states[step].tolist()
    reading = Reading(
        sentence, search.words.attributes, learner.spec.labels, base, state, task.fields
    )
    parts = _features(task.feature_names, values[search.rows], reading)
    if search.bias.any():
        parts.append(_Part("feature", search.bias, "span rate"))
    if task.labels_whole_texts:
        parts += _words(sentence.tokens[0], values[search.bags.rows])
    without: dict[Source, Search] = {}
    if sentence.tenant:
        without["tenant"] = search = search._replace(tenants=NO_TENANTS)
    if len(search.base.pins.named) and search.base.pins.weights.any():
        kind: Source = "rule" if is_ruled(search.base.pins, token) else "correction"
        without[kind] = search = search._replace(base=search.base._replace(pins=NO_BASE.pins))
    if learner.spec.base:
        without["base"] = search = search._replace(base=NO_BASE)
    if learner.encoder:
        without["encoder"] = search._replace(vectors=NO_VECTORS)
    for source, lesser in without.items():
        rest = scores_of(lesser)[2]
        parts.append(_Part(source, whole - rest))
        whole = rest
    return _Choice(actions[step], np.flatnonzero(task.system.masks[situation]).tolist(), parts)


@kernel
def _score_choice(
    search: Search, scorer: Scorer, actions: NDArray[np.int32], token: int
) -> tuple[int, int]:
    """Score the step that decides a token. Returns that step, and its row of legal actions."""
    search = borrow(search)
    system, states = search.system, search.states
    for step in range(begin(search, int64(0))):
        if system.decides(states, step, actions[step])[0] == token:
            break
        system.apply(states, step, actions[step], step + 1)
    score(search, scorer, step)
    find_rows(search, step)
    return step, system.legal(states, step)


def _of_chain(learner: LogLinearLearner, sentence: Input, labels: list[str], token: int) -> _Choice:
    """Each rival is the same output with another label at this token."""
    policy, known = learner.policy, learner.spec.labels
    assert isinstance(policy, ChainPolicy)
    (trellis,) = policy.structures([sentence])
    values, scale = learner.descent.table.values, np.float32(learner.descent.scale[0])
    own = values[trellis.rows[trellis.slots[token]], : len(known)] * scale
    reading = Reading(sentence, np.empty((0, 0), np.uint32), known, (), [token], {})
    whole = policy.scores_of_swaps(trellis, values, labels, token) * scale
    neighbours = _Part("neighbours", np.nan_to_num(whole - own.sum(axis=0), neginf=0))
    parts = [*_features(policy.feature_names, own, reading), neighbours]
    return _Choice(known.index(labels[token]), np.flatnonzero(np.isfinite(whole)).tolist(), parts)


def _words(text: str, rows: NDArray[np.float32]) -> list[_Part]:
    """What each word gave, with the runs of letters in it, and each pair of words."""
    sums: dict[tuple[str, str], Any] = defaultdict(int)
    for feature, row in zip(features_of(text), rows, strict=True):
        sums["pair" if feature.kind == "pair" else "word", feature.word] += row
    return [_Part("feature", scores, *name) for name, scores in sums.items()]


def _features(
    names: Sequence[tuple[str, int]], rows: NDArray[np.float32], reading: Reading
) -> list[_Part]:
    return [
        _Part("feature", row, template or "bias", reading.of(template, column) or None)
        for (template, column), row in zip(names, rows, strict=True)
    ]
