"""Sorting judged sentences into those whose whole answer is known, and the others."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import compress, groupby
from operator import eq, itemgetter
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from streaming_bls.errors import StreamingBlsError
from streaming_bls.events.decision import Input
from streaming_bls.events.example import NO_RELATION, Example
from streaming_bls.events.judgement import CORRECTED, REMOVED, RIGHT, WRONG, Judgement
from streaming_bls.loop.examples.lessons import Lesson
from streaming_bls.tasks.base import Task
from streaming_bls.tasks.documents import split_judgement
from streaming_bls.tasks.tokens import TokenTask

_encode = msgspec.msgpack.encode
_decode = msgspec.msgpack.Decoder(tuple[list[Judgement], list[Example]]).decode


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
            judgements = [it for said in decisions for it in said]
            if found := example or taught:
                whole.append(_with_relations(found, taught, judgements))
            others += [] if example else judgements
        return whole, others


def corpus_of(task: Task, lessons: Iterable[Lesson]) -> Iterator[Example]:
    """The sentences with a whole answer. To bound the memory, SQLite groups them on disk."""
    with _temporary_database() as database:
        database.execute("CREATE TABLE said (sentence BLOB, words BLOB)")
        database.executemany("INSERT INTO said VALUES (?, ?)", _rows(task, lessons))
        query = "SELECT min(rowid) OVER (PARTITION BY sentence), words FROM said ORDER BY 1, rowid"
        for _, rows in groupby(database.execute(query), itemgetter(0)):
            confirmed = Confirmed(task)
            for _, words in rows:
                confirmed.add(*_decode(words))
            for example in confirmed.sorted()[0]:
                if task.labels and not example.labels:  # Or a file would make up its relations.
                    example.labels = [NO_RELATION] * len(example.input.tokens)
                yield replace(example, input=_plain(example.input))


def sentences_judged(task: Task, judgements: Iterable[Judgement]) -> Iterator[Judgement]:
    for whole in judgements:
        yield from split_judgement(whole, task) if isinstance(task, TokenTask) else [whole]


@contextmanager
def _temporary_database() -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect("")) as database:
            yield database
    except sqlite3.OperationalError as error:
        raise StreamingBlsError(f"cannot sort the sentences in $TMPDIR: {error}") from error


def _rows(task: Task, lessons: Iterable[Lesson]) -> Iterator[tuple[bytes, bytes]]:
    for lesson in lessons:
        for part in sentences_judged(task, lesson.judgements):
            yield _key(part.decision.input), _encode(([replace(part, whole=None)], []))
        for example in lesson.taught:
            yield _key(example.input), _encode(([], [example]))


def _key(given: Input) -> bytes:
    return _encode((_plain(given), given.tenant))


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


def _with_relations(found: Example, taught: Example | None, said: list[Judgement]) -> Example:
    """A tree has those that users named, and those that were taught for heads that still stand."""
    if not found.heads:
        return found
    known: dict[int, str] = {}
    if taught and taught.labels and taught.heads:
        standing = map(eq, taught.heads, found.heads)
        known = dict(compress(enumerate(taught.labels), standing))
    for judgement in said:
        known |= judgement.relations
    labels = [known.get(at, NO_RELATION) for at in range(len(found.heads))]
    return replace(found, labels=labels) if known else found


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
