"""Reranking: a generator proposes candidates with named features, and the loop picks one."""

from streaming_bls.errors import EventError
from streaming_bls.events.decision import Input, Output
from streaming_bls.events.prediction import Answer, Candidate, Request
from streaming_bls.limits import MAX_CANDIDATES
from streaming_bls.tasks.base import Task
from streaming_bls.text.tokeniser import Tokeniser

MAX_FEATURE_VALUES = 1_000_000  # Over all the candidates of a request.
MAX_FEATURE_NAME_LENGTH = 1_024
MAX_FEATURE_MAGNITUDE = 1e15


class RerankTask(Task):
    metric = "bleu"

    def read_request(self, request: Request, tokeniser: Tokeniser | None = None) -> Input:
        candidates = request.candidates
        if not candidates:
            raise EventError("invalid_request", "the task rerank needs one or more `candidates`")
        for field in ("tokens", "text", "columns", "offset_unit", "sentences"):
            if getattr(request, field) is not None:
                raise EventError(
                    "invalid_request",
                    f"the task rerank does not take `{field}`; it reads the candidates' features",
                )
        _check_count(len(candidates), MAX_CANDIDATES, "candidates")
        values = sum(len(candidate.features) for candidate in candidates)
        _check_count(values, MAX_FEATURE_VALUES, "feature values")
        seen: set[str] = set()
        for candidate in candidates:
            if candidate.id in seen:
                raise EventError("invalid_request", f"two candidates have the id {candidate.id!r}")
            seen.add(candidate.id)
            _check_features(candidate)
        return Input(candidates=candidates)

    def fill_answer(self, answer: Answer, given: Input, output: Output) -> None:
        assert given.candidates is not None and output.ranking
        answer.ranking = [given.candidates[index].id for index in output.ranking]
        answer.chosen = answer.ranking[0]


def _check_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise EventError("too_large", f"the request has {count} {what}, and the limit is {limit}")


def _check_features(candidate: Candidate) -> None:
    for name, value in candidate.features.items():
        if len(name) > MAX_FEATURE_NAME_LENGTH:
            raise EventError(
                "too_large",
                f"candidate {candidate.id!r} has a feature name of over "
                f"{MAX_FEATURE_NAME_LENGTH} characters",
            )
        if not abs(value) <= MAX_FEATURE_MAGNITUDE:
            raise EventError(
                "invalid_request",
                f"feature {name!r} of candidate {candidate.id!r} is {value}; a value must be "
                f"finite and within {MAX_FEATURE_MAGNITUDE:g} of zero",
            )
