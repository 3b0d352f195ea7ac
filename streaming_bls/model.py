"""A model in this process: the same learners as the loop's, with no Ray and no event log."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec
from msgspec.structs import asdict

from streaming_bls.errors import EventError, SettingsError
from streaming_bls.events.decision import Decision
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.prediction import Prediction, Request
from streaming_bls.learners import with_settings
from streaming_bls.learners.base import Learner
from streaming_bls.limits import MAX_PARTS
from streaming_bls.settings.learning import LearningSettings, TaskName
from streaming_bls.settings.training import TrainingSettings
from streaming_bls.storage.model_file import read_model, write_model
from streaming_bls.weights.random import new_random

Checked = TypeVar("Checked")


class _LocalPrediction(Prediction, dict=True, gc=True):
    """A prediction with its decision as an attribute, where the loop would have logged it."""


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
        self._ids = itertools.count()
        self._reseed()

    @classmethod
    def train(
        cls,
        files: str | Path | Iterable[str | Path] = (),
        *,
        task: TaskName,
        labels: str | Path | Iterable[str] = (),
        **settings: Any,
    ) -> Self:
        """Train a reference policy on files or named data sets, or start from `labels` alone.

        `labels` is a list or a file of them. `settings` are the options of `streaming-bls train`,
        with underscores: `learner="bls"`, `keep_types=["NP"]`.
        """
        from streaming_bls.training import new_spec, read_corpora, train

        given = {"task": task, **settings}
        if isinstance(labels, str | Path):
            given["labels"], labels = labels, ()
        given = {name: str(it) if isinstance(it, Path) else it for name, it in given.items()}
        own = {
            name: given.pop(name) for name in TrainingSettings.__struct_fields__ if name in given
        }
        training = _settings(own, TrainingSettings)
        spec = new_spec(training, _settings(given, LearningSettings))
        names = [str(file) for file in ([files] if isinstance(files, str | Path) else files)]
        examples = [example for corpus in read_corpora(names, spec, training) for example in corpus]
        return cls(train(spec, training, examples, labels))

    @classmethod
    def load(cls, path: str | Path, **settings: Any) -> Self:
        """Open a model or a snapshot. `settings` change how it goes on learning."""
        learner, extra = read_model(path)
        if settings:
            learner = with_settings(learner, _settings(settings, LearningSettings))
        of_loop = extra.get("ledger")
        version = (of_loop if isinstance(of_loop, dict) else extra).get("policy_version")
        return cls(learner, version if isinstance(version, int) and version > 0 else 0)

    def save(self, path: str | Path) -> None:
        write_model(path, self._learner, {"policy_version": self._policy_version})

    @property
    def task(self) -> str:
        return self._learner.spec.task

    @property
    def labels(self) -> tuple[str, ...]:
        return self._learner.spec.labels

    def predict(
        self,
        request: str | Sequence[str] | Mapping[str, Any] | Request | None = None,
        **fields: Any,
    ) -> Prediction:
        """Predict a text, a list of tokens, or a request with the fields of `/v1/predict`.

        With `learn=False` the answer is the policy's best, and takes no feedback.
        """
        if isinstance(request, str):
            fields["text"] = request
        elif isinstance(request, Mapping | Request):
            fields = _as_dict(request) | fields
        elif request is not None:
            fields["tokens"] = request
        checked = _event(fields, Request, "invalid_request")
        learning = checked.learn is not False
        decision_id = checked.id or str(next(self._ids))
        decision = self._learner.read(checked, decision_id, self._policy_version)
        self._learner.decide([decision], self._random if learning else None)
        prediction = _LocalPrediction(
            **asdict(self._learner.task.respond(decision, logged=learning))
        )
        if learning:
            # A copy, since the caller may edit the lists that the two would share.
            vars(prediction)["decision"] = msgspec.msgpack.encode(decision)
        return prediction

    def learn(
        self,
        prediction: Prediction,
        feedback: Mapping[str, Any] | Feedback | None = None,
        **fields: Any,
    ) -> None:
        """Learn from feedback with the fields of `/v1/feedback`; its `id` may be left out."""
        logged = getattr(prediction, "decision", None)
        if logged is None:
            raise EventError("unknown", "the prediction was not made here to learn from")
        given = {"id": prediction.id} | _as_dict(feedback or {}) | fields
        checked = _event(given, Feedback, "invalid_feedback")
        if checked.id != prediction.id:
            raise EventError(
                "invalid_feedback", f"the feedback is for the prediction {checked.id!r}"
            )
        decision = msgspec.msgpack.decode(logged, type=Decision)
        self._learner.check_feedback(decision, checked)
        if checked.part in (parts := vars(prediction).setdefault("parts", set())):
            raise EventError("unknown", "the prediction has had its feedback, or this part of it")
        if checked.part is not None and len(parts - {None}) == MAX_PARTS:
            raise EventError("invalid_feedback", f"a prediction takes at most {MAX_PARTS} parts")
        self._learner.learn([(decision, checked)])
        parts.add(checked.part)
        self._policy_version += 1
        self._reseed()

    def _reseed(self) -> None:
        """Exploration depends on the version, so a saved model goes on as this one would."""
        self._random = new_random(self._learner.spec.settings.seed or 0, self._policy_version)


def _as_dict(event: Mapping[str, Any] | msgspec.Struct) -> dict[str, Any]:
    return dict(event) if isinstance(event, Mapping) else msgspec.to_builtins(event)


def _event(fields: dict[str, Any], kind: type[Checked], code: str) -> Checked:
    try:
        # Through JSON, so that it means here just what it would over HTTP.
        return msgspec.json.decode(msgspec.json.encode(fields, enc_hook=_plain), type=kind)
    except (ValueError, TypeError) as error:
        raise EventError(code, str(error)) from error


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"{type(value).__name__} is not a JSON type")
    return value.tolist()


def _settings(given: dict[str, Any], kind: type[Checked]) -> Checked:
    try:
        return msgspec.convert(given, kind, dec_hook=lambda wanted, value: wanted(value))
    except msgspec.ValidationError as error:
        raise SettingsError(str(error)) from error
