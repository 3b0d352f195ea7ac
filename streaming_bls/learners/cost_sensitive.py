"""The policy of `bls` and `lols`: cost-sensitive one-against-all, by regression."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streaming_bls.learners.costs import fit_policy
from streaming_bls.learners.deviating import DeviatingLearner
from streaming_bls.learners.lesson import Lesson
from streaming_bls.learners.search import TUNE
from streaming_bls.spec import Spec
from streaming_bls.tasks.evidence import at_face_value
from streaming_bls.weights.adagrad import AdaGrad

TUNE.update(cs_fit=0.03, cs_damping=1.0)


class CostSensitiveLearner(DeviatingLearner):
    sharpness = 8.0

    @classmethod
    def defaults(cls, spec: Spec) -> dict[str, Any]:
        temperature = 0.3 if spec.settings.explorer == "thompson" else 0.1
        return super().defaults(spec) | {"learning_rate": 0.02, "temperature": temperature}

    @property
    def optimiser(self) -> AdaGrad:
        return super().optimiser._replace(damping=TUNE["cs_damping"])

    def supervise(self, lesson: Lesson, orders: list[NDArray[np.int64]]) -> None:
        lesson = lesson._replace(optimiser=AdaGrad(TUNE["cs_fit"], 1.0, 1e9))
        for order in orders:
            fit_policy(lesson, at_face_value(lesson.marks), order)
        if self.has_regressors:
            super().supervise(lesson, orders)
