"""Reading another system's output for an input: the `base` or the `shown` of a request."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from streaming_bls.errors import EventError
from streaming_bls.events.decision import GivenOutput, Input
from streaming_bls.events.prediction import LeftOut, Omission, Shown
from streaming_bls.events.spans import SpanEdit
from streaming_bls.limits import MAX_TOKENS
from streaming_bls.scores.spans import labels_of
from streaming_bls.text.cutting import cut_at, in_units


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


def fit_spans(
    given: Input, outputs: dict[str, Shown], types: Collection[str] | None = None
) -> tuple[Input, dict[str, Shown], list[LeftOut]]:
    """Leave out the spans that cannot stand, and cut a text's tokens for the rest.

    `outputs` are by field. Those of a `base` must have one of the `types`, if any are given.
    """
    spans = [span for output in outputs.values() for span in output.spans or ()]
    if len(spans) > MAX_TOKENS:
        raise EventError("too_large", f"there are {len(spans)} spans; the limit is {MAX_TOKENS}")
    # Whatever counts tokens counts those that the tokeniser made.
    has_offsets = all(span.start is not None for span in spans)
    cuts = bool(given.text) and has_offsets and not any(it.labels for it in outputs.values())
    units, fitted, left_out = in_units(given), dict(outputs), list[LeftOut]()
    for field, output in outputs.items():
        if own := output.spans:
            if any(it.label is None or not 0 <= (it.confidence or 0) <= 1 for it in own):
                raise _invalid(
                    f"a span of `{field}` needs a `label`, and any `confidence` from 0 to 1"
                )
            if given.text and (fault := offsets_fault(units, own)):
                raise _invalid(f"a span of `{field}` {fault}")
            ranges = [offsets_of(it) if cuts else _covered(it, given, field) for it in own]
            kept = _kept(own, ranges, types if field == "base" else None, left_out)
            fitted[field] = replace(output, spans=kept)
    edges = [offsets_of(span) for output in fitted.values() for span in output.spans or ()]
    if cuts and (cut := cut_at(given, edges)):
        given = cut.input
    return given, fitted, left_out


def offsets_of(span: SpanEdit) -> tuple[int, int]:
    return span.start or 0, span.end or 0


def offsets_fault(units: str, spans: Sequence[SpanEdit]) -> str | None:
    """What is wrong with spans' offsets into a text, which is `in_units`."""
    for start, end in map(offsets_of, spans):
        if end > len(units):
            return f"ends at {end}, past the end of the text, which is at {len(units)}"
        if any("\udc00" <= units[at : at + 1] <= "\udfff" for at in (start, end)):
            return f"from {start} to {end} splits a character that is two UTF-16 units"
    return None


def token_range(span: SpanEdit, given: Input) -> tuple[int, int] | None:
    """The tokens that a span covers, even in part. None if it covers none, or runs past the end."""
    if span.start is not None and given.offsets is not None:
        start = bisect_right(given.offsets, span.start, key=lambda offsets: offsets[1])
        end = bisect_left(given.offsets, span.end or 0, key=lambda offsets: offsets[0])
    elif span.token_start is not None:
        start, end = span.token_start, span.token_end or 0
    else:
        start, end = offsets_of(span)
    return (start, end) if start < end <= len(given.tokens) else None


def _kept(
    spans: Sequence[SpanEdit],
    ranges: list[tuple[int, int]],
    types: Collection[str] | None,
    left_out: list[LeftOut],
) -> list[SpanEdit]:
    """Of two that overlap, the longer stands, and then the surer."""

    def rank(at: int) -> tuple[int, float]:
        confidence = spans[at].confidence
        return ranges[at][0] - ranges[at][1], -(1.0 if confidence is None else confidence)

    kept: list[tuple[int, int, int]] = []
    for at in sorted(range(len(spans)), key=rank):
        span, (start, end) = spans[at], ranges[at]
        place, reason = bisect_left(kept, (end,)), None
        if types is not None and span.label not in types:
            reason = Omission.UNKNOWN_LABEL
        elif place and kept[place - 1][1] > start:
            other = kept[place - 1][2]
            is_same = (ranges[other], spans[other].label) == (ranges[at], span.label)
            reason = Omission.DUPLICATE if is_same else Omission.OVERLAP
        if reason is None:
            kept.insert(place, (start, end, at))
        else:
            places = span.start, span.end, span.token_start, span.token_end
            left_out.append(LeftOut(reason, span.label or "", *places))
    return [spans[at] for _, _, at in kept]


def _covered(span: SpanEdit, given: Input, field: str) -> tuple[int, int]:
    if (covered := token_range(span, given)) is None:
        raise _invalid(f"a span of `{field}` covers no token, or runs past the end of the text")
    return covered


def _from_spans(given: Input, spans: list[SpanEdit], field: str) -> GivenOutput:
    """They are those that `fit_spans` kept."""
    typed, confidences = [], [1.0] * len(given.tokens)
    for span in spans:
        start, end = _covered(span, given, field)
        typed.append((span.label or "", start, end))
        if span.confidence is not None:
            confidences[start:end] = [span.confidence] * (end - start)
    return GivenOutput(
        labels_of(typed, len(given.tokens)), None, confidences if min(confidences) < 1 else None
    )


def _invalid(message: str) -> EventError:
    return EventError("invalid_request", message)
