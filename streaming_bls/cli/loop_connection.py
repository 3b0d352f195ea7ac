"""Reaching a running loop by its address, or by its name on a Ray cluster."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import msgspec

from streaming_bls.cli.output import note
from streaming_bls.errors import SettingsError
from streaming_bls.events.example import Owners
from streaming_bls.events.replies import Changed
from streaming_bls.limits import MAX_TEACHING_BYTES
from streaming_bls.settings.reading import ReadingSettings
from streaming_bls.settings.target import DEFAULT_URL, Target

if TYPE_CHECKING:
    from streaming_bls.client import Client

_PATIENCE_S = 120.0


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


def patiently(client: "Client", method: str, path: str, body: bytes | None = None) -> bytes:
    """Make a call that may be repeated, and wait out a restart of the actors that answer it."""
    from streaming_bls.client import UnavailableError

    deadline = time.monotonic() + _PATIENCE_S
    while time.monotonic() < deadline:
        with suppress(UnavailableError):
            return client.call(method, path, body)
        time.sleep(1)
    return client.call(method, path, body)


def examples_for(
    client: "Client", files: Sequence[str], reading: ReadingSettings, owners: Owners
) -> list[dict[str, Any]]:
    """Read files as the loop's model would, whose tokeniser splits their raw text."""
    from streaming_bls.storage.model_file import decode_model
    from streaming_bls.teaching import as_objects, read_taught

    model = decode_model(client.call("GET", "/v1/admin/export"), "the loop's model").learner
    taught = [each for file in files for each in read_taught(model, file, reading)]
    objects = as_objects(model, taught, owners)
    if (size := len(msgspec.json.encode(objects))) > MAX_TEACHING_BYTES:
        raise SettingsError(
            f"the examples take {size / 2**20:.0f} MiB as JSON, and the limit is "
            f"{MAX_TEACHING_BYTES // 2**20}; `teach` them a part at a time"
        )
    return objects


def change(target: Target, action: str, body: bytes | None, done: str) -> None:
    """Call an admin route, and say whether the learner has acted on it yet."""
    with client_of(target) as client:
        reply = msgspec.json.decode(client.call("POST", f"/v1/admin/{action}", body), type=Changed)
    note(done if reply.applied else "Recorded; the learner is behind, and will act on it in turn")
