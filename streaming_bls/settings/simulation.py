"""Settings of a simulation: its data, its user and its pace."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from streaming_bls.limits import MAX_TOKENS
from streaming_bls.settings.fields import (
    Count,
    NonNegative,
    Positive,
    PositiveCount,
    Probability,
    about,
)
from streaming_bls.settings.serving import Replicas
from streaming_bls.settings.training import File, TrainingSettings

UserKind = Literal[
    "marks",
    "loss",
    "corrections",
    "spans",
    "removals",
    "additions",
    "pairs",
    "preferences",
    "mixed",
]


class ScenarioSettings(TrainingSettings, frozen=True, kw_only=True):
    """The files of a simulation."""

    reference: Annotated[
        tuple[File, ...], about("Labelled data for the reference policy; with none, a cold start.")
    ] = ()
    reference_sentences: Annotated[
        PositiveCount | None, about("Train the reference on this many sentences, from the start.")
    ] = None
    model: Annotated[File | None, about("A trained model to take as the reference.")] = None
    stream: Annotated[
        tuple[File, ...],
        Meta(min_length=1),
        about("Labelled data to stream. Repeat it for several files in a row."),
    ]
    stream_sentences: Annotated[
        PositiveCount | None, about("Stream this many sentences of each file, from the start.")
    ] = None
    function_heads: Annotated[
        bool, about("Rewrite the stream's trees so that function words are heads.")
    ] = False
    declare_labels: Annotated[bool, about("Give a new model the stream's labels too.")] = True
    dev: Annotated[File | None, about("Labelled data on which the final weights are chosen.")] = (
        None
    )
    shadow: Annotated[File | None, about("A model whose outputs the user sees and judges.")] = None


class UserSettings(Struct, frozen=True, kw_only=True):
    """What the simulated user says, and how reliably."""

    feedback: Annotated[
        UserKind | None, about("What the user sends; the default suits the learner.")
    ] = None
    loss_levels: Annotated[
        Annotated[int, Meta(ge=2, le=1000)] | None,
        about("Round a loss to this many levels: 5 for stars, 2 for thumbs."),
    ] = None
    loss_rounding: Annotated[
        Literal["nearest", "up"], about("With `up`, only a perfect output gets the best level.")
    ] = "nearest"
    noise: Annotated[
        Probability, about("Share of marks and preferences flipped, and of losses drawn at random.")
    ] = 0.0
    miss: Annotated[
        Probability, about("Share of wrong tokens, or of spans to edit, that the user overlooks.")
    ] = 0.0
    judged: Annotated[
        Annotated[float, Meta(gt=0, le=1)], about("Share of each sentence's tokens that is judged.")
    ] = 1.0
    judged_by: Annotated[
        Literal["chance", "confidence"], about("Judge random tokens, or the least confident.")
    ] = "chance"
    drop: Annotated[Probability, about("Share of predictions that get no feedback.")] = 0.0
    reviewed: Annotated[
        Literal["spans"] | None, about("Say that the user saw only the predicted spans.")
    ] = None
    read: Annotated[
        Annotated[float, Meta(gt=0, le=1)],
        about("Share of each text, from its start, that is read."),
    ] = 1.0
    clicks: Annotated[bool, about("Send each edit of a span as an event of its own.")] = False
    reviewers: Annotated[Count, about("Share the events among this many named reviewers.")] = 0
    false_reviewers: Annotated[Count, about("How many of them send false corrections.")] = 0
    tenants: Annotated[
        Count, about("Share the stream among this many tenants; every other swaps two labels.")
    ] = 0
    slips: Annotated[Count, about("Correct the commonest word wrongly in this many sentences.")] = 0
    vandal: Annotated[
        Annotated[int, Meta(ge=0, le=MAX_TOKENS)],
        about("Begin with one event of this many wrong corrections."),
    ] = 0

    def __post_init__(self) -> None:
        if self.false_reviewers > self.reviewers:
            raise ValueError("--false-reviewers are among --reviewers, and cannot be more")


class SimulationSettings(UserSettings, frozen=True, kw_only=True):
    """How the stream is played, on either engine."""

    passes: Annotated[PositiveCount, about("Passes over the stream.")] = 1
    shuffle: Annotated[bool, about("Play each pass in a new random order.")] = False
    in_flight: Annotated[
        PositiveCount | None,
        about("Sentences shown but not yet in the served policy: 1 locally, 256 on Ray."),
    ] = None
    dev_every: Annotated[
        PositiveCount | None, about("Sentences between scores on --dev; a 20th of the run.")
    ] = None


class EngineSettings(Struct, frozen=True, kw_only=True):
    """Where the simulation runs."""

    engine: Annotated[
        Literal["local", "ray"] | None,
        about("One process (the default), or the whole loop on Ray."),
    ] = None
    url: Annotated[str | None, about("Drive the loop that is running at this address.")] = None
    api_key: Annotated[str | None, about("The key of the loop at --url.")] = None
    simulators: Annotated[Replicas, about("Simulator actors on Ray.")] = 2
    replicas: Annotated[Replicas, about("Prediction servers on Ray.")] = 1
    ray_address: Annotated[str | None, about("A running Ray cluster, or `auto`.")] = None
    state: Annotated[
        str | None, about("A directory for the loop's log and snapshots; temporary unless set.")
    ] = None
    rate: Annotated[Positive | None, about("Most sentences a second, on Ray.")] = None
    delay: Annotated[NonNegative, about("Seconds that the user takes to answer, on Ray.")] = 0.0

    @property
    def on_ray(self) -> bool:
        return self.engine == "ray" or self.url is not None

    def __post_init__(self) -> None:
        if self.url is not None and self.engine == "local":
            raise ValueError("--url drives a running loop, which --engine local does not")
        if (self.rate or self.delay) and not self.on_ray:
            raise ValueError(
                "--rate and --delay need --engine ray; the local engine has no clock, "
                "and --in-flight makes its feedback late"
            )


class ResultSettings(Struct, frozen=True, kw_only=True):
    """What a simulation leaves behind."""

    played: Annotated[Path | None, about("Write each response here, as a line of JSON.")] = None
    out: Annotated[Path | None, about("Write the final model here.")] = None
    plot: Annotated[Path | None, about("Draw the learning curve in this PNG, SVG or PDF.")] = None
    json: Annotated[bool, about("Print the report as one JSON object.")] = False
