"""Reaching a running loop by its address, or by its name on a Ray cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import msgspec

from streaming_bls.cli.output import note
from streaming_bls.events.replies import Changed
from streaming_bls.settings.target import DEFAULT_URL, Target

if TYPE_CHECKING:
    from streaming_bls.client import Client


@contextmanager
def client_of(target: Target) -> Iterator["Client"]:
    from streaming_bls.client import Client

    url, key = target.url or DEFAULT_URL, target.admin_key or target.api_key
    if target.url is None and target.ray_address is not None:
        from streaming_bls.cluster.deployment import found_loop

        # Whoever can join the cluster can already read all that the loop has.
        with found_loop(target.name, target.ray_address) as loop:
            url, key = loop.url, key or loop.pool.plan.serving.api_key
    # A change that is repeated would be made twice.
    with Client(url, key, retries=0) as client:
        yield client


def labels_of(target: Target) -> list[str]:
    with client_of(target) as client:
        return msgspec.json.decode(client.call("GET", "/v1/admin/labels"), type=list[str])


def change(target: Target, action: str, body: bytes | None, done: str) -> None:
    """Call an admin route, and say whether the learner has acted on it yet."""
    with client_of(target) as client:
        reply = msgspec.json.decode(client.call("POST", f"/v1/admin/{action}", body), type=Changed)
    note(done if reply.applied else "Recorded; the learner is behind, and will act on it in turn")
