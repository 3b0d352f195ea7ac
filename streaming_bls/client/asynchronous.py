"""`AsyncClient`, which is `Client` for asyncio."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, overload

from streaming_bls.client import calls
from streaming_bls.client.calls import FeedbackLike, RequestLike
from streaming_bls.errors import EventError, SettingsError
from streaming_bls.events.explanation import Explanation
from streaming_bls.events.prediction import Prediction
from streaming_bls.events.replies import Accepted, Outcome, RejectedPage, ReviewItem, Teaching

if TYPE_CHECKING:
    from aiohttp import ClientSession


class AsyncClient:
    """It has the calls, the retries and the errors of `Client`. One event loop's tasks share it."""

    def __init__(
        self, url: str, api_key: str | None = None, *, timeout: float = 60, retries: int = 3
    ) -> None:
        self.url = calls.base_url(url)
        self._headers, self._timeout, self._retries = calls.headers(api_key), timeout, retries
        self._session: ClientSession | None = None  # It can only be made inside an event loop.

    @overload
    async def predict(self, request: RequestLike | None = None, /, **fields: Any) -> Prediction: ...
    @overload
    async def predict(
        self, request: Sequence[RequestLike], /, **fields: Any
    ) -> list[Prediction | EventError]: ...
    async def predict(self, request: Any = None, /, **fields: Any) -> Any:
        return await self._make(calls.predict(request, fields))

    @overload
    async def feedback(
        self, event: FeedbackLike | Prediction | None = None, /, **fields: Any
    ) -> Accepted: ...
    @overload
    async def feedback(
        self, event: Sequence[FeedbackLike], /, **fields: Any
    ) -> list[Accepted | EventError]: ...
    async def feedback(self, event: Any = None, /, **fields: Any) -> Any:
        return await self._make(calls.feedback(event, fields))

    async def explain(
        self, request: RequestLike, position: int | None = None, **fields: Any
    ) -> Explanation:
        return await self._make(calls.explain(request, position, fields))

    async def teach(self, examples: Iterable[Mapping[str, Any]]) -> Teaching:
        return await self._make(calls.teach(examples))

    async def outcome(self, prediction: Prediction | str) -> Outcome:
        return await self._make(calls.outcome(prediction))

    async def rejected(self, start: int = 0, limit: int = 100) -> RejectedPage:
        return await self._make(calls.rejected(start, limit))

    async def review(self, limit: int = 10) -> list[ReviewItem]:
        return await self._make(calls.review(limit))

    async def status(self) -> dict[str, Any]:
        return await self._make(calls.status())

    async def policy(self, received: int = 0) -> dict[str, int]:
        return await self._make(calls.policy(received))

    async def call(self, method: str, path: str, body: bytes | None = None) -> bytes:
        import aiohttp  # Slow to import, and the blocking client has no use for it.

        self._session = self._session or aiohttp.ClientSession(
            headers=self._headers, timeout=aiohttp.ClientTimeout(self._timeout)
        )
        attempt = 0
        while True:
            pause_s, is_last = calls.FIRST_PAUSE_S * 2**attempt, attempt >= self._retries
            try:
                async with self._session.request(
                    method, self.url + path, data=body, allow_redirects=False
                ) as response:
                    if is_last or response.status not in calls.TRY_AGAIN:
                        return calls.body_of(self.url, response.status, await response.read())
                    if (asked := response.headers.get("Retry-After", "")).isdecimal():
                        pause_s = int(asked)
            except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError) as error:
                raise SettingsError(f"{self.url} is not the address of a loop") from error
            except (aiohttp.ClientError, TimeoutError) as error:
                if is_last:
                    raise calls.no_answer(self.url, error) from error
            await asyncio.sleep(pause_s)
            attempt += 1

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()
        self._session = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _make(self, call: calls.ApiCall) -> Any:
        return call.read(await self.call(call.method, call.path, call.body))
