"""Settings of the learners `el`, `pr` and `ce`."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from streaming_bls.settings.fields import NonNegative, PositiveCount, about

Decay = Literal["constant", "sqrt", "linear"]
PairFeedback = Literal["signed", "shifted", "continuous", "binary"]


class LogLinearSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """None stands for the default of the task and learner."""

    order: Annotated[Literal[1, 2] | None, about("Markov order of the chain CRF.")] = None
    plain: Annotated[
        bool | None, about("Plain stochastic gradients: turns `baseline` and `adagrad` off.")
    ] = None
    baseline: Annotated[
        bool | None, about("Subtract the expected feedback, to cut variance. `pg` takes it too.")
    ] = None
    adagrad: Annotated[bool | None, about("Give each weight its own step size.")] = None
    decay: Annotated[
        Decay | None, about("The rate falls with the square root of the steps, or in proportion.")
    ] = None
    decay_steps: Annotated[
        PositiveCount | None, about("Steps that count as one unit of time for `decay`.")
    ] = None
    momentum: Annotated[
        Annotated[float, Meta(ge=0, le=0.999)] | None,
        about("Share of each step that carries over into the next."),
    ] = None
    l2: Annotated[NonNegative | None, about("Strength of the pull of weights towards 0.")] = None
    clip: Annotated[
        Annotated[float, Meta(ge=1e-6, le=1)] | None,
        about("`ce` divides by the logged probability, or by this if it is larger."),
    ] = None
    max_importance: Annotated[
        Annotated[float, Meta(ge=1, le=1e6)] | None,
        about("The largest weight that `el` and `pr` give to late feedback."),
    ] = None
    pair_feedback: Annotated[
        PairFeedback | None, about("How `pr` turns two losses into the loss of a pair.")
    ] = None
    beam: Annotated[
        Annotated[int, Meta(ge=1, le=1000)] | None,
        about("Edges that pruning keeps for each span of a forest."),
    ] = None
