"""Reading another system's output for an input: the `base` or the `shown` of a request."""

from bisect import bisect_left, bisect_right

from streaming_bls.errors import EventError
from streaming_bls.events.decision import GivenOutput, Input
from streaming_bls.events.prediction import Shown
from streaming_bls.events.spans import SpanEdit
from streaming_bls.scores.spans import labels_of


def read_given_output(given: Input, output: Shown, field: str) -> GivenOutput:
    """Check that it fits the sentence, and spell spans as labels. `field` is for the errors."""
    length = len(given.tokens)
    if output.spans is not None:
        if output.labels is not None or output.heads is not None or output.confidence is not None:
            raise _invalid(f"`{field}` has `spans`, so it takes nothing else")
        return _from_spans(given, output.spans, field)
    for name in ("labels", "heads", "confidence"):
        if (values := getattr(output, name)) is not None and len(values) != length:
            raise _invalid(
                f"`{field}` needs `{name}`, one for each token; it has {len(values)} for {length}"
            )
    if output.heads and not 0 <= min(output.heads) <= max(output.heads) <= length:
        raise _invalid(f"`{field}` needs `heads`, one from 0 to {length} for each token")
    return GivenOutput(output.labels, output.heads, output.confidence)


def token_range(span: SpanEdit, given: Input) -> tuple[int, int] | None:
    """The tokens that a span covers, even in part. None if it covers none, or runs past the end."""
    start, end = span.token_start, span.token_end
    if start is None or end is None:
        start, end = span.start or 0, span.end or 0
        if given.offsets is not None:
            start = bisect_right(given.offsets, start, key=lambda offsets: offsets[1])
            end = bisect_left(given.offsets, end, key=lambda offsets: offsets[0])
    return (start, end) if start < end <= len(given.tokens) else None


def _from_spans(given: Input, spans: list[SpanEdit], field: str) -> GivenOutput:
    typed, confidences = [], [1.0] * len(given.tokens)
    reached = tokens_reached = 0
    for span in sorted(spans, key=lambda span: (token_range(span, given) or (0,), span.start or 0)):
        if (covered := token_range(span, given)) is None:
            raise _invalid(f"a span of `{field}` covers no token, or runs past the end of the text")
        if span.label is None or not 0 <= (span.confidence or 0) <= 1:
            raise _invalid(f"a span of `{field}` needs a `label`, and any `confidence` from 0 to 1")
        start, end = covered
        # Another tokeniser may end one span and begin the next inside one of our tokens.
        if start < tokens_reached and (span.start is None or not 0 < reached <= span.start):
            raise _invalid(f"two spans of `{field}` overlap at token {start}")
        if (start := max(start, tokens_reached)) < end:
            typed.append((span.label, start, end))
            if span.confidence is not None:
                confidences[start:end] = [span.confidence] * (end - start)
        reached, tokens_reached = span.end or 0, max(end, tokens_reached)
    return GivenOutput(
        labels_of(typed, len(given.tokens)), None, confidences if min(confidences) < 1 else None
    )


def _invalid(message: str) -> EventError:
    return EventError("invalid_request", message)
