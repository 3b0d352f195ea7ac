"""Pairwise preference learning (Sokolov et al. 2016): descend on E[loss of the pair (a, b)].

`a` is drawn under w and `b` under -w, so a pair's loss is high when `a` is the worse one.
"""

from typing import Any, NamedTuple

from streaming_bls.events.decision import Decision
from streaming_bls.events.judgement import Judgement
from streaming_bls.learners.loglinear.gradients import Objective, Trial
from streaming_bls.learners.loglinear.learner import LogLinearLearner
from streaming_bls.spec import Spec

_SIGNED, _SHIFTED, _CONTINUOUS, _BINARY = range(4)
_FORMS = {"signed": _SIGNED, "shifted": _SHIFTED, "continuous": _CONTINUOUS, "binary": _BINARY}


class PairwiseObjective(NamedTuple):
    """s = loss(a, b) ((phi(a) - E_w[phi]) - (phi(b) - E_-w[phi]))"""

    form: int
    paired: bool = True

    def weigh(self, trial: Trial, importance: float) -> tuple[float, float]:
        excess = trial.first_loss - trial.second_loss
        if self.form == _SHIFTED:
            return min(1.0, 1.0 + excess), importance
        if self.form == _CONTINUOUS:
            return max(0.0, excess), importance
        if self.form == _BINARY:
            return 1.0 if excess > 0 else 0.0, importance
        return excess, importance


class PairwiseRanking(LogLinearLearner):
    """Learns from a comparison of two sampled outputs.

    >>> from streaming_bls import Model
    >>> model = Model.train(task="tag", labels=["NOUN", "VERB"], learner="pr")
    >>> for _ in range(30):
    ...     shown = model.predict(["bark"])
    ...     losses = {each.id: float(each.labels != ["VERB"]) for each in shown.pair}
    ...     model.learn(shown, losses=losses)
    >>> model.predict(["bark"], learn=False).labels
    ['VERB']
    """

    feedback_kinds = ("pairs",)
    plain_rate = 3e-3
    adagrad_rate = 0.1

    @staticmethod
    def objective(settings: Any) -> Objective:
        return PairwiseObjective(_FORMS[settings.pair_feedback])

    @classmethod
    def defaults(cls, spec: Spec) -> dict[str, Any]:
        # `b` is soon always wrong, which holds `signed` near -1: noisy, but for a baseline.
        centred = not spec.settings.plain and spec.settings.baseline is not False
        return {"pair_feedback": "signed" if centred else "shifted"} | super().defaults(spec)

    @staticmethod
    def losses(judgement: Judgement) -> tuple[float, float] | None:
        return judgement.pair_losses

    @staticmethod
    def needs(spec: Spec, decision: Decision) -> str:
        if decision.second is None:
            return "the learner pr learns from pairs, and this prediction showed one output"
        return "the learner pr compares the outputs of `pair`: send `preferred` or `losses`"
