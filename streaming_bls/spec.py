"""`Spec`: a model's task, labels and settings, which is all of it but the weights."""

from typing import Literal

from msgspec import Struct

from streaming_bls.settings.learning import LearningSettings, TaskName


class EncoderSpec(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Which encoder a model holds, and where it came from."""

    source: str  # A name on the hub, or that of a folder.
    revision: str | None
    licence: str | None
    layers: int  # Vectors come from this layer.
    dimensions: int
    window: int  # The most pieces that it takes at once.
    digest: str  # Of its graph and tokenizer.
    is_table: bool = False  # Whether a table of pieces stands in for the graph.
    fine_tuned: bool = False  # On the examples of this model, starting from `source`.


class Spec(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Stored with every model, and sent with every policy."""

    task: TaskName
    settings: LearningSettings = LearningSettings()
    labels: tuple[str, ...] = ()  # Tags, IOB2 chunk tags or relations.
    added_labels: int = 0  # How many of `labels`, at their end, corrections brought in.
    columns: int = 0  # Inputs beside the token.
    label_column: Literal["upos", "xpos"] = "upos"  # What `tag` predicts in a CoNLL-U file.
    keep_types: tuple[str, ...] | None = None  # Other span types in a file are read as outside.
    feature_version: int = 1  # 2 differs only for `rerank`, which then reads text.
    tokeniser_version: int = 1
    encoder: EncoderSpec | None = None
    base: Literal["request", "classifier"] | None = None  # A classifier is also the encoder.
    kept_labels: tuple[str, ...] = ()  # An operator added them, or gave them a rule.
    classifier_labels: tuple[str, ...] = ()  # What each of its logits stands for, once renamed.
    tags: tuple[str, ...] = ()  # Those of a parser's own tagger, which fills its input column.
    # Old names and their new ones. One that is still among `labels` was merged: it keeps its
    # weights, and its answers take the new name.
    renamed: tuple[tuple[str, str], ...] = ()

    def __post_init__(self) -> None:
        if self.feature_version not in (1, 2) or self.tokeniser_version not in (1, 2, 3):
            raise ValueError(
                "its features or tokeniser are a later release's; upgrade streaming-bls"
            )
