"""What a caller passes to a `Model`, as the events, settings and corpora that it stands for."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from streaming_bls.errors import EventError, SettingsError
from streaming_bls.events.decoding import encode_plain
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.prediction import Prediction, Request

if TYPE_CHECKING:
    from streaming_bls.corpora import Corpus

Checked = TypeVar("Checked")
RequestLike = str | Sequence[str] | Mapping[str, Any] | Request
FeedbackLike = Mapping[str, Any] | Feedback
Examples = str | Path | Iterable[str | Path | Mapping[str, Any]]


def as_dict(event: Mapping[str, Any] | msgspec.Struct) -> dict[str, Any]:
    return msgspec.to_builtins(event) if isinstance(event, msgspec.Struct) else {**event}


def feedback_fields(prediction: Prediction, feedback: FeedbackLike) -> dict[str, Any]:
    return {"id": getattr(prediction, "id", "?"), **as_dict(feedback)}


def request_fields(request: RequestLike | None, fields: dict[str, Any]) -> dict[str, Any]:
    if isinstance(request, dict):
        return request | fields
    if request is None:
        return fields
    if isinstance(request, str):
        return {**fields, "text": request}
    if isinstance(request, list) or not isinstance(request, Mapping | Request):
        return {**fields, "tokens": request}
    return as_dict(request) | fields


def look_like_texts(tokens: list[str] | None) -> bool:
    """Some tokens have spaces, as in Vietnamese, but seldom most of a sentence's."""
    words = [len(token.split()) for token in tokens or ()]
    return bool(words) and (min(words) > 1 or sum(words) >= 3 * len(words))


def as_corpora(examples: Examples) -> list["Corpus"]:
    from streaming_bls.corpora import Objects

    items = [examples] if isinstance(examples, str | PathLike | Mapping) else list(examples)
    corpora: list[Corpus] = []
    for are_paths, run in itertools.groupby(items, lambda item: isinstance(item, str | PathLike)):
        given = list(run)
        corpora += map(str, given) if are_paths else [Objects(given)]
    return corpora


def as_event(fields: object, kind: type[Checked], code: str) -> Checked:
    try:
        # Through JSON, so that it means here just what it would over HTTP.
        return msgspec.json.decode(encode_plain(fields), type=kind)
    except (ValueError, TypeError) as error:
        raise EventError(code, str(error)) from error


def all_as_events(
    items: list[dict[str, Any]], kind: type[Checked], code: str, first: int
) -> list[Checked]:
    """One pass through JSON for all. Only a refusal needs them one by one, to name the item."""
    try:
        return as_event(items, list[kind], code)  # type: ignore[valid-type]
    except EventError:
        for index, fields in enumerate(items, first):
            try:
                as_event(fields, kind, code)
            except EventError as error:
                raise of_item(index, error) from error
        raise


def of_item(index: int, error: EventError) -> EventError:
    return EventError(error.code, f"item {index}: {error.message}")


def as_settings(given: object, kind: Any) -> Any:
    try:
        return msgspec.convert(given, kind, dec_hook=lambda wanted, value: wanted(value))
    except msgspec.ValidationError as error:
        raise SettingsError(str(error)) from error
