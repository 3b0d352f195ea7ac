"""Documents: inputs of several sentences, which a policy labels and learns from one at a time.

Requests, decisions and feedback count tokens through the whole text. These functions cut them into
sentences for a learner, and join what it answers.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from operator import attrgetter
from typing import Any

from msgspec.structs import asdict, replace

from streaming_bls.events.decision import Decision, Input, Judged, Output
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.spans import SpanEdit
from streaming_bls.scores.given_output import token_range
from streaming_bls.text.documents import local_heads, split_input

Explored = list[tuple[Output, Output | None]]
_SENTENCES = attrgetter("sentences")
_SPAN_FIELDS = ("remove", "add", "confirm", "reviewed")
_TOKEN_FIELDS = ("wrong", "right", "corrections", "relations")


class SentenceFeedback(Feedback, gc=False):
    """What an event says of one sentence. A bound on the event holds for all its sentences."""

    share: float = 1.0


def exploit_by_sentence(
    exploit: Callable[[Sequence[Input]], list[Output]], inputs: Sequence[Input]
) -> list[Output]:
    if not any(map(_SENTENCES, inputs)):
        return exploit(inputs)
    outputs = iter(exploit([part for given in inputs for part in split_input(given)]))
    return [join_outputs(given, [*islice(outputs, len(given.ranges))]) for given in inputs]


def explore_by_sentence(
    explore: Callable[[Sequence[Input]], Explored], inputs: Sequence[Input]
) -> Explored:
    if not any(map(_SENTENCES, inputs)):
        return explore(inputs)
    pairs = iter(explore([part for given in inputs for part in split_input(given)]))
    explored: Explored = []
    for given in inputs:
        firsts, seconds = zip(*islice(pairs, len(given.ranges)), strict=True)
        second = None if None in seconds else join_outputs(given, seconds)
        explored.append((join_outputs(given, firsts), second))
    return explored


def join_outputs(given: Input, outputs: Sequence[Output]) -> Output:
    if len(outputs) == 1:
        return outputs[0]
    joined = Output(
        labels=[label for each in outputs for label in each.labels or ()] or None,
        packed_confidence=b"".join(each.packed_confidence for each in outputs),
        derivation=[step for each in outputs for step in each.derivation or ()] or None,
        explored=any(each.explored for each in outputs),
        step=next((each.step for each in outputs if each.step is not None), None),
        log_probability=sum(each.log_probability for each in outputs),
    )
    if outputs[0].heads is not None:
        joined.heads = [
            head and head + first
            for (first, _), each in zip(given.ranges, outputs, strict=True)
            for head in each.heads or ()
        ]
    if joined.explored:
        blank: dict[str, Any] = {"labels": None, "heads": None, "derivation": None}
        joined.chances = [replace(each, packed_confidence=b"", **blank) for each in outputs]
    return joined


def split_output(given: Input, output: Output, task: str) -> list[Output]:
    if not given.sentences:
        return [output]
    return [
        _output_of(output, at, first, end, task) for at, (first, end) in enumerate(given.ranges)
    ]


def split_events(
    events: Sequence[Judged],
    task: str,
    share_of: Callable[[Decision, Feedback], float],
    *,
    blames_all: bool,
) -> Sequence[Judged]:
    """An event for each sentence of checked events.

    Each sentence gets its text's loss. But unless the learner `blames_all`, a loss of 1 says only
    that something is wrong, and goes to the sentence that was most in doubt.
    """
    if not any(decision.input.sentences for decision, _ in events):
        return events
    parts: list[Judged] = []
    for decision, feedback in events:
        if not decision.input.sentences:
            parts.append((decision, feedback))
            continue
        whole = SentenceFeedback(**asdict(feedback), share=share_of(decision, feedback))
        own = list(_sentence_events(decision, whole, task, keeps_loss=blames_all))
        if not blames_all and not feedback.judges_tokens and feedback.loss == 1:
            own = [min(own, key=lambda event: min(event[0].output.confidence or [1.0]))]
        parts += own
    return parts


def _sentence_events(
    decision: Decision, feedback: Feedback, task: str, *, keeps_loss: bool
) -> Iterator[Judged]:
    given = decision.input
    if feedback.judges_tokens and not keeps_loss:
        feedback = replace(feedback, loss=None)
    outputs = split_output(given, decision.output, task)
    seconds = decision.second and split_output(given, decision.second, task)
    said = _by_sentence(given, feedback, task)
    for at, part in enumerate(split_input(given)):
        second = seconds[at] if seconds else None
        own = replace(decision, input=part, output=outputs[at], second=second)
        yield own, replace(feedback, **said[at])


def _output_of(output: Output, sentence: int, first: int, end: int, task: str) -> Output:
    labels = output.labels and output.labels[first:end]
    if labels and task == "chunk":
        labels[0] = _opening(labels[0])
    return replace(
        output.chances[sentence] if output.chances else Output(),
        labels=labels,
        heads=output.heads and local_heads(output.heads, first, end),
        packed_confidence=output.packed_confidence[2 * first : 2 * end],
        derivation=output.derivation and output.derivation[2 * first : 2 * end],
    )


def _by_sentence(given: Input, feedback: Feedback, task: str) -> list[dict[str, Any]]:
    """For each sentence, the feedback's fields that name tokens, counted from its own first."""
    ranges = given.ranges
    sentence_of = [number for number, (first, end) in enumerate(ranges) for _ in range(first, end)]
    said: list[dict[str, Any]] = [{} for _ in ranges]
    edited = set(feedback.corrections or ())
    for name in _SPAN_FIELDS:
        if isinstance(edits := getattr(feedback, name), list):
            for fields in said:
                fields[name] = []
            for edit in edits:
                start, stop = token_range(edit, given) or (0, 0)
                edited.update(range(start, stop) if name == "add" else ())
                for number in range(sentence_of[start], sentence_of[stop - 1] + 1):
                    first, end = ranges[number]
                    place = max(start, first) - first, min(stop, end) - first
                    said[number][name].append(SpanEdit(None, None, *place, edit.label))
    for name in _TOKEN_FIELDS:
        if (named := getattr(feedback, name)) is None:
            continue
        for fields in said:
            fields[name] = type(named)()
        for position in named:
            fields, (first, end) = said[sentence_of[position]], ranges[sentence_of[position]]
            if name == "corrections":
                fields[name][position - first] = _local(named[position], position, first, end, task)
            elif name == "relations":
                fields[name][position - first] = named[position]
            # An edit that crossed a boundary may now be what was shown, and no longer wrong.
            elif name == "right" or position not in edited:
                fields[name].append(position - first)
    return said


def _local(correction: Any, position: int, first: int, end: int, task: str) -> Any:
    if task == "parse":
        return int(correction) - first if first < int(correction) <= end else 0
    return _opening(str(correction)) if task == "chunk" and position == first else correction


def _opening(label: str) -> str:
    return f"B{label[1:]}" if label.startswith("I-") else label
