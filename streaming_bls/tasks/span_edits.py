"""What `add`, `remove` and `confirm` say of the tokens of an answer."""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import starmap

from msgspec.structs import replace

from streaming_bls.errors import EventError
from streaming_bls.events.decision import Decision, Input, Judged, Output
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.judgement import CORRECTED, REMOVED, RIGHT, UNJUDGED, Judgement
from streaming_bls.events.spans import SpanEdit
from streaming_bls.scores.spans import OUTSIDE, labels_of, spans_of, spread
from streaming_bls.tasks.given_output import offsets_fault, offsets_of
from streaming_bls.tasks.tokens import Mentions, covered_tokens
from streaming_bls.text.cutting import cut_at, in_units


def cut_for_edits(decision: Decision, feedback: Feedback) -> Judged:
    """The same event, over tokens and sentences that can spell the spans that it adds.

    An output that was left to chance has its probability only over its own tokens, and keeps them.
    """
    given = decision.input
    if not (given.text and feedback.edits_spans):
        return decision, feedback
    units, named = in_units(given), (feedback.add, feedback.remove, feedback.confirm)
    if fault := offsets_fault(units, [edit for edits in named for edit in edits or ()]):
        raise _invalid(f"a span {fault}")
    if not feedback.add or decision.output.explored or decision.second is not None:
        return decision, feedback
    added = [_trimmed(units, _by_offsets(edit, given)) for edit in feedback.add]
    if (cut := cut_at(given, [*map(offsets_of, added)])) is None:
        return decision, feedback
    origins = cut.origins

    def pieces(tokens: list[int] | None) -> list[int] | None:
        named = set(tokens or ())
        return tokens and [at for at, origin in enumerate(origins) if origin in named]

    def by_offsets(edits: list[SpanEdit] | None) -> list[SpanEdit] | None:
        return edits and [_by_offsets(edit, given) for edit in edits]

    places = [*(feedback.wrong or ()), *(feedback.right or ()), *(feedback.corrections or ())]
    if max(places, default=0) >= len(given.tokens):
        return decision, feedback  # It is refused as it stands.
    corrections = feedback.corrections and {
        bisect_left(origins, token) + at: piece
        for token, label in feedback.corrections.items()
        for at, piece in enumerate(spread([str(label)], [0] * origins.count(token)))
    }
    reviewed = feedback.reviewed
    return replace(
        decision,
        input=cut.input,
        output=_spread_output(decision.output, origins),
        own=decision.own and _spread_output(decision.own, origins),
    ), replace(
        feedback,
        wrong=pieces(feedback.wrong),
        right=pieces(feedback.right),
        corrections=corrections,
        add=added,
        remove=by_offsets(feedback.remove),
        confirm=by_offsets(feedback.confirm),
        reviewed=by_offsets(reviewed) if isinstance(reviewed, list) else reviewed,
    )


def edited_tokens(given: Input, shown: list[str], feedback: Feedback) -> Mentions:
    """An added span displaces the spans that it overlaps. The rest of those is unjudged, but for
    the token after it, which is now known not to continue it."""
    spans = {(start, end): label for label, start, end in spans_of(shown)}

    def tokens_of(edits: list[SpanEdit] | None, field: str) -> set[int]:
        named = {(*covered_tokens(edit, given), edit.label) for edit in edits or ()}
        for start, end, label in named:
            if (start, end) not in spans or label not in (None, spans[start, end]):
                raise _invalid(
                    f"`{field}` names a span that was not shown: tokens {start} to {end}"
                )
        return {position for start, end, _ in named for position in range(start, end)}

    removed = tokens_of(feedback.remove, "remove")
    added: dict[int, str] = {}
    for edit in feedback.add or ():
        start, end = covered_tokens(edit, given)
        labels = labels_of([(edit.label or "", 0, end - start)], end - start)
        for position, label in enumerate(labels, start):
            if added.setdefault(position, label) != label:
                raise _invalid(f"two spans in `add` overlap at token {position}")
    mentions: Mentions = {}
    for start, end in spans:
        if any(position in added for position in range(start, end)):
            mentions |= {at: (UNJUDGED, shown[at]) for at in range(start, end)}
            removed.update(at for at in range(start + 1, end) if at - 1 in added)
    mentions |= dict.fromkeys(removed, (REMOVED, OUTSIDE))
    for position, label in added.items():
        mentions[position] = (RIGHT if label == shown[position] else CORRECTED, label)
    for position in tokens_of(feedback.confirm, "confirm"):
        if mentions.setdefault(position, (RIGHT, shown[position]))[0] != RIGHT:
            raise _invalid(f"token {position} is in a span that is both confirmed and edited")
    return mentions


def pass_over_withheld(judgement: Judgement, feedback: Feedback) -> None:
    """Nobody saw those spans, so only an event that names one confirms it."""
    given = judgement.decision.input

    def tokens_of(spans: Iterable[SpanEdit]) -> set[int]:
        return {token for span in spans for token in range(*covered_tokens(span, given))}

    unseen = tokens_of(starmap(SpanEdit, judgement.decision.withheld or ()))
    unseen -= tokens_of([*(feedback.add or ()), *(feedback.confirm or ())])
    verdicts = judgement.verdicts or bytes([RIGHT]) * len(given.tokens) * (judgement.loss == 0)
    if verdicts and unseen:
        judgement.loss = feedback.loss or None
        judgement.verdicts = bytes(
            UNJUDGED if it == RIGHT and at in unseen else it for at, it in enumerate(verdicts)
        )


def _by_offsets(edit: SpanEdit, given: Input) -> SpanEdit:
    if edit.start is not None:
        return edit
    (first, end), offsets = covered_tokens(edit, given), given.offsets or []
    return SpanEdit(offsets[first][0], offsets[end - 1][1], label=edit.label)


def _trimmed(units: str, edit: SpanEdit) -> SpanEdit:
    """A selection often takes in a space that nobody meant."""
    start, end = offsets_of(edit)
    selected = units[start:end]
    if selected.isspace():
        raise _invalid("a span in `add` covers only white space")
    start, end = end - len(selected.lstrip()), start + len(selected.rstrip())
    return SpanEdit(start, end, label=edit.label)


def _spread_output(output: Output, origins: list[int]) -> Output:
    packed = output.packed_confidence
    confidence = b"".join([packed[2 * origin : 2 * origin + 2] for origin in origins])
    return Output(spread(output.labels or [], origins), packed_confidence=confidence)


def _invalid(message: str) -> EventError:
    return EventError("invalid_feedback", message)
