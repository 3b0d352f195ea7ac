"""What both clients send, and how they read the answers."""

import uuid
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec

from streaming_bls.errors import EventError, StreamingBlsError
from streaming_bls.events.decoding import encode_plain
from streaming_bls.events.explanation import Explanation
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.prediction import Prediction, Request
from streaming_bls.events.replies import (
    Accepted,
    Outcome,
    Refusal,
    RejectedPage,
    ReviewItem,
    Teaching,
)

RequestLike = Request | Mapping[str, Any] | str
FeedbackLike = Feedback | Mapping[str, Any]

TRY_AGAIN = (429, 502, 503, 504)
FIRST_PAUSE_S = 0.2  # Between attempts. It doubles.


class UnavailableError(StreamingBlsError):
    """The loop cannot be reached, is overloaded or has lost its log. Try again later."""


class ApiCall(NamedTuple):
    method: str
    path: str
    body: bytes | None = None
    read: Callable[[bytes], Any] = msgspec.json.decode


def predict(request: Any, fields: dict[str, Any]) -> ApiCall:
    return _post("/v1/predict", request, fields, Prediction)


def feedback(event: Any, fields: dict[str, Any]) -> ApiCall:
    event = {"id": event.id} if isinstance(event, Prediction) else event
    return _post("/v1/feedback", event, fields, Accepted)


def explain(request: RequestLike, position: int | None, fields: dict[str, Any]) -> ApiCall:
    return _post("/v1/explain", request, fields | {"position": position}, Explanation)


def teach(examples: Iterable[Mapping[str, Any]]) -> ApiCall:
    path = f"/v1/admin/examples?id={uuid.uuid4().hex}"  # So that a retry is not learned again.
    read = partial(msgspec.json.decode, type=Teaching)
    return ApiCall("POST", path, encode_plain([*examples]), read)


def outcome(prediction: Prediction | str) -> ApiCall:
    name = quote(prediction if isinstance(prediction, str) else prediction.id, safe="")
    return ApiCall("GET", f"/v1/feedback/{name}", read=partial(msgspec.json.decode, type=Outcome))


def rejected(start: int, limit: int) -> ApiCall:
    path = f"/v1/rejected?start={start}&limit={limit}"
    return ApiCall("GET", path, read=partial(msgspec.json.decode, type=RejectedPage))


def review(limit: int) -> ApiCall:
    read = partial(msgspec.json.decode, type=list[ReviewItem])
    return ApiCall("GET", f"/v1/admin/review?limit={limit}", read=read)


def status() -> ApiCall:
    return ApiCall("GET", "/v1/status")


def policy(received: int) -> ApiCall:
    return ApiCall("GET", f"/v1/policy?received={received}")


def base_url(url: str) -> str:
    return (url if "://" in url else f"http://{url}").rstrip("/")


def headers(api_key: str | None) -> dict[str, str]:
    key = {"Authorization": f"Bearer {api_key}"} if api_key else {}
    return {"Content-Type": "application/json"} | key


def body_of(url: str, status: int, body: bytes) -> bytes:
    """The body of a success. Anything else raises."""
    if status < 300:
        return body
    try:
        refusal = msgspec.json.decode(body, type=Refusal).error
    except msgspec.DecodeError:
        raise UnavailableError(
            f"{url} answers with status {status}, and not as a loop does"
        ) from None
    if status in TRY_AGAIN:
        raise UnavailableError(refusal.message)
    raise EventError(refusal.code, refusal.message)


def no_answer(url: str, error: BaseException) -> UnavailableError:
    while error.__cause__ is not None:
        error = error.__cause__
    cause = getattr(error, "strerror", None) or str(error) or "it timed out"
    return UnavailableError(f"no loop answers at {url}: {cause}")


def _post(path: str, given: Any, fields: dict[str, Any], kind: type) -> ApiCall:
    if isinstance(given, list | tuple):
        body = encode_plain([_with_fields(each, fields) for each in given])
        return ApiCall("POST", path, body, partial(_items, kind=kind))
    body = encode_plain(_with_fields(given, fields))
    return ApiCall("POST", path, body, partial(msgspec.json.decode, type=kind))


def _with_fields(event: Any, fields: dict[str, Any]) -> Any:
    if event is None:
        return fields
    if isinstance(event, str):
        return {"text": event, **fields}
    return msgspec.to_builtins(event) | fields if fields else event


def _items(body: bytes, kind: type) -> list[Any]:
    try:
        return msgspec.json.decode(body, type=list[kind])  # type: ignore[valid-type]
    except msgspec.ValidationError:
        return [
            EventError(**item["error"]) if "error" in item else msgspec.convert(item, kind)
            for item in msgspec.json.decode(body)
        ]
