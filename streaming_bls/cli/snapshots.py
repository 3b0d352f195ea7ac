"""List, export, import, pin and roll back to the snapshots of a running loop."""

from pathlib import Path
from typing import Annotated
from urllib.parse import urlencode

import msgspec

from streaming_bls.cli.loop_connection import change, client_of
from streaming_bls.cli.output import (
    AsJson,
    check_writable,
    local_time,
    note,
    print_json,
    print_rows,
)
from streaming_bls.errors import FileError
from streaming_bls.events.replies import Snapshot, SnapshotChoice
from streaming_bls.settings.fields import about
from streaming_bls.settings.target import Target


def list_snapshots(target: Target, *, json: AsJson = False) -> None:
    """List the snapshots, oldest first."""
    with client_of(target) as client:
        snapshots = msgspec.json.decode(client.call("GET", "/v1/snapshots"), type=list[Snapshot])
    if json:
        print_json(snapshots)
    else:
        print_rows({each.id: _described(each) for each in snapshots})


def take(target: Target) -> None:
    """Write a snapshot now, and print its id."""
    with client_of(target) as client:
        print(msgspec.json.decode(client.call("POST", "/v1/admin/snapshot"))["id"])


def export(
    target: Target, snapshot: str = "", *, out: Annotated[Path, about("The model file to write.")]
) -> None:
    """Save a snapshot as a model file; if none is named, the model as it is now."""
    from streaming_bls.files import open_atomically

    check_writable(out)
    with client_of(target) as client:
        model = client.call("GET", f"/v1/admin/export?{urlencode({'id': snapshot})}")
    with open_atomically(out) as file:
        file.write(model)
    note(f"Wrote {out}")


def import_model(model: Path, target: Target) -> None:
    """Go on from another model, with no pause in predictions."""
    try:
        data = model.read_bytes()
    except OSError as error:
        raise FileError(model, f"cannot read the model: {error.strerror}") from error
    change(target, "import", data, f"Imported {model}")


def rollback(snapshot: str, target: Target) -> None:
    """Undo what was learned since a snapshot. That feedback is not learned again."""
    change(target, "rollback", _choice(snapshot), f"Rolled back to {snapshot}")


def pin(snapshot: str, target: Target) -> None:
    """Keep a snapshot from being pruned."""
    change(target, "pin", _choice(snapshot), f"Pinned {snapshot}")


def unpin(snapshot: str, target: Target) -> None:
    """Let a snapshot be pruned again."""
    change(target, "unpin", _choice(snapshot), f"Unpinned {snapshot}")


def _choice(snapshot: str) -> bytes:
    return msgspec.json.encode(SnapshotChoice(snapshot))


def _described(snapshot: Snapshot) -> str:
    written = local_time(snapshot.time)
    return (
        f"policy {snapshot.policy_version:,}, {written}, {snapshot.bytes / 1e6:.1f} MB"
        f"{', pinned' if snapshot.pinned else ''}"
    )


command = {
    "list": list_snapshots,
    "take": take,
    "export": export,
    "import": import_model,
    "rollback": rollback,
    "pin": pin,
    "unpin": unpin,
}
