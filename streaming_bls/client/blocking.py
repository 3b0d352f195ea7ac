"""`Client`, whose calls wait for a running loop's answer."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self, overload

import urllib3

from streaming_bls.client import calls
from streaming_bls.client.calls import FeedbackLike, RequestLike
from streaming_bls.errors import EventError, SettingsError
from streaming_bls.events.explanation import Explanation
from streaming_bls.events.prediction import Prediction
from streaming_bls.events.replies import Accepted, Outcome, RejectedPage, ReviewItem, Teaching

_POOLED_CONNECTIONS = 16


class Client:
    """Asks a loop for predictions and sends it feedback. Threads can share one.

    A call that fails on the way is repeated `retries` times, then raises `UnavailableError`. A
    refusal raises `EventError`; in a list, the error takes the refused item's place.
    """

    def __init__(
        self, url: str, api_key: str | None = None, *, timeout: float = 60, retries: int = 3
    ) -> None:
        self.url = calls.base_url(url)
        retry = urllib3.Retry(
            retries,
            allowed_methods=None,
            status_forcelist=calls.TRY_AGAIN,
            backoff_factor=calls.FIRST_PAUSE_S,
            raise_on_status=False,
        )
        self._pool = urllib3.PoolManager(
            headers=calls.headers(api_key),
            timeout=timeout,
            retries=retry,
            maxsize=_POOLED_CONNECTIONS,
        )

    @overload
    def predict(self, request: RequestLike | None = None, /, **fields: Any) -> Prediction: ...
    @overload
    def predict(
        self, request: Sequence[RequestLike], /, **fields: Any
    ) -> list[Prediction | EventError]: ...
    def predict(self, request: Any = None, /, **fields: Any) -> Any:
        """Predict a text, a request or a list of them. Keywords are fields of each request."""
        return self._make(calls.predict(request, fields))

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
        return self._make(calls.feedback(event, fields))

    def explain(
        self, request: RequestLike, position: int | None = None, **fields: Any
    ) -> Explanation:
        """What each feature, the encoder and the base gave to the answer for a token or a text."""
        return self._make(calls.explain(request, position, fields))

    def teach(self, examples: Iterable[Mapping[str, Any]]) -> Teaching:
        """Give labelled examples, like the lines of a JSON Lines file. It needs the admin key."""
        return self._make(calls.teach(examples))

    def outcome(self, prediction: Prediction | str) -> Outcome:
        """What became of the last feedback for a prediction, or for its id."""
        return self._make(calls.outcome(prediction))

    def rejected(self, start: int = 0, limit: int = 100) -> RejectedPage:
        """The events that taught nothing, oldest first. A page's `next` is the next `start`."""
        return self._make(calls.rejected(start, limit))

    def review(self, limit: int = 10) -> list[ReviewItem]:
        """Take the most doubtful answers that are still open. It needs the admin key."""
        return self._make(calls.review(limit))

    def status(self) -> dict[str, Any]:
        """The loop's policy version, actors and feedback counts."""
        return self._make(calls.status())

    def policy(self, received: int = 0) -> dict[str, int]:
        """One server's `policy_version`, and how many feedback events it has `received`.

        The answer waits up to a second for that number to reach `received`.
        """
        return self._make(calls.policy(received))

    def call(self, method: str, path: str, body: bytes | None = None) -> bytes:
        """The body of the answer from any route."""
        try:
            response = self._pool.request(method, self.url + path, body=body, redirect=False)
        except urllib3.exceptions.LocationValueError as error:
            raise SettingsError(f"{self.url} is not the address of a loop") from error
        except urllib3.exceptions.HTTPError as error:
            raise calls.no_answer(self.url, error) from error
        return calls.body_of(self.url, response.status, response.data)

    def close(self) -> None:
        self._pool.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.close()

    def _make(self, call: calls.ApiCall) -> Any:
        return call.read(self.call(call.method, call.path, call.body))
