"""Which settings most users need, and the topics under which `--help` lists the others."""

from streaming_bls.settings.loglinear import LogLinearSettings

USUAL = (
    *("task", "encoder", "base", "labels", "fine_tune", "out", "subject", "tenant", "reviewer"),
    *("model", "state", "host", "port", "replicas", "api_key", "admin_key", "url"),
    *("kafka", "name", "snapshots", "keep_examples", "holdout", "threshold", "target_recall"),
    *("feedback", "engine", "plot", "by_label", "errors", "json", "config"),
)
# By how a setting's name begins.
TOPICS = {
    "limits": ("max_body", "max_batch", "max_queue", "log_timeout", "keep_alive"),
    "the guard": ("guard_", "control_"),
    "Kafka": ("kafka_",),
    "snapshots": ("snapshot_", "keep_snapshots"),
    "for the learners bls, lols and pg": (
        *("explorer", "epsilon", "temperature", "deviation", "beta", "exploit"),
        *("local_costs", "reuse_marks", "normalised"),
    ),
    "for the learners el, pr and ce": LogLinearSettings.__struct_fields__,
}
