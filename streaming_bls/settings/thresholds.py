"""Settings that trade the precision of spans for their recall."""

from typing import Annotated

from msgspec import Meta, Struct

from streaming_bls.errors import SettingsError
from streaming_bls.settings.fields import about

_Share = Annotated[float, Meta(gt=0, le=1)]
DefaultLevel = Annotated[
    _Share | None, about("For spans: under 0.5 finds more, and over it keeps only the sure.")
]


class Thresholding(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    threshold: DefaultLevel = None
    target_recall: Annotated[
        _Share | None, about("Pick the threshold that wholly covers this share of labelled spans.")
    ] = None

    def __post_init__(self) -> None:
        if self.threshold is not None and self.target_recall is not None:
            raise SettingsError("--target-recall picks the threshold; leave out --threshold")
