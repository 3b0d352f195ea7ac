"""Documents: inputs of several sentences, which a policy labels and learns from one at a time.

Requests, decisions and feedback count tokens through the whole text. These functions cut them into
sentences for a learner, and join what it answers.
"""

from collections.abc import Callable, Sequence
from itertools import chain, islice
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from streaming_bls.events.decision import Input, Output
from streaming_bls.events.judgement import CORRECTED, RIGHT, UNJUDGED, Judgement
from streaming_bls.tasks.descriptor import Descriptor
from streaming_bls.tasks.tokens import TokenTask
from streaming_bls.text.documents import local_heads, split_input

Explored = list[tuple[Output, Output | None]]
_SENTENCES = attrgetter("sentences")


def exploit_by_sentence(
    exploit: Callable[[Sequence[Input]], list[Output]], inputs: Sequence[Input]
) -> list[Output]:
    if not any(map(_SENTENCES, inputs)):
        return exploit(inputs)
    outputs = iter(exploit([*chain.from_iterable(map(split_input, inputs))]))
    return [
        join_outputs(given, [*islice(outputs, 1 + len(given.sentences))])
        if given.sentences
        else next(outputs)
        for given in inputs
    ]


def explore_by_sentence(
    explore: Callable[[Sequence[Input]], Explored], inputs: Sequence[Input]
) -> Explored:
    if not any(map(_SENTENCES, inputs)):
        return explore(inputs)
    pairs = iter(explore([*chain.from_iterable(map(split_input, inputs))]))
    explored: Explored = []
    for given in inputs:
        if not given.sentences:
            explored.append(next(pairs))
            continue
        firsts, seconds = zip(*islice(pairs, 1 + len(given.sentences)), strict=True)
        second = None if None in seconds else join_outputs(given, seconds)
        explored.append((join_outputs(given, firsts), second))
    return explored


def join_outputs(given: Input, outputs: Sequence[Output]) -> Output:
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


def split_output(given: Input, output: Output, task: Descriptor) -> list[Output]:
    if not given.sentences:
        return [output]
    return [
        _output_of(output, at, first, end, task) for at, (first, end) in enumerate(given.ranges)
    ]


def split_judgement(judgement: Judgement, task: TokenTask) -> list[Judgement]:
    """One for each sentence. It has its own loss if its verdicts reveal one, or else its text's."""
    decision = judgement.decision
    given = decision.input
    if not given.sentences:
        return [judgement]
    outputs = split_output(given, decision.output, task)
    seconds = decision.second and split_output(given, decision.second, task)
    parts = []
    for at, (sentence, (first, end)) in enumerate(
        zip(split_input(given), given.ranges, strict=True)
    ):
        own = replace(decision, input=sentence, output=outputs[at], own=None)
        own.second = seconds[at] if seconds else None
        verdicts, shown = bytearray(judgement.verdicts[first:end]), task.answers(own.output)
        named = _within(judgement.named, first, end)
        for token, answer in named.items():
            named[token] = task.within_sentence(answer, first + token, first, end)
            # A correction that crossed the sentence's end may now be what was shown.
            if verdicts[token] == CORRECTED and named[token] == shown[token]:
                verdicts[token] = RIGHT
        part = replace(
            judgement, decision=own, verdicts=bytes(verdicts), named=named, whole=judgement
        )
        part.relations = _within(judgement.relations, first, end)
        if verdicts and UNJUDGED not in verdicts:
            part.loss = task.loss_of(part)
        parts.append(part)
    return parts


def _within(by_token: dict[int, Any], first: int, end: int) -> dict[int, Any]:
    return {at - first: by_token[at] for at in range(first, end) if at in by_token}


def _output_of(output: Output, sentence: int, first: int, end: int, task: Descriptor) -> Output:
    labels = output.labels and output.labels[first:end]
    if labels:
        labels[0] = task.opening(labels[0])
    return replace(
        output.chances[sentence] if output.chances else Output(),
        labels=labels,
        heads=output.heads and local_heads(output.heads, first, end),
        packed_confidence=output.packed_confidence[2 * first : 2 * end],
        derivation=output.derivation and output.derivation[2 * first : 2 * end],
    )
