"""Sorting judged sentences into those whose whole answer is known, and the others."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from streaming_bls.events.decision import Input
from streaming_bls.events.example import Example
from streaming_bls.events.judgement import CORRECTED, REMOVED, RIGHT, WRONG, Judgement
from streaming_bls.tasks.base import Task
from streaming_bls.tasks.documents import split_judgement
from streaming_bls.tasks.tokens import TokenTask


class _Said(NamedTuple):
    """Of one sentence under one tenant, since it was last taught."""

    taught: Example | None
    by_decision: dict[str, list[Judgement]]


class Confirmed:
    """A sentence stands once for each tenant, with all that was said of it. The later word wins."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._said: dict[bytes, _Said] = {}

    def add(self, judgements: Iterable[Judgement], taught: Iterable[Example] = ()) -> None:
        for part in sentences_judged(self._task, judgements):
            said = self._said.setdefault(_key(part.decision.input), _Said(None, {}))
            said.by_decision.setdefault(part.decision.id, []).append(part)
        self._said |= {_key(example.input): _Said(example, {}) for example in taught}

    def sorted(self) -> tuple[list[Example], list[Judgement]]:
        """The sentences with a whole answer, and the judgements that those do not account for."""
        whole, others = [], []
        for taught, by_decision in self._said.values():
            decisions = [*by_decision.values()]
            example = _example(self._task, decisions) if decisions else None
            if found := example or taught:
                whole.append(found)
            others += [it for said in decisions for it in said if not example or it.relations]
        return whole, others


def for_a_corpus(example: Example) -> Example:
    return replace(example, input=_plain(example.input))


def sentences_judged(task: Task, judgements: Iterable[Judgement]) -> Iterator[Judgement]:
    for whole in judgements:
        yield from split_judgement(whole, task) if isinstance(task, TokenTask) else [whole]


def _key(given: Input) -> bytes:
    return msgspec.msgpack.encode((_plain(given), given.tenant))


def _plain(logged: Input) -> Input:
    return Input(
        logged.tokens, logged.columns, candidates=logged.candidates, context=logged.context
    )


def _example(task: Task, by_decision: Sequence[Sequence[Judgement]]) -> Example | None:
    given = by_decision[-1][0].decision.input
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
