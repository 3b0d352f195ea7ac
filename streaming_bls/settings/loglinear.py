"""Settings of the learners `el`, `pr` and `ce`."""

from typing import Annotated, Literal

from msgspec import Struct

from streaming_bls.settings.fields import about


class LogLinearSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """None stands for the default of the task and learner."""

    order: Annotated[Literal[1, 2] | None, about("Markov order of the chain CRF.")] = None
