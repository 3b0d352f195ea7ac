"""The command `status`, which shows a running loop's counts, actors and alarms."""

from typing import Any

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
        if guard.get("holding"):
            rows["HOLDING"] = (
                "the trusted policy is served, and learning goes on out of sight. `resume` accepts "
                "that learning, and `resume --discard` drops it"
            )
        if scores := guard.get("holdout"):
            rows["holdout"] = (
                f"{scores['snapshot']:.2f}, against the trusted {scores['trusted']:.2f}"
            )
    rows |= _gain_rows(status.get("gain"))
    rows |= _base_rows(status.get("base")) | _doubt_rows(status.get("doubt"))
    if threshold := status.get("threshold"):
        rows["threshold"] = f"{threshold['value']:g}"
        if "recall" in threshold:
            covers = "for a recall of {recall:.1f} on the holdout at a precision of {precision:.1f}"
            rows["threshold"] += f", {threshold.get('note') or covers.format(**threshold)}"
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


def _gain_rows(gain: dict[str, Any] | None) -> dict[str, str]:
    if gain is None:
        return {"gain": "not known before 300 answers have had marks, corrections or edits"}
    rows = {"gain": f"over the first model, on the last {gain['answers']:,} judged answers"}
    for name, it in gain["scores"].items():
        rows[f"  {name}"] = (
            f"{it['gain']:+.1f} (95%: {it['low']:+.1f} to {it['high']:+.1f}), "
            f"from {it['first']:.1f} to {it['served']:.1f}"
        )
    return rows | ({"  note": gain["note"]} if gain["note"] else {})


def _base_rows(base: dict[str, Any] | None) -> dict[str, str]:
    if base is None:
        return {}
    said = f"{base['imitated']:,} answers imitated"
    if base["agreement"] is not None:
        said += f"; without the base it scores {base['agreement']:.1f} against them"
    if base["share"] < 1:
        said += f"; SAMPLING {base['share']:.1%} of the answers, for want of time"
    return {"base": said}


def _doubt_rows(levels: list[dict[str, Any]] | None) -> dict[str, str]:
    if not levels:
        return {}
    rows = {"doubt": "if the answers above a level were put right"}
    for it in levels:
        score = "a score not yet known" if it["score"] is None else f"score {it['score']:.1f}"
        rows[f"  above {it['above']:g}"] = f"{it['share']:.0%} of the traffic, for {score}"
    return rows
