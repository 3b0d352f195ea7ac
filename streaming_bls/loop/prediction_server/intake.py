"""Taking in a body of one item or an array of them, within the server's limits."""

from msgspec import Raw

from streaming_bls.errors import EventError
from streaming_bls.events.decoding import split_items
from streaming_bls.loop.log.envelopes import unwrap
from streaming_bls.loop.prediction_server.budgets import Budget
from streaming_bls.loop.prediction_server.http import MANY, ONE, Call
from streaming_bls.settings.serving import ServingSettings


class Intake:
    def __init__(self, settings: ServingSettings) -> None:
        self._settings = settings
        self.queue = Budget(settings.max_queue, "unanswered items")

    async def body(self, call: Call) -> bytes:
        return await call.body(self._settings.max_body_bytes)

    async def read(self, call: Call, *, enveloped: bool = False) -> tuple[bytes, list[Raw] | None]:
        """The body, and its items if it is an array."""
        body = await self.body(call)
        body = unwrap(body) if enveloped else body
        items = split_items(body)
        if call.scope["path"].endswith(MANY if items is None else ONE):
            wanted = "an array" if items is None else "one item, not an array"
            raise EventError("invalid_request", f"this route takes {wanted}")
        self.check_count(len(items or ()))
        return body, items

    def check_count(self, items: int) -> None:
        if items > (limit := self._settings.max_batch):
            raise EventError("too_large", f"the array has {items} items; the limit is {limit}")
