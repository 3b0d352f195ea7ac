"""The routes that list and change a model's rules and labels."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from streaming_bls.editing import listed_rules
from streaming_bls.events.decoding import decode_as
from streaming_bls.events.replies import (
    Changed,
    LabelChanges,
    LabelRename,
    RuleChanges,
    RuleSpec,
)
from streaming_bls.loop.control import Control
from streaming_bls.loop.prediction_server.admin_routes import in_thread, require_active
from streaming_bls.loop.prediction_server.http import Call, Response, Route, json_response
from streaming_bls.loop.prediction_server.predictor import Predictor
from streaming_bls.loop.protocol import PARAMETER_SERVER, Peers

MAX_EDIT_BYTES = 16 * 2**20
_SERVED_WAIT_S, _POLL_S = 20.0, 0.05


class EditRoutes:
    """A change is `applied` once every prediction server answers by it."""

    def __init__(self, control: Control, peers: Peers, predictor: Predictor) -> None:
        self._control, self._peers, self._predictor = control, peers, predictor

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/v1/admin/rules", "admin", self.rules, dict[str, str]),
            Route("GET", "/v1/admin/rules/details", "admin", self.details, dict[str, RuleSpec]),
            Route("POST", "/v1/admin/rules", "admin", self.change_rules, Changed, RuleChanges),
            Route("GET", "/v1/admin/labels", "admin", self.labels, list[str]),
            Route("POST", "/v1/admin/labels", "admin", self.add_labels, Changed, LabelChanges),
            Route("POST", "/v1/admin/labels/rename", "admin", self.rename, Changed, LabelRename),
        ]

    async def rules(self, call: Call) -> Response:
        """Each phrase or pattern that has a rule, with its label."""
        rules = await in_thread(listed_rules, self._predictor.learner)
        return json_response({text: rule.label for text, rule in rules.items()})

    async def details(self, call: Call) -> Response:
        """The same, with how each is matched."""
        return json_response(await in_thread(listed_rules, self._predictor.learner))

    async def change_rules(self, call: Call) -> Response:
        """Give phrases and patterns a label for good, or take their rules away."""
        changes = decode_as(await call.body(MAX_EDIT_BYTES, budgeted=False), RuleChanges)
        return await self._change(self._control.edit, [], changes.edits())

    async def labels(self, call: Call) -> Response:
        """The model's labels."""
        return json_response(self._predictor.learner.task.labels)

    async def add_labels(self, call: Call) -> Response:
        """Give the model more tags, types of span or relations."""
        changes = decode_as(await call.body(MAX_EDIT_BYTES, budgeted=False), LabelChanges)
        return await self._change(self._control.edit, changes.add, {})

    async def rename(self, call: Call) -> Response:
        """Give a label another name, or merge it into one that the model has."""
        names = decode_as(await call.body(MAX_EDIT_BYTES, budgeted=False), LabelRename)
        return await self._change(self._control.rename, names.old, names.new)

    async def _change(self, append: Callable[..., int], *arguments: Any) -> Response:
        require_active(self._predictor)
        offset = await in_thread(append, self._predictor.learner, *arguments)
        return json_response(Changed(await self._peers.applied(offset) and await self._is_served()))

    async def _is_served(self) -> bool:
        wanted = None
        with suppress(TimeoutError):
            async with asyncio.timeout(_SERVED_WAIT_S):
                while True:
                    reports = await self._peers.reports()
                    versions = {name: it.actor.policy_version for name, it in reports.items() if it}
                    wanted = wanted or versions.get(PARAMETER_SERVER)
                    held = [self._predictor.replica.held.version, *filter(None, versions.values())]
                    if wanted is not None and 0 not in versions.values() and min(held) >= wanted:
                        return True
                    await asyncio.sleep(_POLL_S)
        return False
