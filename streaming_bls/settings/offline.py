"""Settings that choose feedback from a loop's log."""

import math
from datetime import datetime
from pathlib import Path
from typing import Annotated

from msgspec import Struct

from streaming_bls.errors import SettingsError
from streaming_bls.settings.fields import about

Span = tuple[float, float]  # Unix times. The end is exclusive.
_TIME = "2026-03-01T14:00, in local time unless it names a zone"


class Selection(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Times are those at which the log took the feedback."""

    state: Annotated[Path, about("The directory for the loop's snapshots and embedded log.")]
    since: Annotated[str | None, about(f"Use feedback from this time on, such as {_TIME}.")] = None
    until: Annotated[str | None, about("Use feedback from before this time.")] = None
    without_time: Annotated[
        tuple[str, ...], about("Leave out the feedback of a span of time, as START/END.")
    ] = ()
    without_reviewer: Annotated[
        tuple[str, ...], about("Leave out the feedback that named this `reviewer`.")
    ] = ()
    without_subject: Annotated[
        tuple[str, ...], about("Leave out the predictions whose request named this `subject`.")
    ] = ()

    def __post_init__(self) -> None:
        self.spans_left_out()

    def spans_left_out(self) -> list[Span]:
        since, until = _span(self.since, self.until, "--since and --until")
        spans = [(-math.inf, since), (until, math.inf)]
        for text in self.without_time:
            if text.count("/") != 1 or text == "/":
                raise SettingsError(f"--without-time takes START/END, not {text!r}")
            start, end = text.split("/")
            spans.append(_span(start, end, "--without-time"))
        return spans


def _span(start: str | None, end: str | None, flags: str) -> Span:
    try:
        first = datetime.fromisoformat(start).timestamp() if start else -math.inf
        last = datetime.fromisoformat(end).timestamp() if end else math.inf
    except (ValueError, OverflowError) as error:
        raise SettingsError(f"{flags}: {error}; write a time as {_TIME}") from error
    if first >= last:
        raise SettingsError(f"{flags}: {start} is not before {end}")
    return first, last
