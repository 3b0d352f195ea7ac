"""A client for a running loop."""

from collections.abc import Mapping, Sequence
from types import TracebackType
from typing import Any, Self, TypeVar, overload

import msgspec
import urllib3

from streaming_bls.errors import EventError, SettingsError, StreamingBlsError
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.prediction import Prediction, Request
from streaming_bls.events.replies import Accepted, Refusal

RequestLike = Request | Mapping[str, Any] | str
FeedbackLike = Feedback | Mapping[str, Any]
Item = TypeVar("Item")

_TRY_AGAIN = (429, 502, 503, 504)
_POOLED_CONNECTIONS = 16


class UnavailableError(StreamingBlsError):
    """The loop cannot be reached, is overloaded or has lost its log. Try again later."""


class Client:
    """Asks a loop for predictions and sends it feedback. Threads can share one.

    A call that fails on the way is repeated `retries` times, then raises `UnavailableError`. A
    refusal raises `EventError`; in a list, the error takes the refused item's place.
    """

    def __init__(
        self, url: str, api_key: str | None = None, *, timeout: float = 60, retries: int = 3
    ) -> None:
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        headers = {"Content-Type": "application/json"}
        if api_key:
            headers["Authorization"] = f"Bearer {api_key}"
        retry = urllib3.Retry(
            retries,
            allowed_methods=None,
            status_forcelist=_TRY_AGAIN,
            backoff_factor=0.2,
            raise_on_status=False,
        )
        self._pool = urllib3.PoolManager(
            headers=headers, timeout=timeout, retries=retry, maxsize=_POOLED_CONNECTIONS
        )

    @overload
    def predict(self, request: RequestLike | None = None, /, **fields: Any) -> Prediction: ...
    @overload
    def predict(
        self, request: Sequence[RequestLike], /, **fields: Any
    ) -> list[Prediction | EventError]: ...
    def predict(self, request: Any = None, /, **fields: Any) -> Any:
        """Predict a text, a request or a list of them. Keywords are fields of each request."""
        if not isinstance(request, list | tuple):
            body = self._post("/v1/predict", _with_fields(request, fields))
            return msgspec.json.decode(body, type=Prediction)
        body = self._post("/v1/predict", [_with_fields(each, fields) for each in request])
        return _items(body, Prediction)

    @overload
    def feedback(
        self, event: FeedbackLike | Prediction | None = None, /, **fields: Any
    ) -> Accepted: ...
    @overload
    def feedback(
        self, event: Sequence[FeedbackLike], /, **fields: Any
    ) -> list[Accepted | EventError]: ...
    def feedback(self, event: Any = None, /, **fields: Any) -> Any:
        """Send an event or a list of them, or judge a prediction: `feedback(seen, wrong=[2])`."""
        if isinstance(event, Prediction):
            event = {"id": event.id}
        if not isinstance(event, list | tuple):
            body = self._post("/v1/feedback", _with_fields(event, fields))
            return msgspec.json.decode(body, type=Accepted)
        body = self._post("/v1/feedback", [_with_fields(each, fields) for each in event])
        return _items(body, Accepted)

    def status(self) -> dict[str, Any]:
        """The loop's policy version, actors and feedback counts."""
        return msgspec.json.decode(self.call("GET", "/v1/status"))

    def policy(self, received: int = 0) -> dict[str, int]:
        """One server's `policy_version`, and how many feedback events it has `received`.

        The answer waits up to a second for that number to reach `received`.
        """
        return msgspec.json.decode(self.call("GET", f"/v1/policy?received={received}"))

    def call(self, method: str, path: str, body: bytes | None = None) -> bytes:
        """The body of the answer from any route."""
        try:
            response = self._pool.request(method, self.url + path, body=body, redirect=False)
        except urllib3.exceptions.LocationValueError as error:
            raise SettingsError(f"{self.url} is not the address of a loop") from error
        except urllib3.exceptions.HTTPError as error:
            raise UnavailableError(
                f"no loop answers at {self.url}: {_root_cause(error)}"
            ) from error
        if response.status < 300:
            return response.data
        try:
            refusal = msgspec.json.decode(response.data, type=Refusal).error
        except msgspec.DecodeError:
            raise UnavailableError(
                f"{self.url} answers with status {response.status}, and not as a loop does"
            ) from None
        if response.status in _TRY_AGAIN:
            raise UnavailableError(refusal.message)
        raise EventError(refusal.code, refusal.message)

    def close(self) -> None:
        self._pool.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close()

    def _post(self, path: str, value: Any) -> bytes:
        return self.call("POST", path, msgspec.json.encode(value))


def _with_fields(event: Any, fields: dict[str, Any]) -> Any:
    if event is None:
        return fields
    if isinstance(event, str):
        return {"text": event, **fields}
    return msgspec.to_builtins(event) | fields if fields else event


def _items(body: bytes, kind: type[Item]) -> list[Item | EventError]:
    try:
        return msgspec.json.decode(body, type=list[kind])  # type: ignore[valid-type]
    except msgspec.ValidationError:
        return [
            EventError(**item["error"]) if "error" in item else msgspec.convert(item, kind)
            for item in msgspec.json.decode(body)
        ]


def _root_cause(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    return getattr(error, "strerror", None) or str(error)
