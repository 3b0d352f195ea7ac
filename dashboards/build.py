"""Write the Grafana dashboards and the PrometheusRule: `python -m dashboards.build`.

In a query, `bls_NAME{...}` stands for the metric `streaming_bls_NAME` of the chosen loop.
"""

import json
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).with_name("grafana")
PROMETHEUS_RULE = Path(__file__).parents[1] / "deploy" / "kuberay" / "alerts.yaml"
_RULE_HEAD = """\
# Written by `python -m dashboards.build` from dashboards/prometheus/alerts.yaml.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: streaming-bls
  labels:
    release: kube-prometheus-stack
spec:
"""
_SOURCE = {"type": "prometheus", "uid": "${datasource}"}
_GRID_WIDTH = 24


@dataclass(frozen=True)
class Panel:
    title: str
    about: str
    unit: str
    queries: dict[str, str]  # By legend.
    kind: str = "timeseries"


def _stat(title: str, about: str, unit: str, query: str) -> Panel:
    return Panel(title, about, unit, {title: query}, "stat")


def _rate(metric: str, by: str = "") -> str:
    return f"sum by ({by}) (rate({metric}[$__rate_interval]))"


def _quantiles(buckets: str) -> dict[str, str]:
    return {f"p{n}": f"histogram_quantile({n / 100}, {_rate(buckets, 'le')})" for n in (50, 99)}


_PREDICTIONS = _rate("bls_predictions_total")
_LEARNED = 'bls_feedback_total{outcome="learned"}'
_FRESHNESS = _quantiles("bls_feedback_to_serving_seconds_bucket")
_LATENCY = _quantiles('bls_request_duration_seconds_bucket{route=~"/v1/predict.*"}')

LEARNING = [
    [
        _stat("Recent loss", "Over about 1,000 events.", "none", 'bls_recent_loss{group="live"}'),
        _stat(
            "Progressive loss",
            "The mean over the loop's life.",
            "none",
            'bls_progressive_loss{group="live"}',
        ),
        _stat("Events learned", "Over the loop's life.", "short", _LEARNED),
        _stat("Policy version", "The newest.", "none", "max(bls_policy_version)"),
        _stat("Trusted policy", "A hold serves it.", "none", "bls_trusted_policy_version"),
        _stat("Guard alarm", "Whether one stands.", "bool_yes_no", "max(bls_guard_alarm)"),
    ],
    [
        Panel(
            "Gain over the first model",
            "Points of the task's score, on the same judged answers, with a 95% interval.",
            "none",
            {"{{score}}, {{bound}}": "bls_gain"},
        ),
        Panel(
            "The guard holds",
            "At 1 the trusted policy is served, and the live one learns out of sight.",
            "none",
            {"holding": "bls_guard_holding"},
        ),
    ],
    [
        Panel(
            "Wrong words, against the reference",
            "The frozen reference answers nobody, so marks only bound its errors.",
            "percentunit",
            {"live": "bls_recent_error_rate", "reference, {{bound}}": "bls_reference_error_rate"},
        ),
        Panel(
            "Loss, against the control group",
            "The control group is served by the last trusted policy.",
            "none",
            {"{{group}}": "bls_recent_loss", "{{group}}, progressive": "bls_progressive_loss"},
        ),
    ],
    [
        Panel(
            "Error rate by label",
            "Of the label shown. The ten worst are drawn.",
            "percentunit",
            {
                "{{label}}": f"topk(10, {_rate('bls_label_errors_total', 'label')}"
                f" / ({_rate('bls_label_tokens_total', 'label')} > 0))"
            },
        ),
        Panel(
            "Precision by type",
            "Of the spans that users judged, those that they kept. The ten worst are drawn.",
            "percentunit",
            {
                "{{type}}": f"bottomk(10, 1 - {_rate('bls_span_errors_total', 'type')}"
                f" / ({_rate('bls_spans_total', 'type')} > 0))"
            },
        ),
    ],
    [
        Panel(
            "Cumulative loss",
            "It flattens as the model improves.",
            "short",
            {"{{group}}": "bls_loss_total"},
        ),
        Panel(
            "The guard's evidence",
            "An alarm is raised at 1. `worse`: than the trusted policy. `shift`: in the feedback.",
            "none",
            {"{{kind}}": "bls_guard_evidence"},
        ),
    ],
    [
        Panel(
            "Alarms that stand",
            "`rates`: outputs that users had upheld are gone. `holdout`: a snapshot scores worse.",
            "none",
            {"{{kind}}": "bls_guard_alarm"},
        ),
        Panel(
            "Score on the holdout",
            "Of the newest snapshot and of the trusted one. Empty without `--holdout`.",
            "none",
            {"{{policy}}": "bls_holdout_score"},
        ),
        Panel(
            "Reviewers who are not believed",
            "`streaming-bls status` names them.",
            "short",
            {"reviewers": "bls_distrusted_reviewers"},
        ),
    ],
    [
        Panel(
            "Exploration",
            "Shares of all predictions.",
            "percentunit",
            {
                "explored": f"{_rate('bls_explored_predictions_total')} / {_PREDICTIONS}",
                "control group": f"{_rate('bls_control_predictions_total')} / {_PREDICTIONS}",
            },
        ),
        Panel(
            "Update norm",
            "A jump means surprising feedback, or a diverging learner.",
            "none",
            {"norm": "bls_update_norm"},
        ),
        Panel(
            "Estimator variance",
            "Empty for learners that estimate no costs, such as marginal.",
            "none",
            {"variance": "bls_estimator_variance"},
        ),
    ],
]

OPERATIONS = [
    [
        _stat("Actors down", "Should be 0.", "none", "sum(1 - bls_actor_up)"),
        _stat("Predictions", "A second.", "short", _PREDICTIONS),
        _stat("Latency, p99", "Of /v1/predict.", "s", _LATENCY["p99"]),
        _stat("Feedback to serving, p99", "Until a policy reflects it.", "s", _FRESHNESS["p99"]),
        _stat("Learning paused", "1 while it is.", "bool_yes_no", "bls_learning_paused"),
    ],
    [
        Panel(
            "Predictions",
            "`false`: the log did not confirm them. `off`: the caller asked for no logging.",
            "ops",
            {"logged: {{logged}}": _rate("bls_predictions_total", "logged")},
        ),
        Panel("Latency", "Of /v1/predict, with the wait for the log.", "s", _LATENCY),
        Panel(
            "Requests by status",
            "429 is overload, and 503 a log that is down.",
            "reqps",
            {"{{status}}": _rate("bls_requests_total", "status")},
        ),
    ],
    [
        Panel(
            "Feedback by outcome",
            "What is not learned is kept on the rejected topic.",
            "ops",
            {
                "{{outcome}}": _rate("bls_feedback_total", "outcome"),
                "learned, but {{reason}}": _rate("bls_unlearned_feedback_total", "reason"),
            },
        ),
        Panel(
            "Consumer lag",
            "Records not yet read, and events read but not yet settled.",
            "short",
            {"{{topic}}": "bls_consumer_lag_records", "pending": "bls_feedback_pending"},
        ),
        Panel(
            "Feedback to serving",
            "From an event's arrival in the log to a policy that reflects it.",
            "s",
            _FRESHNESS | {"learner's lag": "bls_learner_lag_seconds"},
        ),
    ],
    [
        Panel(
            "Policy version",
            "Every server should follow the parameter server closely.",
            "none",
            {"{{actor}}": "bls_policy_version"},
        ),
        Panel(
            "Snapshot age",
            "An idle loop has nothing to save, so its snapshot may grow old.",
            "s",
            {"age": "bls_snapshot_age_seconds"},
        ),
        Panel(
            "Restarts",
            "Of each actor, by Ray.",
            "none",
            {"{{actor}}": "bls_actor_restarts_total"},
        ),
    ],
    [
        Panel(
            "CPU",
            "An actor near 100% of a core is the bottleneck.",
            "percentunit",
            {"{{actor}}": _rate("bls_actor_cpu_seconds_total", "actor")},
        ),
        Panel("Memory", "Resident.", "bytes", {"{{actor}}": "bls_actor_resident_memory_bytes"}),
        Panel(
            "Queued items",
            "Past --max-queue a server answers 429.",
            "short",
            {"{{actor}}": "bls_queued_items"},
        ),
    ],
]


def dashboards() -> dict[str, dict[str, Any]]:
    """Each dashboard, by the name of its file."""
    pages = {"learning": LEARNING, "operations": OPERATIONS}
    return {f"{name}.json": _dashboard(name, rows) for name, rows in pages.items()}


def prometheus_rule() -> str:
    alerts = (FOLDER.with_name("prometheus") / "alerts.yaml").read_text()
    return _RULE_HEAD + textwrap.indent(alerts[alerts.index("groups:") :], "  ")


def _dashboard(name: str, rows: list[list[Panel]]) -> dict[str, Any]:
    panels: list[dict[str, Any]] = []
    top = 0
    for row in rows:
        height = 4 if row[0].kind == "stat" else 8
        edges = [_GRID_WIDTH * at // len(row) for at in range(len(row) + 1)]
        for at, panel in enumerate(row):
            place = {"x": edges[at], "y": top, "w": edges[at + 1] - edges[at], "h": height}
            panels.append({"id": len(panels) + 1, "gridPos": place, **_panel(panel)})
        top += height
    loops = "label_values(streaming_bls_actor_up, loop)"
    variables = [
        {"name": "datasource", "label": "Source", "type": "datasource", "query": "prometheus"},
        {"name": "loop", "type": "query", "datasource": _SOURCE, "query": loops, "refresh": 2},
    ]
    return {
        "uid": f"streaming-bls-{name}",
        "title": f"streaming-bls: {name}",
        "tags": ["streaming-bls"],
        "schemaVersion": 39,
        "graphTooltip": 1,
        "refresh": "10s",
        "time": {"from": "now-1h", "to": "now"},
        "templating": {"list": variables},
        "panels": panels,
    }


def _panel(panel: Panel) -> dict[str, Any]:
    # Over a range, a stat would show the last value of a dead loop as if it were current.
    when = {"instant": True, "range": False} if panel.kind == "stat" else {}
    targets = [
        {"refId": chr(ord("A") + at), "expr": _expanded(query), "legendFormat": legend, **when}
        for at, (legend, query) in enumerate(panel.queries.items())
    ]
    stat = {"reduceOptions": {"calcs": ["last"]}, "colorMode": "none"}
    return {
        "type": panel.kind,
        "title": panel.title,
        "description": panel.about,
        "datasource": _SOURCE,
        "targets": targets,
        "fieldConfig": {"defaults": {"unit": panel.unit, "min": 0}, "overrides": []},
        "options": stat if panel.kind == "stat" else {"tooltip": {"mode": "multi"}},
    }


def _expanded(query: str) -> str:
    def selector(found: re.Match[str]) -> str:
        labels = ", ".join(filter(None, ['loop="$loop"', found[2]]))
        return f"streaming_bls_{found[1]}{{{labels}}}"

    return re.sub(r"\bbls_(\w+)(?:\{(.*?)\})?", selector, query).replace("sum by () ", "sum")


if __name__ == "__main__":
    for file, dashboard in dashboards().items():
        (FOLDER / file).write_text(json.dumps(dashboard, indent=2) + "\n")
    PROMETHEUS_RULE.write_text(prometheus_rule())
