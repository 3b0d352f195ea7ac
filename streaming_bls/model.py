"""A model in this process: the same learners as the loop's, with no Ray and no event log."""

import itertools
import warnings
from collections.abc import Iterable, Mapping
from operator import not_
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import msgspec

from streaming_bls.arguments import (
    Examples,
    FeedbackLike,
    RequestLike,
    all_as_events,
    as_corpora,
    as_dict,
    as_event,
    as_settings,
    feedback_fields,
    look_like_texts,
    of_item,
    request_fields,
)
from streaming_bls.editing import check_edit, with_rules
from streaming_bls.errors import EventError, FileError, SettingsError
from streaming_bls.evaluating import evaluate
from streaming_bls.events.decision import Decision, Judged
from streaming_bls.events.explanation import ExplainRequest, Explanation
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.prediction import Prediction, Request
from streaming_bls.events.replies import RuleChanges
from streaming_bls.explaining import explain
from streaming_bls.judging import Judge
from streaming_bls.judging.gaps import Gaps
from streaming_bls.learners import with_settings
from streaming_bls.learners.base import BATCH, Learner
from streaming_bls.limits import MAX_PARTS
from streaming_bls.scores.evaluation import Evaluation
from streaming_bls.settings.learning import LearningSettings, TaskName
from streaming_bls.settings.reading import ReadingSettings
from streaming_bls.settings.thresholds import Thresholding
from streaming_bls.settings.training import Columns, TrainingSettings
from streaming_bls.storage.model_file import read_model, write_model
from streaming_bls.weights.random import new_random

_encode_decision = msgspec.msgpack.Encoder().encode
_decode_decision = msgspec.msgpack.Decoder(Decision).decode


class _LocalPrediction(Prediction, dict=True, gc=True):
    """A prediction with its decision as an attribute, where the loop would have logged it."""

    logged_as: ClassVar[bytes | None] = None
    parts_learned: ClassVar[frozenset[str | None]] = frozenset()


_Parts = dict[int, tuple[_LocalPrediction, frozenset[str | None]]]  # By a prediction's identity.


class _Judge(msgspec.Struct):
    """What a file keeps of a `Judge`: nothing that names a reviewer."""

    gaps: Gaps = msgspec.field(default_factory=Gaps)


class _Progress(msgspec.Struct):
    """What a model needs beside its learner to go on. A snapshot's ledger has the same names."""

    policy_version: Annotated[int, msgspec.Meta(ge=0)] = 0
    judge: _Judge = msgspec.field(default_factory=_Judge)
    random: int | None = None


class Model:
    """Predicts, and learns from feedback on its predictions. Not safe to share among threads.

    >>> model = Model.train(task="tag", labels=["NOUN", "VERB"])
    >>> prediction = model.predict(["Dogs", "bark"])
    >>> model.learn(prediction, {"wrong": [1]})
    >>> model.predict(["Dogs", "bark"]).labels
    ['NOUN', 'VERB']
    """

    def __init__(self, learner: Learner, policy_version: int = 0) -> None:
        self._learner = learner
        self._policy_version = policy_version
        self._judge = Judge()
        self._ids = itertools.count()
        self._reseed()

    @classmethod
    def train(
        cls,
        files: Examples = (),
        *,
        task: TaskName,
        labels: str | Path | Iterable[str] = (),
        columns: int | None = None,
        **settings: Any,
    ) -> Self:
        """Train a reference policy on examples, or start from `labels` alone.

        Examples are paths, names of data sets, or dicts like the lines of a JSON Lines file.
        `labels` is a list or a file of them. `settings` are the options of `streaming-bls train`,
        with underscores: `learner="bls"`, `keep_types=["NP"]`.
        """
        from streaming_bls.training import blank_columns, new_spec, read_corpora, train

        given = {"task": task, **settings}
        if isinstance(labels, str | Path):
            given["labels"], labels = labels, ()
        given = {name: str(it) if isinstance(it, Path) else it for name, it in given.items()}
        own = {
            name: given.pop(name) for name in TrainingSettings.__struct_fields__ if name in given
        }
        training = as_settings(own, TrainingSettings)
        spec = new_spec(training, as_settings(given, LearningSettings))
        corpora = as_corpora(files)
        columns = blank_columns(spec, as_settings(columns, Columns), has_files=bool(corpora))
        examples = [each for corpus in read_corpora(corpora, spec, training) for each in corpus]
        return cls(train(spec, training, examples, labels, columns))

    @classmethod
    def load(cls, path: str | Path, **settings: Any) -> Self:
        """Open a model or a snapshot. `settings` change how it goes on learning."""
        learner, extra = read_model(path)
        if settings:
            learner = with_settings(learner, as_settings(settings, LearningSettings))
        try:
            progress = msgspec.convert(extra.get("ledger", extra), _Progress)
        except msgspec.ValidationError as error:
            raise FileError(path, f"the model is damaged or incomplete: {error}") from error
        model = cls(learner, progress.policy_version)
        model._judge.gaps = progress.judge.gaps
        if progress.random is not None and "seed" not in settings:
            model._random.view("int64")[0] = progress.random
        return model

    def save(self, path: str | Path) -> None:
        judge = _Judge(self._judge.gaps)
        progress = _Progress(self._policy_version, judge, self._random.view("int64").item())
        write_model(path, self._learner, msgspec.to_builtins(progress))

    @property
    def task(self) -> str:
        return self._learner.spec.task

    @property
    def labels(self) -> tuple[str, ...]:
        return self._learner.task.labels

    @property
    def distrusted_reviewers(self) -> list[str]:
        """Those whose feedback is not being learned. A saved model holds nothing of them."""
        return self._judge.reviewers.distrusted()

    def predict(self, request: RequestLike | None = None, **fields: Any) -> Prediction:
        """Predict a text, a list of tokens, or a request with the fields of `/v1/predict`.

        With `learn=False` the answer is the policy's best, and takes no feedback.
        """
        checked = as_event(request_fields(request, fields), Request, "invalid_request")
        if not isinstance(request, Mapping | Request | None) and look_like_texts(checked.tokens):
            warnings.warn(
                "`predict` reads a list as the tokens of one sentence, and these look like texts; "
                "`predict_many` takes several texts",
                stacklevel=2,
            )
        return self._predict([checked], [self._read(checked)])[0]

    def predict_many(self, requests: Iterable[RequestLike], **fields: Any) -> list[Prediction]:
        """Predict each of what `predict` takes. Keywords are fields of every request."""
        if isinstance(requests, str | Mapping | Request):
            raise EventError("invalid_request", "`predict_many` takes a list; see `predict`")
        predictions: list[Prediction] = []
        unread = iter(requests)
        while batch := [*itertools.islice(unread, BATCH)]:
            given = [request_fields(request, fields) for request in batch]
            checked = all_as_events(given, Request, "invalid_request", len(predictions))
            ids = [request.id or str(next(self._ids)) for request in checked]
            decisions: list[Decision] = []
            for read in self._learner.read_all(checked, ids, self._policy_version):
                if isinstance(read, EventError):
                    raise of_item(len(predictions) + len(decisions), read) from read
                decisions.append(read)
            predictions += self._predict(checked, decisions)
        return predictions

    def learn(
        self, prediction: Prediction, feedback: FeedbackLike | None = None, **fields: Any
    ) -> None:
        """Learn from feedback with the fields of `/v1/feedback`; its `id` may be left out."""
        given = feedback_fields(prediction, as_dict(feedback or {}) | fields)
        checked, parts = as_event(given, Feedback, "invalid_feedback"), _Parts()
        self._learn([self._judged(prediction, checked, parts)], parts)

    def learn_many(self, judged: Iterable[tuple[Prediction, FeedbackLike]]) -> None:
        """Learn from each prediction and its feedback, in order. If one is refused, from none."""
        pairs, events, parts = list(judged), list[Judged](), _Parts()
        given = [feedback_fields(*pair) for pair in pairs]
        checked = all_as_events(given, Feedback, "invalid_feedback", 0)
        try:
            for (prediction, _), feedback in zip(pairs, checked, strict=True):
                events.append(self._judged(prediction, feedback, parts))
        except EventError as error:
            raise of_item(len(events), error) from error
        self._learn(events, parts)

    def teach(self, examples: Examples, **options: Any) -> None:
        """Learn from what `train` takes, in several passes. If any of it is faulty, from none.

        `options` say how to read a file, as for `streaming-bls teach`.
        """
        from streaming_bls.teaching import read_taught

        learner, reading = self._learner, as_settings(options, ReadingSettings)
        taught = [it for file in as_corpora(examples) for it in read_taught(learner, file, reading)]
        learner.teach([each.example for each in taught])
        self._policy_version += len(taught)
        self._reseed()

    def imitate(self, predictions: Iterable[Prediction]) -> None:
        """Learn to answer without a base, from predictions whose requests brought one.

        Others are passed over, as are those made with `learn=False`. They still take feedback.
        """
        logged = [_logged_as(prediction) for prediction in predictions]
        inputs = [_decode_decision(each).input for each in logged if each is not None]
        based = [given for given in inputs if given.base is not None]
        for start in range(0, len(based) or 1, BATCH):
            self._learner.imitate(based[start : start + BATCH])
        self._policy_version += len(based)
        self._reseed()

    def add_rules(
        self,
        phrases: Mapping[str, str] | None = None,
        *,
        patterns: Mapping[str, str] | None = None,
        ignore_case: bool = False,
    ) -> None:
        """Always give each phrase, and each match of a regular expression, its label."""
        changes = {"add": phrases or {}, "patterns": patterns or {}, "ignore_case": ignore_case}
        edits = as_settings(changes, RuleChanges).edits()
        check_edit(self._learner, (), edits)
        self._learner = with_rules(self._learner, edits)

    def remove_rules(self, *texts: str) -> None:
        """Leave these phrases and patterns to the model again."""
        self._learner = with_rules(self._learner, dict.fromkeys(as_settings(texts, list[str])))

    def evaluate(
        self,
        examples: Examples,
        *,
        threshold: float | None = None,
        target_recall: float | None = None,
        **options: Any,
    ) -> Evaluation:
        """Score the policy's answers on what `train` takes. Nothing is learned.

        `options` say how to read a file, as for `streaming-bls evaluate`.
        """
        from streaming_bls.training import read_for

        learner, reading = self._learner, as_settings(options, ReadingSettings)
        gold = [
            example
            for corpus in as_corpora(examples)
            for example in read_for(learner.spec, corpus, reading, learner.tokeniser)
        ]
        if not gold:
            raise SettingsError("there are no examples to evaluate on")
        wanted = as_settings({"threshold": threshold, "target_recall": target_recall}, Thresholding)
        return evaluate(learner, gold, wanted)[0]

    def explain(
        self, request: RequestLike, position: int | None = None, **fields: Any
    ) -> Explanation:
        """What each feature, the encoder and the base gave to the answer for a token or a text."""
        given = request_fields(request, fields | {"position": position})
        checked = as_event(given, ExplainRequest, "invalid_request")
        return explain(self._learner, checked, self._policy_version)

    def _read(self, request: Request) -> Decision:
        return self._learner.read(request, request.id or str(next(self._ids)), self._policy_version)

    def _predict(self, requests: list[Request], decisions: list[Decision]) -> list[Prediction]:
        learner, learns = self._learner, [request.learn is not False for request in requests]
        learner.decide([*itertools.compress(decisions, learns)], self._random)
        learner.decide([*itertools.compress(decisions, map(not_, learns))], None)
        predictions = learner.task.respond(decisions, logged=False, kind=_LocalPrediction)
        for prediction, decision in itertools.compress(
            zip(predictions, decisions, strict=True), learns
        ):
            # A copy, since the caller may edit the lists that the two would share.
            prediction.logged, prediction.__dict__["logged_as"] = True, _encode_decision(decision)
        return predictions

    def _judged(self, prediction: Prediction, feedback: Feedback, parts: _Parts) -> Judged:
        """Check an event, and note its part among those that are about to be learned."""
        if not isinstance(prediction, _LocalPrediction) or prediction.logged_as is None:
            raise EventError("unknown", "the prediction was not made here to learn from")
        if feedback.id != prediction.id:
            raise EventError(
                "invalid_feedback", f"the feedback is for the prediction {feedback.id!r}"
            )
        decision = _decode_decision(prediction.logged_as)
        self._learner.check_feedback(decision, feedback)
        _, learned = parts.get(id(prediction)) or (prediction, prediction.parts_learned)
        if feedback.part in learned:
            raise EventError("unknown", "the prediction has had its feedback, or this part of it")
        if feedback.part is not None and len(learned - {None}) == MAX_PARTS:
            raise EventError("invalid_feedback", f"a prediction takes at most {MAX_PARTS} parts")
        parts[id(prediction)] = prediction, learned | {feedback.part}
        return decision, feedback

    def _learn(self, events: list[Judged], parts: _Parts) -> None:
        learner = self._learner
        for start in range(0, len(events), BATCH):
            learner.learn(self._judge.believed(learner.task, events[start : start + BATCH]))
        for prediction, learned in parts.values():
            vars(prediction)["parts_learned"] = learned
        self._policy_version += len(events)
        self._reseed()

    def _reseed(self) -> None:
        """Exploration depends on the version, so that any file of this model explores alike."""
        self._random = new_random(self._learner.spec.settings.seed or 0, self._policy_version)


def _logged_as(prediction: Prediction) -> bytes | None:
    if not isinstance(prediction, _LocalPrediction):
        raise EventError("unknown", "the prediction was not made here to learn from")
    return prediction.logged_as
