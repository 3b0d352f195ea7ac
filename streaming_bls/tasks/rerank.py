"""Reranking: a generator proposes candidates with features or text, and the loop picks one."""

from collections.abc import Sequence
from unicodedata import normalize

from streaming_bls.errors import EventError
from streaming_bls.events.decision import Input, Output
from streaming_bls.events.prediction import Answer, Candidate, Request
from streaming_bls.features.tokeniser import tokenise
from streaming_bls.limits import MAX_CANDIDATES
from streaming_bls.scores.metrics import Bleu
from streaming_bls.spec import Spec
from streaming_bls.tasks.base import Task
from streaming_bls.text.tokeniser import Tokeniser

MAX_FEATURE_VALUES = 1_000_000  # Over all the candidates of a request.
MAX_FEATURE_NAME_LENGTH = 1_024
MAX_FEATURE_MAGNITUDE = 1e15
MAX_CROSSINGS = 2_000_000  # Of a word or feature of the context with one of a candidate.
WORDS_READ = 128  # Of a context, and of a candidate's text.
_CHARACTERS_READ = 16 * WORDS_READ


class RerankTask(Task):
    annotation = "candidates"
    metric = Bleu()
    training_settings = ("encoder",)
    feature_version = 2
    encodes_whole_texts = True
    default_learner = "el"
    structure = "nbest"

    def read_request(self, request: Request, tokeniser: Tokeniser | None = None) -> Input:
        candidates = request.candidates
        if not candidates:
            raise EventError("invalid_request", "the task rerank needs one or more `candidates`")
        for field in ("tokens", "text", "columns", "offset_unit", "sentences"):
            if getattr(request, field) is not None:
                raise EventError(
                    "invalid_request",
                    f"the task rerank does not take `{field}`; send `candidates` and `context`",
                )
        _check_count(len(candidates), MAX_CANDIDATES, "candidates")
        values = sum(len(candidate.features) for candidate in candidates)
        _check_count(values, MAX_FEATURE_VALUES, "feature values")
        seen: set[str] = set()
        for candidate in candidates:
            if candidate.id in seen:
                raise EventError("invalid_request", f"two candidates have the id {candidate.id!r}")
            seen.add(candidate.id)
            _check_features(candidate.features, f"candidate {candidate.id!r}")
        if isinstance(request.context, dict):
            _check_features(request.context, "the context")
        if request.context is not None and self.spec.feature_version == 1:
            raise EventError(
                "invalid_request", "this model is older than `context`; train a new one to use it"
            )
        given = Input(candidates=candidates, context=request.context)
        if reads_text(self.spec, given):
            asked = words_of(given.context) if isinstance(given.context, str) else given.context
            words = sum(len(words_of(each.text or "")) + 3 for each in candidates)
            crossings = (words + values) * (1 + len(asked or ()))
            _check_count(crossings, MAX_CROSSINGS, "pairs of a context's word and a candidate's")
        return given

    def sample_request(self) -> Request:
        return Request(candidates=[Candidate(it, {it: 1.0}, it) for it in ("One", "small", "step")])

    def sentences_of(self, given: Input) -> list[list[str]]:
        if not isinstance(given.context, str):
            return []
        texts = [given.context, *(candidate.text or "" for candidate in given.candidates or ())]
        return [words for words in map(words_of, texts) if words]

    def fill_answers(
        self, answers: Sequence[Answer], inputs: Sequence[Input], outputs: Sequence[Output]
    ) -> None:
        for answer, given, output in zip(answers, inputs, outputs, strict=True):
            assert given.candidates is not None and output.ranking
            answer.ranking = [given.candidates[index].id for index in output.ranking]
            answer.chosen = answer.ranking[0]


def reads_text(spec: Spec, given: Input) -> bool:
    """Where features tell the candidates apart and there is no context, they alone decide."""
    if spec.feature_version == 1 or not given.candidates:
        return False
    features = [candidate.features for candidate in given.candidates]
    return (
        given.context is not None
        or not all(features)
        or features.count(features[0]) == len(features)
    )


def words_of(text: str) -> list[str]:
    return tokenise(normalize("NFC", text[:_CHARACTERS_READ]))[0][:WORDS_READ]


def _check_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise EventError("too_large", f"the request has {count} {what}, and the limit is {limit}")


def _check_features(features: dict[str, float], owner: str) -> None:
    for name, value in features.items():
        if len(name) > MAX_FEATURE_NAME_LENGTH:
            raise EventError(
                "too_large",
                f"{owner} has a feature name of over {MAX_FEATURE_NAME_LENGTH} characters",
            )
        if not abs(value) <= MAX_FEATURE_MAGNITUDE:
            raise EventError(
                "invalid_request",
                f"feature {name!r} of {owner} is {value}; a value must be "
                f"finite and within {MAX_FEATURE_MAGNITUDE:g} of zero",
            )
