"""The spaCy pipeline component `streaming_bls`, which sets `doc.ents` from a model or a loop.

spaCy imports this through an entry point whenever it makes a pipeline, so it loads little.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakKeyDictionary

from spacy.language import Language
from spacy.tokens import Doc
from spacy.util import filter_spans, minibatch

from streaming_bls.errors import EventError, SettingsError
from streaming_bls.events.prediction import Prediction
from streaming_bls.features.tokeniser import has_token

if TYPE_CHECKING:
    from streaming_bls.client import Client
    from streaming_bls.model import Model

_MODEL_FILE = "learner.model"
_DEFAULTS: dict[str, Any] = {"model": None, "url": None, "base": False, "rename": {}, "learn": True}


class EntityLearner:
    """`doc._.prediction_id` names the prediction, and `feedback` judges it.

    It has no attribute `model`, which spaCy would take for a network of its own.
    """

    def __init__(
        self, model: str | None, url: str | None, base: bool, rename: Mapping[str, str], learn: bool
    ) -> None:
        if model and url:
            raise SettingsError("give the component `model` or `url`, not both")
        self._path, self._url = model, url
        self._base, self._rename, self._learn = base, rename, learn
        # A local model's prediction holds its own decision, and lives as long as its doc.
        self._predictions = WeakKeyDictionary[Doc, Prediction]()
        Doc.set_extension("prediction_id", default=None, force=True)

    @cached_property
    def _local(self) -> "Model":
        """Read on first use, so that a saved pipeline needs only its own copy."""
        from streaming_bls.model import Model

        if self._path is None:
            raise SettingsError("give the component `model` (a file) or `url` (a running loop)")
        return Model.load(self._path)

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], *, batch_size: int = 256) -> Iterator[Doc]:
        for batch in minibatch(docs, min(batch_size, 256)):
            if worded := [doc for doc in batch if has_token(doc.text)]:
                for doc, prediction in zip(worded, self._predict(worded), strict=True):
                    self._annotate(doc, prediction)
            yield from batch

    def feedback(self, doc: Doc, **fields: Any) -> None:
        """Send the fields of a feedback event. Its offsets count the characters of `doc.text`."""
        if doc._.prediction_id is None or not (self._url or doc in self._predictions):
            raise EventError("unknown", "the doc has no prediction made here to learn from")
        if self._url:
            _client(self._url).feedback(id=doc._.prediction_id, **fields)
        else:
            self._local.learn(self._predictions[doc], fields)

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        if not self._url:
            self._local.save(Path(path, _MODEL_FILE))

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        self._path = None if self._url else str(Path(path, _MODEL_FILE))
        vars(self).pop("_local", None)
        return self

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        if self._url:
            return b""
        with TemporaryDirectory() as folder:
            self.to_disk(folder)
            return Path(folder, _MODEL_FILE).read_bytes()

    def from_bytes(self, data: bytes, *, exclude: Iterable[str] = ()) -> Self:
        if not self._url:
            from streaming_bls.model import Model

            with TemporaryDirectory() as folder:
                Path(folder, _MODEL_FILE).write_bytes(data)
                self._local = Model.load(Path(folder, _MODEL_FILE))
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has what the model has learned, and none of its open predictions."""
        settings = self._path, self._url, self._base, dict(self._rename), self._learn
        return type(self), settings, self.to_bytes()

    def __setstate__(self, data: bytes) -> None:
        self.from_bytes(data)

    def _predict(self, docs: list[Doc]) -> Iterable[Prediction | EventError]:
        requests = [self._request(doc) for doc in docs]
        if self._url:
            return _client(self._url).predict(requests)
        return self._local.predict_many(requests)

    def _request(self, doc: Doc) -> dict[str, Any]:
        request: dict[str, Any] = {"text": doc.text, "learn": self._learn}
        if self._base:
            spans = [
                {"start": entity.start_char, "end": entity.end_char, "label": label}
                for entity in doc.ents
                if (label := self._rename.get(entity.label_, entity.label_)) != "O"
                and has_token(entity.text)
            ]
            request["base"] = {"spans": spans}
        return request

    def _annotate(self, doc: Doc, prediction: Prediction | EventError) -> None:
        if isinstance(prediction, EventError):
            raise prediction
        if prediction.spans is None:
            raise SettingsError("the component needs a model of the task chunk")
        # Where the two tokenisers disagree, an entity grows to whole tokens of spaCy's.
        spans = [
            doc.char_span(span.start or 0, span.end or 0, span.label, alignment_mode="expand")
            for span in prediction.spans
        ]
        doc.set_ents(filter_spans([span for span in spans if span is not None]))
        doc._.prediction_id = prediction.id if prediction.logged else None
        if not self._url:
            self._predictions[doc] = prediction


def _client(url: str) -> "Client":
    """The key comes from the environment, since spaCy saves a component's settings."""
    return _client_of_process(url, os.environ.get("STREAMING_BLS_API_KEY"), os.getpid())


@cache
def _client_of_process(url: str, key: str | None, pid: int) -> "Client":
    """Forked workers that shared their parent's connection would read one another's answers."""
    from streaming_bls.client import Client

    return Client(url, key)


@Language.factory(
    "streaming_bls",
    default_config=_DEFAULTS,
    assigns=["doc.ents", "token.ent_iob", "token.ent_type"],
)
def make_entity_learner(
    nlp: Language,
    name: str,
    model: str | None,
    url: str | None,
    base: bool,
    rename: dict[str, str],
    learn: bool,
) -> EntityLearner:
    return EntityLearner(model, url, base, rename, learn)
