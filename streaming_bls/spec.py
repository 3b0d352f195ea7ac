"""`Spec`: a model's task, labels and settings, which is all of it but the weights."""

from typing import Literal

from msgspec import Struct

from streaming_bls.settings.learning import LearningSettings, TaskName


class Spec(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Stored with every model, and sent with every policy."""

    task: TaskName
    settings: LearningSettings = LearningSettings()
    labels: tuple[str, ...] = ()  # Tags, IOB2 chunk tags or relations.
    added_labels: int = 0  # How many of `labels`, at their end, corrections brought in.
    columns: int = 0  # Inputs beside the token.
    label_column: Literal["upos", "xpos"] = "upos"  # What `tag` predicts in a CoNLL-U file.
    keep_types: tuple[str, ...] | None = None  # Other span types in a file are read as outside.
    feature_version: int = 1
    tokeniser_version: int = 1

    def __post_init__(self) -> None:
        if (self.feature_version, self.tokeniser_version) != (1, 1):
            raise ValueError(
                "its features or tokeniser are a later release's; upgrade streaming-bls"
            )
