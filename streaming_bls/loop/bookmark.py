"""`Bookmark`: what a model file says of how far it has learned a loop's journal."""

from contextlib import suppress
from typing import Any, Self

import msgspec
from msgspec import Struct

from streaming_bls.errors import SettingsError
from streaming_bls.loop.log.journal import Cursor
from streaming_bls.loop.log.records import Recipe
from streaming_bls.loop.state.gate import Gate


class Bookmark(Struct, omit_defaults=True):
    """With a `recipe`, or of a snapshot, the loop can make the model again from its examples."""

    log: str
    cursor: Cursor
    recipe: Recipe | None = None
    is_snapshot: bool = False
    made_at: int = 0  # The journal's end when a replay read it. Whoever was forgotten is not in it.

    @property
    def place(self) -> int:
        return max(self.cursor.offset, self.made_at)

    @classmethod
    def in_extra(cls, extra: dict[str, Any], log: str | None = None) -> Self | None:
        """That of a snapshot or a model file, if it has one, and of the journal `log` if given."""
        with suppress(msgspec.ValidationError):
            found = msgspec.convert(extra.get("ledger") or extra.get("replayed"), cls)
            found.is_snapshot |= "ledger" in extra
            if log in (None, found.log):
                return found
        return None

    def as_extra(self) -> dict[str, Any]:
        return {"replayed": msgspec.to_builtins(self)}

    def require_clean(self, gate: Gate) -> None:
        if any(taint.covers(self.place) for taint in gate.taints):
            raise SettingsError(
                "this model learned from a subject, tenant or reviewer who has since been "
                "forgotten; delete it, and use a newer one"
            )
