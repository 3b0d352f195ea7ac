"""The logged sentences whose whole answer is known, as examples."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from streaming_bls.events.decision import Input
from streaming_bls.events.example import Example
from streaming_bls.events.judgement import CORRECTED, REMOVED, RIGHT, WRONG, Judgement
from streaming_bls.tasks.base import Task
from streaming_bls.tasks.documents import split_judgement
from streaming_bls.tasks.tokens import TokenTask


def confirmed_examples(task: Task, judgements: Iterable[Judgement]) -> list[Example]:
    """A sentence stands once for each tenant, with all that was said of it. The later word wins."""
    by_input: dict[bytes, dict[str, list[Judgement]]] = defaultdict(lambda: defaultdict(list))
    for whole in judgements:
        for part in split_judgement(whole, task) if isinstance(task, TokenTask) else [whole]:
            key = msgspec.msgpack.encode((_plain(part.decision.input), part.decision.input.tenant))
            by_input[key][part.decision.id].append(part)
    examples = (_example(task, [*by_decision.values()]) for by_decision in by_input.values())
    return [each for each in examples if each is not None]


def _plain(logged: Input) -> Input:
    return Input(
        logged.tokens, logged.columns, candidates=logged.candidates, context=logged.context
    )


def _example(task: Task, by_decision: Sequence[Sequence[Judgement]]) -> Example | None:
    given = _plain(by_decision[0][0].decision.input)
    if not isinstance(task, TokenTask):
        perfect = [each.decision for said in by_decision for each in said if each.loss == 0]
        output = perfect[-1].output if perfect else None
        text = output and output.translation
        if output and given.candidates and output.ranking:
            text = given.candidates[output.ranking[0]].text
        return Example(given, references=[text]) if text else None
    answers: list[Any] = [None] * len(task.answers(by_decision[0][0].decision.output))
    for said in by_decision:
        _revise(answers, task.answers(said[0].decision.output), said)
    return None if None in answers else task.example_of(given, answers)


def _revise(answers: list[Any], shown: list[Any], said: Sequence[Judgement]) -> None:
    """Take in the parts of one decision. A fault in any outweighs a confirmation in another."""
    perfect = bytes([RIGHT]) * len(shown)
    verdicts = [
        (token, verdict, each.named)
        for each in said
        for token, verdict in enumerate(each.verdicts or perfect * (each.loss == 0))
    ]
    for token, verdict, named in sorted(verdicts, key=lambda entry: entry[1] > RIGHT):
        if verdict in (RIGHT, CORRECTED):
            answers[token] = named.get(token, shown[token])
        elif verdict in (WRONG, REMOVED) and answers[token] == shown[token]:
            answers[token] = None
    if answers == shown and any(each.is_rating and each.loss for each in said):
        answers[:] = [None] * len(answers)
