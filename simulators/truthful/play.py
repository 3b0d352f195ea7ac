"""Playing a draw to a model, and scoring that on held-out sentences as it goes."""

import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import Any

from streaming_bls import Model

from .draws import Corpus, Draw, Record
from .user import User, counts

_WEAK_SENTENCES = 40
_CHECKPOINTS = (0.01, 0.04, 0.12, 0.3, 0.6, 1.0)  # Shares of the stream.
_VECTOR_CACHE_BYTES = 2**29


class Player:
    """Plays the draws of one corpus. It trains each start once."""

    def __init__(self, corpus: Corpus, **settings: Any) -> None:
        self._corpus, self._settings, self.task = corpus, settings, corpus.task
        self._field = "heads" if corpus.task == "parse" else "labels"
        self._folder = tempfile.TemporaryDirectory(prefix="truthful-")
        self._last: Model | None = None  # It keeps its encoder, and so the vectors, in memory.
        self._other_answers: dict[str, list[list[Any]]] = {}

    def play(self, habits: Draw) -> list[float]:
        """The held-out score at the start, and at each checkpoint."""
        texts, held_out = (
            self.texts("stream", habits),
            self.texts("held_out", habits._replace(sentences=1)),
        )
        model, user = self.start(habits), User(self._corpus.task, habits)
        batch = max(1, habits.delay // habits.sentences // 4)
        waiting: deque[list[Any]] = deque()
        scores = [self.score(model, held_out)]
        for first, end in pairwise(round(share * len(texts)) for share in (0, *_CHECKPOINTS)):
            for at in range(first, end, batch):
                some = texts[at : min(at + batch, end)]
                answers = model.predict_many([request for request, _ in some])
                for answer, (request, gold) in zip(answers, some, strict=True):
                    shown = (
                        request["shown"][self._field] if "shown" in request else self.read(answer)
                    )
                    waiting.append([(answer, event) for event in user.events(gold, shown)])
                in_flight = (
                    0 if at + batch >= len(texts) else habits.delay // habits.sentences - batch
                )
                due = [waiting.popleft() for _ in range(len(waiting) - max(in_flight, 0))]
                model.learn_many(chain.from_iterable(due))
            scores.append(self.score(model, held_out))
        return scores

    def start(self, habits: Draw) -> Model:
        corpus, path = self._corpus, Path(self._folder.name, f"{habits.start}-{habits.encoded}")
        if not path.exists():
            size = {"weak": _WEAK_SENTENCES, "good": len(corpus.training)}.get(habits.start, 0)
            records = chain(corpus.training, corpus.stream, corpus.held_out)
            options: dict[str, Any] = {
                "labels": {it for each in records for it in each.get("labels", ())}
            }
            options |= {"encoder": corpus.encoder} if habits.encoded else {}
            options |= {"base": "request"} if habits.start == "base" else {}
            options |= {} if size else {"columns": len(corpus.stream[0].get("columns", ()))}
            self._last = Model.train(corpus.training[:size], task=corpus.task, **options)  # type: ignore[arg-type]
            self._last.save(path)
        self._last = model = Model.load(path, **self._settings)
        if (encoder := model._learner.encoder) is not None:
            encoder.cache_bytes = _VECTOR_CACHE_BYTES
        return model

    def score(self, model: Model, texts: Sequence[tuple[Record, list[Any]]]) -> float:
        requests = [request | {"shown": None} for request, _ in texts]
        answers = [self.read(each) for each in model.predict_many(requests, learn=False)]
        pairs = zip(texts, answers, strict=True)
        right, total = zip(
            *(counts(self._corpus.task, gold, it) for (_, gold), it in pairs), strict=True
        )
        return 100 * sum(right) / sum(total)

    def read(self, answer: Any) -> list[Any]:
        return getattr(answer, self._field) or [answer.label]

    def texts(self, part: str, habits: Draw) -> list[tuple[Record, list[Any]]]:
        """Each request with its gold answer. What is `shown` is gold or a good model's answer."""
        records, texts = getattr(self._corpus, part), []
        golds = [record[self._field] for record in records]
        others = {"base": self._answers_of_good_model(part)} if habits.start == "base" else {}
        if habits.kind == "shown":
            others["shown"] = golds if habits.seed % 2 else self._answers_of_good_model(part)
        for number, first in enumerate(range(0, len(records), habits.sentences)):
            some = slice(first, first + habits.sentences)
            request = _joined(records[some])
            if habits.tenants:
                request["tenant"] = f"tenant-{number % habits.tenants}"
            for name, answers in others.items():
                request[name] = {self._field: [*self._through_text(answers[some])]}
            texts.append((request, [*self._through_text(golds[some])]))
        return texts

    def _through_text(self, sentences: Sequence[list[Any]]) -> Iterator[Any]:
        for first, answers in zip(
            accumulate(map(len, sentences), initial=0), sentences, strict=False
        ):
            yield from (it and it + first for it in answers) if self._field == "heads" else answers

    def _answers_of_good_model(self, part: str) -> list[list[Any]]:
        if part not in self._other_answers:
            requests = [_joined([record]) for record in getattr(self._corpus, part)]
            last, answers = self._last, self.start(Draw("")).predict_many(requests, learn=False)
            self._last, self._other_answers[part] = (
                last,
                [self.read(it) for it in answers],
            )
        return self._other_answers[part]


def _joined(records: Sequence[Record]) -> Record:
    if "text" in records[0]:
        return {"text": records[0]["text"]}
    request: Record = {"tokens": [token for record in records for token in record["tokens"]]}
    if columns := [*zip(*(record.get("columns", ()) for record in records), strict=True)]:
        request["columns"] = [[*chain(*column)] for column in columns]
    if len(records) > 1:
        request["sentences"] = [
            *pairwise(accumulate((len(it["tokens"]) for it in records), initial=0))
        ]
    return request
