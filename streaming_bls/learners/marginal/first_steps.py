"""Short first steps for a model that has something to lose.

AdaGrad's first steps are its longest, so one early event could undo a good model. A young model
therefore steps as if its sums of squares were already large, most of all for the weights that many
words share. That wears off with its age, which counts the faults that it has learned from and
the outputs of another system.
"""

import math

from streaming_bls.compiled import inlined
from streaming_bls.weights.adagrad import AdaGrad

_OF_ALL, _OF_SHARED = 2.0, 100.0
_FADES_OVER = 20.0
GROWN_UP = 50 * _FADES_OVER


@inlined
def at_age(optimiser: AdaGrad, age: float) -> AdaGrad:
    rate, damping, ceiling, dense_pace, _, normalised = optimiser
    youth = math.exp(-age / _FADES_OVER)
    damping += _OF_ALL * youth
    return AdaGrad(rate, damping, ceiling, dense_pace, _OF_SHARED * youth, normalised)
