"""Settings that shape a model and are stored in it."""

from typing import Annotated, Literal

from msgspec import Meta

from streaming_bls.settings.fields import Count, Positive, Probability, about
from streaming_bls.settings.loglinear import LogLinearSettings

# Each has a module of its name in `tasks/`.
TaskName = Literal["tag", "chunk", "parse", "classify", "rerank", "translate"]
LearnerName = Literal["marginal", "bls", "lols", "pg", "dagger", "el", "pr", "ce"]
ExplorerName = Literal["greedy", "epsilon", "boltzmann", "thompson", "oracle"]
FeedbackKind = Literal["marks", "loss", "corrections", "pairs"]


class LearningSettings(LogLinearSettings, frozen=True, kw_only=True):
    """None stands for the default of the task and learner."""

    learner: Annotated[LearnerName | None, about("The learning algorithm.")] = None
    explorer: Annotated[ExplorerName | None, about("How a search learner deviates.")] = None
    seed: Annotated[Count | None, about("Fixes every random choice.")] = None
    learning_rate: Annotated[Positive | None, about("Step size when learning from feedback.")] = (
        None
    )
    epochs: Annotated[Count | None, about("Passes over the reference data.")] = None
    bits: Annotated[
        Annotated[int, Meta(ge=4, le=26)] | None, about("The model has 2^bits rows of weights.")
    ] = None
    epsilon: Annotated[Probability | None, about("Share of sentences with a deviation.")] = None
    temperature: Annotated[Positive | None, about("Temperature of `boltzmann`.")] = None
    deviation: Annotated[
        Literal["uniform", "uncertainty", "regret"] | None,
        about("How the step of a deviation is chosen."),
    ] = None
    beta: Annotated[Probability | None, about("Share of roll-outs by the reference policy.")] = None
    exploit: Annotated[
        Literal["latest", "averaged", "past"] | None,
        about("The policy that answers when there is no deviation."),
    ] = None
    local_costs: Annotated[
        bool | None, about("`bls` charges the action taken with its own mark, not the whole loss.")
    ] = None
    reuse_marks: Annotated[
        bool | None,
        about("`bls` takes a cost from the marks wherever they tell it, in any roll-out."),
    ] = None
    normalised: Annotated[
        bool | None,
        about("`bls` takes large steps that cannot overshoot, and weighs noisy costs less."),
    ] = None
    new_labels: Annotated[
        Annotated[int, Meta(ge=0, le=256)] | None,
        about("How many unknown labels corrections may bring in."),
    ] = None
    safeguards: Annotated[
        bool | None, about("`marginal` doubts careless feedback, and bounds what one event does.")
    ] = None
    multiple_roots: Annotated[bool | None, about("Let a tree have several roots.")] = None
