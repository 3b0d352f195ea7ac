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
        "backlog": f"{status.get('backlog', 0):,} events wait in the log",
    }
    if status.get("standby"):
        rows["standby"] = "another deployment writes the journal"
    if status.get("failed") or status.get("skipped"):
        rows["of those learned"] = f"{status['failed']:,} failed, {status['skipped']:,} skipped"
    if guard := status["guard"]:
        alarms = f"ALARM: {', '.join(guard['alarms'])}" if guard["alarms"] else "no alarm"
        rows["guard"] = f"{alarms}; trusts version {guard['trusted_version']:,}"
        if scores := guard.get("holdout"):
            rows["holdout"] = (
                f"{scores['snapshot']:.2f}, against the trusted {scores['trusted']:.2f}"
            )
    if reviewers := status.get("distrusted_reviewers"):
        rows["not believed"] = ", ".join(map(repr, reviewers))
    for actor in status["actors"]:
        rows[actor["name"]] = (
            f"pid {actor['pid']} on {actor['address']} (node {actor['node'][:8]}), "
            f"{actor['memory_bytes'] / 1e6:.0f} MB, {actor['restarts']} restarts"
        )
    rows |= dict.fromkeys(status["down"], "down or recovering")
    for fault in status.get("faults", ()):
        rows[fault["actor"]] = (
            f"{'STOPPED' if fault['permanent'] else 'RETRYING'}: {fault['message']}"
        )
    print_rows(rows | {f"warning ({kind})": it for kind, it in status.get("warnings", {}).items()})
