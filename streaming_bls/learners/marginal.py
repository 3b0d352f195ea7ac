"""`marginal`: raise the total probability of the outputs that agree with the feedback.

Any feedback becomes evidence about each token. At every state that the posterior passes through,
the gradient is the policy's distribution over actions minus the posterior's.
"""

from collections.abc import Sequence

import numpy as np

from streaming_bls.compiled import inner, kernel
from streaming_bls.events.decision import Judged
from streaming_bls.learners.lesson import Lesson, audit, is_audited, update_policy
from streaming_bls.learners.noise import Tallies, flip_rate, new_tallies, tally, weigh_marks
from streaming_bls.learners.ratings import NO_LOSS, Ratings, new_histograms, weigh_rating
from streaming_bls.learners.search import TUNE, SearchLearner
from streaming_bls.policies.posterior import (
    NO_EDGE,
    Lattice,
    build_lattice,
    new_lattice,
    outlook,
    weigh_actions,
)
from streaming_bls.policies.search import most_steps
from streaming_bls.spec import Spec
from streaming_bls.tasks.evidence import Evidence, at_face_value
from streaming_bls.weights.state import State

TUNE.update(
    beam=8,
    threshold=1e-3,
    certain=25.0,
    floor=1e-3,
    k=10.0,
    base=0.0,
    zero=1,
    allow=0.015,
    sure=0.99,
    skip=0.01,
    rep=0.0,
    tail=1e-3,
    damp=1.0,
    shift=0.0,
    ctail=0.1,
    spread=0.1,
    lossrate=1.0,
    eps=0.0,
    kk=3.0,
    T=2,
    bonus=0.0,
)


class Marginal(SearchLearner):
    feedback_kinds = ("marks", "loss", "corrections")
    family = "softmax"
    breadth = 16

    def __init__(self, spec: Spec, state: State) -> None:
        super().__init__(spec, state)
        self.tallies = state.array("tallies", new_tallies(), served=False)
        self.histograms = state.array("ratings", new_histograms(), served=False)
        self.tried = np.zeros((1 << 16, self.policy.values.shape[1] + 1), np.float32)
        self.confirmed = np.zeros(self.policy.values.shape[1])

    def fit(self, examples):
        super().fit(examples)
        if self.spec.task != "parse":
            np.add.at(self.confirmed, self.task.gold_marks(examples).named, 1)
            if TUNE["zero"]:
                self.policy.values[:, self.confirmed == 0] *= 0

    def study(self, lesson: Lesson, events: Sequence[Judged]) -> None:
        steps = most_steps(lesson.search.system, lesson.search.words)
        floor = np.zeros(len(lesson.scorer.scores), np.float32)
        lattice = new_lattice(steps, floor, TUNE["beam"], TUNE["threshold"])
        losses, per_error = np.full((2, len(events)), NO_LOSS)
        for at, (decision, feedback) in enumerate(events):
            if not feedback.judges_tokens:
                losses[at], per_error[at] = feedback.loss, self.task.loss_per_error(decision.output)
        scratch = np.empty((4, steps + 1))
        ratings = Ratings(
            losses,
            per_error,
            TUNE["spread"],
            self.histograms,
            scratch,
            np.array([TUNE[k] for k in ("tail", "damp", "shift", "ctail")], float),
        )
        t = np.array(
            [
                TUNE[k]
                for k in (
                    "floor",
                    "k",
                    "base",
                    "allow",
                    "sure",
                    "certain",
                    "skip",
                    "rep",
                    "lossrate",
                    "eps",
                    "kk",
                    "T",
                    "bonus",
                )
            ],
            float,
        )
        if self.spec.task == "parse":
            t[0] = t[9] = 0
        _study(
            lesson,
            at_face_value(lesson.marks),
            lattice,
            ratings,
            self.tallies,
            self.confirmed,
            t,
            self.tried,
        )


@kernel
def _study(
    lesson: Lesson,
    evidence: Evidence,
    lattice: Lattice,
    ratings: Ratings,
    tallies: Tallies,
    confirmed,
    t,
    tried,
) -> None:
    search, starts = lesson.search, lesson.search.words.starts
    for sentence in range(len(starts) - 1):
        scale = 1.0
        if ratings.losses[sentence] != NO_LOSS:
            weigh_rating(lesson, ratings, sentence, evidence)
            scale = t[8]
        else:
            if is_audited(lesson, sentence):
                audit(lesson, sentence, flip_rate(tallies, t[3]))
                tally(lesson, sentence, tallies, t[4])
            weigh_marks(lesson, sentence, flip_rate(tallies, t[3]), evidence, t[5])
        if t[0] or t[9]:
            for token in range(starts[sentence], starts[sentence + 1]):
                if evidence.weights[token] > 1 and evidence.named[token] >= 0:
                    confirmed[evidence.named[token]] += 1
            for a in range(len(confirmed)):
                lattice.floor[a] = t[2] + t[0] * (t[1] / (t[1] + confirmed[a]))
        search.system.prepare(evidence, starts[sentence], starts[sentence + 1])
        for node in range(build_lattice(search, lesson.scorer, evidence, sentence, lattice)):
            if _disagreement(lattice, node) > t[6]:
                _move_to_posterior(lesson, evidence, lattice, node, scale, t, tried, confirmed)
        if t[9]:
            for token in range(starts[sentence], starts[sentence + 1]):
                if evidence.named[token] >= 0 and lesson.marks.verdicts[token]:
                    tried[
                        search.words.attributes[token, 1] >> np.uint64(48), evidence.named[token]
                    ] += 1


@inner
def _disagreement(lattice: Lattice, node: int) -> float:
    """How much probability the evidence moves at a node, at most."""
    here = lattice.nodes[node]
    moved, index = 1 - here.agreement, here.last_edge
    while index != NO_EDGE:
        edge = lattice.edges[index]
        moved += edge.share * abs(outlook(lattice, edge.target) / here.future - 1) / 2
        index = edge.previous
    return here.mass * moved


@inner
def _move_to_posterior(
    lesson: Lesson,
    evidence: Evidence,
    lattice: Lattice,
    node: int,
    scale: float,
    t,
    tried,
    confirmed,
) -> None:
    here, gradient, posterior = lattice.nodes[node], lattice.policy, lattice.posterior
    support = here.support
    weigh_actions(lesson.search, lesson.scorer, evidence, node, lattice)
    here.support = support
    index = here.last_edge
    while index != NO_EDGE:
        edge = lattice.edges[index]
        posterior[edge.action] *= min(outlook(lattice, edge.target) / here.future, 1e30)
        index = edge.previous
    mass = np.float32(0)
    for action in range(len(posterior)):
        mass += posterior[action]
    token = lesson.search.states[node, 0]
    if t[9] and lesson.marks.verdicts[token] == 2:
        row = tried[lesson.search.words.attributes[token, 1] >> np.uint64(48)]
        wrong = 1 - posterior[evidence.named[token]] / mass
        mask = lesson.search.system.masks[lesson.search.system.legal(lesson.search.states, node)]
        best, top = -1, -1e30
        for a in range(len(mask)):
            v = lesson.scorer.scores[a] + t[12] * t[1] / (t[1] + confirmed[a])
            if mask[a] and row[a] < t[11] and a != evidence.named[token] and v > top:
                best, top = a, v
        if best >= 0:
            e = t[9] * wrong * row[-1] / (row[-1] + t[10])
            posterior[best] += mass * e / (1 - e)
            mass /= 1 - e
        row[-1] += wrong * here.mass
    for action in range(len(posterior)):
        gradient[action] = scale * here.mass * (gradient[action] - posterior[action] / mass)
    update_policy(lesson, node, gradient)
