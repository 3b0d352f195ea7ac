"""The policy of `bls` and `lols`: cost-sensitive one-against-all, by regression."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streaming_bls.learners.search.costs import SUPERVISOR, fit_policy
from streaming_bls.learners.search.deviating import DeviatingLearner
from streaming_bls.learners.search.learner import token_task
from streaming_bls.learners.search.training_batch import TrainingBatch
from streaming_bls.spec import Spec
from streaming_bls.tasks.evidence import at_face_value


class CostSensitiveLearner(DeviatingLearner):
    sharpness = 8.0
    damping = SUPERVISOR.damping
    dense_pace = SUPERVISOR.dense_pace
    supervisor = SUPERVISOR

    @classmethod
    def defaults(cls, spec: Spec) -> dict[str, Any]:
        temperature = 0.3 if spec.settings.explorer == "thompson" else 0.07
        own = {"learning_rate": token_task(spec).rates.regression, "temperature": temperature}
        return super().defaults(spec) | own

    def supervise(self, batch: TrainingBatch, orders: list[NDArray[np.int64]]) -> None:
        for order in orders:
            fit_policy(batch, at_face_value(batch.marks), order)
