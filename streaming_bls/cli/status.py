"""The command `status`, which shows a running loop's counts, actors and alarms."""

from streaming_bls.cli.loop_connection import client_of
from streaming_bls.cli.output import AsJson, print_json, print_rows
from streaming_bls.settings.target import Target


def command(target: Target, *, json: AsJson = False) -> None:
    """Show a running loop's policy version, feedback counts and actors."""
    with client_of(target) as client:
        status = client.status()
    if json:
        print_json(status)
        return
    counts = ", ".join(f"{count:,} {outcome}" for outcome, count in status["feedback"].items())
    rows = {
        "loop": f"{status['name']} at {client.url}",
        "learning": "paused" if status["paused"] else "on",
        "policy version": f"{status['policy_version']:,}",
        "feedback": counts,
    }
    if guard := status["guard"]:
        alarms = f"ALARM: {', '.join(guard['alarms'])}" if guard["alarms"] else "no alarm"
        rows["guard"] = f"{alarms}; trusts version {guard['trusted_version']:,}"
    for actor in status["actors"]:
        rows[actor["name"]] = (
            f"pid {actor['pid']} on {actor['address']} (node {actor['node'][:8]}), "
            f"{actor['memory_bytes'] / 1e6:.0f} MB, {actor['restarts']} restarts"
        )
    print_rows(rows | dict.fromkeys(status["down"], "down or recovering"))
