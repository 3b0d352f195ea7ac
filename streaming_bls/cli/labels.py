"""List the labels of a running loop, or give it more."""

import msgspec

from streaming_bls.cli.loop_connection import change, labels_of
from streaming_bls.cli.output import AsJson, print_json
from streaming_bls.events.replies import LabelChanges
from streaming_bls.settings.target import Target


def add(label: str, target: Target) -> None:
    """Add a tag, a type of span or a relation, which feedback and rules can then name."""
    change(target, "labels", msgspec.json.encode(LabelChanges([label])), f"Added {label}")


def list_labels(target: Target, *, json: AsJson = False) -> None:
    """Print the model's labels, one a line."""
    labels = labels_of(target)
    if json:
        print_json(labels)
    else:
        print(*labels, sep="\n")


command = {"add": add, "list": list_labels}
