"""Settings that say what a new model is to predict."""

from typing import Annotated, Any, Literal

from msgspec import Meta, defstruct

from streaming_bls.limits import MAX_COLUMNS
from streaming_bls.settings.fields import PositiveCount, about
from streaming_bls.settings.learning import TaskName
from streaming_bls.settings.reading import ReadingSettings
from streaming_bls.settings.sources import INPUT_FILE

File = Annotated[str, INPUT_FILE]
Columns = Annotated[
    Annotated[int, Meta(ge=0, le=MAX_COLUMNS)] | None,
    about("Inputs beside the token, for a model with no FILES: 1 for `parse`, else 0."),
]


class CorpusSettings(ReadingSettings, frozen=True, kw_only=True):
    """What to take from a file, where no model says."""

    task: Annotated[TaskName | None, about("What the model predicts.")] = None
    label: Annotated[
        Literal["upos", "xpos"] | None,
        about("The column that `tag` predicts in CoNLL-U; upos unless set."),
    ] = None
    keep_types: Annotated[
        tuple[str, ...] | None, about("Span types that `chunk` keeps, such as NP; all unless set.")
    ] = None


class TrainingSettings(CorpusSettings, frozen=True, kw_only=True):
    encoder: Annotated[
        str | None,
        about("An encoder: fast, small, base, multilingual, a hub's NAME[@REVISION] or a folder."),
    ] = None
    encoder_layers: Annotated[
        PositiveCount | None, about("Take the vectors from this layer; a middle one unless set.")
    ] = None
    base: Annotated[
        str | None,
        about("Start from a classifier (a name on the hub, or a folder), or from `request`."),
    ] = None
    rename: Annotated[
        tuple[str, ...] | None, about("Map a classifier's type or label to ours, as PER=person.")
    ] = None
    fine_tune: Annotated[
        bool | None, about("Tune the encoder's layers on the examples. Needs the extra `export`.")
    ] = None
    grammar: Annotated[File | None, about("The Hiero grammar of `translate`.")] = None
    language_model: Annotated[File | None, about("The ARPA language model of `translate`.")] = None
    initial_weights: Annotated[
        File | None, about("Weights that `translate` starts from, `name value` a line.")
    ] = None


# The fields that `retrain` shares with `train`. A Struct cannot have two bases with fields.
PretrainedSettings: Any = defstruct(
    "PretrainedSettings",
    [
        (name, TrainingSettings.__annotations__[name], None)
        for name in ("encoder", "encoder_layers", "base", "rename", "fine_tune")
    ],
    module=__name__,
    frozen=True,
    kw_only=True,
)
