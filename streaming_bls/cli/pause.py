"""The command `pause`, which stops a loop's learning."""

from streaming_bls.cli.loop_connection import change
from streaming_bls.settings.target import Target


def command(target: Target) -> None:
    """Stop a running loop from learning. Predictions go on, and feedback is kept."""
    change(target, "pause", None, "Learning is paused")
