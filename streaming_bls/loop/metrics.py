"""The loop's Prometheus metrics."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from time import time
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from streaming_bls.events.replies import ActorStatus, GainStatus, GuardStatus
from streaming_bls.loop.log.event_log import WARNINGS
from streaming_bls.loop.protocol import (
    ActorReport,
    EncoderWorkerStatus,
    Health,
    IngestorStatus,
    ParameterServerStatus,
    Reports,
    ServerStatus,
)
from streaming_bls.loop.state.curve import Point
from streaming_bls.loop.state.statistics import Statistics

PREFIX = "streaming_bls"
MAX_LABELS = 50
_RECENT_ANSWERS = 1_000
_OTHER_LABELS = "(other)"
_OUTCOMES = ("learned", "duplicate", "late", "unknown", "invalid", "distrusted")
_REQUEST_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_FRESHNESS_BUCKETS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 3600)


class ServerMetrics:
    """What one prediction server counts, from its start."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        own: dict[str, Any] = {"namespace": PREFIX, "registry": self._registry}
        predictions = Counter(
            "predictions", "Outputs served; `off` were not to be logged.", ["logged"], **own
        )
        self.logged, self.unlogged, self.calm = map(predictions.labels, ("true", "false", "off"))
        self.explored = Counter("explored_predictions", "Outputs left to chance.", **own)
        self.control = Counter("control_predictions", "Outputs of the trusted policy.", **own)
        self.left_out = Counter(
            "left_out", "Spans and labels of a base that could not be used.", ["reason"], **own
        )
        self.queued = Gauge("queued_items", "Requests and events not yet answered.", **own)
        self.log_up = Gauge("log_up", "Whether decisions reach the log.", **own)
        self.feedback_to_serving = Histogram(
            "feedback_to_serving_seconds",
            "From feedback's arrival in the log to a policy that reflects it; a sample.",
            buckets=_FRESHNESS_BUCKETS,
            **own,
        )
        requests = Counter("requests", "HTTP requests answered.", ["route", "status"], **own)
        durations = Histogram(
            "request_duration_seconds",
            "Time to answer an HTTP request.",
            ["route"],
            buckets=_REQUEST_BUCKETS,
            **own,
        )
        # Looking labels up costs more than counting does.
        self.requests, self.durations = cache(requests.labels), cache(durations.labels)
        self.doubts: deque[tuple[float, bool]] = deque(maxlen=_RECENT_ANSWERS)

    def status(self, policy_version: int) -> ServerStatus:
        metrics = list(self._registry.collect())
        predictions = sum(
            sample.value
            for metric in metrics
            for sample in metric.samples
            if sample.name == f"{PREFIX}_predictions_total"
        )
        return ServerStatus(policy_version, int(predictions), metrics, list(self.doubts))


class Exposition:
    """The metrics of all a loop's actors. Nothing is summed, since a restart resets counters."""

    def __init__(self, loop: str, reports: Reports) -> None:
        self._loop, self._reports = loop, reports

    def collect(self) -> Iterable[Metric]:
        families: dict[str, Metric] = {}
        for name, report in self._reports.items():
            labels = {"loop": self._loop, "actor": name}
            for metric in _metrics(report):
                family = families.setdefault(
                    metric.name, Metric(metric.name, metric.documentation, metric.type)
                )
                family.samples += [
                    sample._replace(labels=labels | sample.labels)
                    for sample in metric.samples
                    if not sample.name.endswith("_created")
                ]
        return families.values()

    def text(self) -> bytes:
        return generate_latest(self)


def _metrics(report: ActorReport | None) -> Iterator[Metric]:
    up = report is not None and report.is_up
    yield _gauge("actor_up", "Whether the actor answers, has recovered and can work.", up)
    if report is None:
        return
    yield from _process_metrics(report.actor)
    yield from _health_metrics(report.health)
    match report.status:
        case ServerStatus(metrics=metrics):
            yield from metrics
        case IngestorStatus() as status:
            yield from _ingestor_metrics(status)
        case EncoderWorkerStatus(sentences=sentences):
            yield _counter("encoded_sentences", "Encoded ahead of the learner.", sentences)
        case ParameterServerStatus() as status:
            yield from _parameter_server_metrics(status)
            yield from _learning_metrics(status.statistics)
            yield from _recent_metrics(status.curve.recent())
            yield from _guard_metrics(status.guard)
            yield from _gain_metrics(status.gain)


def _process_metrics(actor: ActorStatus) -> Iterator[Metric]:
    yield _counter("actor_restarts", "Times that Ray has restarted the actor.", actor.restarts)
    yield _counter("actor_cpu_seconds", "CPU time of the actor's process.", actor.cpu_seconds)
    yield _gauge("actor_resident_memory_bytes", "Memory of that process.", actor.memory_bytes)
    if actor.policy_version is not None:
        yield _gauge("policy_version", "The policy that the actor holds.", actor.policy_version)


def _health_metrics(health: Health) -> Iterator[Metric]:
    faults = {"passing": bool(health.fault) and not health.permanent, "permanent": health.permanent}
    yield _gauge("actor_fault", "Whether a fault stands; /v1/status names it.", faults, "kind")
    warnings = {kind: kind in health.warnings for kind in WARNINGS}
    yield _gauge("log_warning", "Whether the log puts the loop at risk.", warnings, "kind")


def _ingestor_metrics(status: IngestorStatus) -> Iterator[Metric]:
    lags = {"feedback": status.feedback_lag, "decisions": status.decision_lag}
    yield _gauge("imitated_share", "Under 1 while imitation samples.", status.imitated_share)
    yield _gauge("consumer_lag_records", "Log records not yet read.", lags, "topic")
    yield _gauge("feedback_backlog", "Events in the log, not yet read.", status.unread_events)
    yield _gauge("open_decisions", "Decisions that can still take feedback.", status.open_decisions)


def _parameter_server_metrics(status: ParameterServerStatus) -> Iterator[Metric]:
    outcomes = {outcome: getattr(status.counts, outcome) for outcome in _OUTCOMES}
    yield _counter("feedback", "Feedback events, by what became of them.", outcomes, "outcome")
    unlearned = {"failed": status.statistics.failed, "skipped": status.statistics.skipped}
    yield _counter("unlearned_feedback", "Of `learned`, what taught nothing.", unlearned, "reason")
    yield _gauge("standby", "Whether another deployment writes the journal.", status.standby)
    yield _gauge("feedback_pending", "Events read but not yet settled.", status.counts.pending)
    yield _gauge("learner_lag_seconds", "Age of the last journal record applied.", status.lag_s)
    yield _gauge("learning_paused", "Whether learning is paused.", status.paused)
    yield _gauge("distrusted_reviewers", "Not believed now.", len(status.distrusted_reviewers))
    yield _counter("imitated", "Answers with a base that were imitated.", status.checks.imitated)
    yield _counter("lost_records", "Records deleted before they were read.", status.lost_records)
    if status.standby:
        return  # The snapshots are the active deployment's business.
    yield _gauge(
        "snapshot_age_seconds", "Age of the newest snapshot.", time() - status.snapshot_time_s
    )
    yield _counter(
        "snapshot_failures", "Snapshots that were not written.", status.snapshot_failures
    )
    yield _gauge("unsaved_events", "Events since the newest snapshot.", status.unsaved_events)
    yield _counter("damaged_snapshots", "Snapshots passed over.", status.damaged_snapshots)


def _learning_metrics(sums: Statistics) -> Iterator[Metric]:
    loss = {"live": sums.loss_sum, "control": sums.control_loss_sum}
    scored = {"live": sums.losses, "control": sums.control_losses}
    mean = {group: loss[group] / count if count else None for group, count in scored.items()}
    recent = {"live": sums.recent_loss, "control": sums.recent_control_loss}
    yield _counter("loss", "Cumulative loss of the outputs shown.", loss, "group")
    yield _counter("scored_feedback", "Events that revealed a loss.", scored, "group")
    yield _gauge("progressive_loss", "Mean loss over the loop's life.", mean, "group")
    yield _gauge("recent_loss", "Moving average of the loss.", recent, "group")
    judged, wrong = _for_few_labels(sums.label_judged, sums.label_wrong)
    yield _counter("label_tokens", "Tokens judged, by the label shown.", judged, "label")
    yield _counter("label_errors", "Tokens marked wrong, by the label shown.", wrong, "label")
    judged, wrong = _for_few_labels(sums.spans_judged, sums.spans_wrong)
    yield _counter("spans", "Spans judged, by the type shown.", judged, "type")
    yield _counter("span_errors", "Spans judged wrong, by the type shown.", wrong, "type")
    yield _counter("updates", "Steps of the optimiser.", sums.updates)
    yield _counter("restores", "Rollbacks and imports.", sums.restores)
    yield _counter("divergences", "Rollbacks from weights that were not finite.", sums.divergences)


def _recent_metrics(recent: Point) -> Iterator[Metric]:
    bounds = {"lower": recent.reference_error_lower, "upper": recent.reference_error_upper}
    yield _gauge("recent_error_rate", "Share of judged tokens marked wrong.", recent.error_rate)
    yield _gauge("reference_error_rate", "The same for the frozen reference.", bounds, "bound")
    yield _gauge("update_norm", "Root mean square norm of recent gradients.", recent.update_norm)
    yield _gauge("estimator_variance", "Of recent cost estimates.", recent.estimator_variance)


def _guard_metrics(guard: GuardStatus) -> Iterator[Metric]:
    standing = {kind: kind in guard.alarms for kind in guard.raised}
    yield _gauge("guard_alarm", "Whether the guard's alarm stands.", standing, "kind")
    yield _gauge("guard_holding", "Whether the trusted policy is served to all.", guard.holding)
    yield _counter("guard_alarms", "Alarms raised.", guard.raised, "kind")
    yield _gauge("guard_evidence", "From 0 to 1, where an alarm is raised.", guard.evidence, "kind")
    scores = {policy: guard.holdout.get(policy) for policy in ("snapshot", "trusted")}
    yield _gauge("holdout_score", "Of the newest snapshot, and the trusted.", scores, "policy")
    yield _counter("guard_comparisons", "Rounds of live against control.", guard.comparisons)
    yield _counter("guard_rollbacks", "Rollbacks that the guard ordered.", guard.rollbacks)
    yield _gauge("trusted_policy_version", "The guard's fallback.", guard.trusted_version)


def _gain_metrics(gain: GainStatus | None) -> Iterator[Metric]:
    about = "Points over the first model, on the same judged answers, with a 95% interval."
    family = GaugeMetricFamily(f"{PREFIX}_gain", about, labels=["score", "bound"])
    for name, score in gain.scores.items() if gain else ():
        for bound, value in (("estimate", score.gain), ("lower", score.low), ("upper", score.high)):
            family.add_metric([name, bound], value)
    yield family


def _for_few_labels(
    judged: Mapping[str, int], wrong: Mapping[str, int]
) -> tuple[dict[str, int], dict[str, int]]:
    kept = set(list(judged)[:MAX_LABELS])
    judged = _by_label(judged, kept)
    return judged, dict.fromkeys(judged, 0) | _by_label(wrong, kept)


def _by_label(counts: Mapping[str, int], kept: set[str]) -> dict[str, int]:
    bounded = {label: count for label, count in counts.items() if label in kept}
    if len(bounded) < len(counts):
        bounded[_OTHER_LABELS] = sum(counts.values()) - sum(bounded.values())
    return bounded


Values = float | None | Mapping[Any, float | None]


def _gauge(name: str, about: str, values: Values, label: str = "") -> Metric:
    return _filled(GaugeMetricFamily, name, about, values, label)


def _counter(name: str, about: str, values: Values, label: str = "") -> Metric:
    return _filled(CounterMetricFamily, name, about, values, label)


def _filled(
    kind: type[GaugeMetricFamily | CounterMetricFamily],
    name: str,
    about: str,
    values: Values,
    label: str,
) -> Metric:
    family = kind(f"{PREFIX}_{name}", about, labels=[label] if label else [])
    for key, value in values.items() if isinstance(values, Mapping) else [("", values)]:
        family.add_metric([key], math.nan if value is None else float(value))
    return family
