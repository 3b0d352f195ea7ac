"""The command `stop`, which ends a detached loop."""

from streaming_bls.cli.output import note
from streaming_bls.settings.target import NamedLoop


def command(target: NamedLoop) -> None:
    """Drain a loop on a Ray cluster, write a snapshot, and end its actors."""
    from streaming_bls.cluster.deployment import found_loop

    with found_loop(target.name, target.ray_address or "auto") as loop:
        loop.stop(note)
    note(f"Stopped the loop {target.name}")
