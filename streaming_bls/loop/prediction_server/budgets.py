"""Bounds on what all of a server's calls hold together."""

from collections.abc import Callable
from time import monotonic

from streaming_bls.errors import EventError

_SLOW_UPLOAD_S = 1.0
_SMALL_BODY_BYTES = 16 * 1024


class Budget:
    def __init__(self, limit: int, what: str) -> None:
        self.limit, self.held, self._what = limit, 0, what

    def take(self, amount: int, overdraft: int = 0) -> None:
        if self.held + amount > self.limit + overdraft:
            raise EventError(
                "overloaded", f"the server holds its limit of {self.limit} {self._what}; retry"
            )
        self.held += amount

    def give_back(self, amount: int) -> None:
        self.held -= amount


class BodyBudget(Budget):
    """Slow uploads give up their room to others, and large bodies never crowd out small ones."""

    def __init__(self, limit: int) -> None:
        super().__init__(limit, "bytes of requests")
        # The uploads that are under way, oldest first: how to end each, and when it began.
        self.uploads: dict[Callable[[], None], float] = {}

    def make_room(self, amount: int, body_bytes: int, own: Callable[[], None]) -> None:
        overdraft = self.limit // 4 if body_bytes <= _SMALL_BODY_BYTES else 0
        if self.held + amount > self.limit + overdraft:
            for end, began_s in list(self.uploads.items()):
                if self.held + amount > self.limit + overdraft and end != own:
                    if monotonic() - began_s < _SLOW_UPLOAD_S:
                        break
                    end()
        self.take(amount, overdraft)
