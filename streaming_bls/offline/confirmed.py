"""The logged sentences whose whole answer is known, as examples."""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from itertools import chain

import msgspec

from streaming_bls.errors import EventError
from streaming_bls.events.decision import Decision, Input, Judged
from streaming_bls.events.example import Example
from streaming_bls.events.feedback import Feedback
from streaming_bls.offline.bounds import token_verdicts
from streaming_bls.scores.spans import labels_of, spans_of
from streaming_bls.tasks.base import Task
from streaming_bls.tasks.evidence import CORRECTED, RIGHT
from streaming_bls.tasks.tokens import TokenTask


def confirmed_examples(task: Task, batches: Iterable[list[Judged]]) -> tuple[list[Example], int]:
    """The examples, and the number of events read. An input stands once, with its last answer."""
    examples: dict[bytes, Example] = {}
    read = 0
    for decision, feedback in chain.from_iterable(batches):
        read += 1
        try:
            example = _example(task, decision, feedback)
        except EventError:  # It was made by a model that has since been replaced.
            continue
        if example is not None:
            examples[msgspec.msgpack.encode(example.input)] = example
    return list(examples.values()), read


def _example(task: Task, decision: Decision, feedback: Feedback) -> Example | None:
    logged, output = decision.input, decision.output
    given = Input(
        logged.tokens,
        logged.columns,
        candidates=logged.candidates,
        sentences=logged.sentences,
        context=logged.context,
    )
    if not isinstance(task, TokenTask):
        text = output.translation
        if logged.candidates and output.ranking:
            text = logged.candidates[output.ranking[0]].text
        perfect = task.observed_loss(decision, feedback) == 0
        return Example(given, references=[text]) if perfect and text else None
    verdicts = token_verdicts(task, decision, feedback)
    answers = [answer for verdict, answer in verdicts if verdict in (RIGHT, CORRECTED)]
    if len(answers) < len(logged.tokens):
        return None
    if task.spec.task == "parse":
        # Feedback is about heads, so nobody has confirmed the relations.
        return Example(given, heads=answers) if _is_tree(answers) else None
    if task.spec.task == "chunk":
        answers = labels_of(spans_of(answers), len(answers))
    return Example(given, labels=answers)


def _is_tree(heads: list[int]) -> bool:
    try:
        TopologicalSorter({word: [head] for word, head in enumerate(heads, 1)}).prepare()
    except CycleError:
        return False
    return True
