"""List the labels of a running loop, add to them, or rename one."""

import msgspec

from streaming_bls.cli.loop_connection import change, labels_of
from streaming_bls.cli.output import AsJson, print_json
from streaming_bls.events.replies import LabelChanges, LabelRename
from streaming_bls.settings.target import Target


def add(label: str, target: Target) -> None:
    """Add a tag, a type of span or a relation, which feedback and rules can then name."""
    change(target, "labels", msgspec.json.encode(LabelChanges([label])), f"Added {label}")


def rename(old: str, new: str, target: Target) -> None:
    """Call the label OLD by the name NEW. If the model has NEW already, the two are merged.

    Feedback, requests and files that still say OLD are read as NEW.
    """
    change(
        target, "labels/rename", msgspec.json.encode(LabelRename(old, new)), f"{old} is now {new}"
    )


def list_labels(target: Target, *, json: AsJson = False) -> None:
    """Print the model's labels, one a line."""
    labels = labels_of(target)
    if json:
        print_json(labels)
    else:
        print(*labels, sep="\n")


command = {"add": add, "list": list_labels, "rename": rename}
