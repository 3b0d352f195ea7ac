"""The command `scale`, which sets a detached loop's number of prediction servers."""

from streaming_bls.cli.output import note
from streaming_bls.errors import SettingsError
from streaming_bls.settings.serving import Replicas
from streaming_bls.settings.target import NamedLoop


def command(replicas: Replicas, target: NamedLoop) -> None:
    """Give a detached loop this many prediction servers, while it runs."""
    from streaming_bls.cluster.deployment import found_loop

    with found_loop(target.name, target.ray_address or "auto") as loop:
        if not loop.pool.plan.detached:
            raise SettingsError(
                f"the actors of {target.name} belong to its `serve` process; start it with "
                "--detach to scale it"
            )
        loop.pool.scale(replicas)
        loop.pool.wait_until_ready()
    note(f"Prediction servers of the loop {target.name}: {replicas}")
