"""The command `resume`, which lets a paused loop learn again."""

from typing import Annotated

import msgspec

from streaming_bls.cli.loop_connection import change
from streaming_bls.events.replies import Resumption
from streaming_bls.settings.fields import about
from streaming_bls.settings.target import Target


def command(
    target: Target,
    *,
    discard: Annotated[
        bool, about("Reject all feedback that is not yet learned, and drop a hold's learning.")
    ] = False,
) -> None:
    """Let a paused loop learn again, or end the guard's hold and accept what was learned in it."""
    change(target, "resume", msgspec.json.encode(Resumption(discard)), "Learning has resumed")
