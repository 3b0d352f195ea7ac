# Run with `promtool test rules`. In each test the loop `ill` must fire the alert, and `well` not.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - series: up{job="streaming-bls", instance="ill"}
        values: 1 0x9
      - series: up{job="streaming-bls", instance="well"}
        values: 1x4 0 1x4
    alert_rule_test:
      - alertname: LoopUnreachable
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: streaming-bls, instance: ill, severity: page}
            exp_annotations: {summary: "ill answers no scrape."}

  - interval: 1m
    input_series:
      - series: streaming_bls_actor_up{loop="ill", actor="ingestor"}
        values: 1 0x9
      - series: streaming_bls_actor_up{loop="well", actor="ingestor"}
        values: 1x4 0 1x4
    alert_rule_test:
      - alertname: ActorDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {loop: ill, actor: ingestor, severity: page}
            exp_annotations: {summary: "ingestor is down."}

  - interval: 1m
    input_series:
      - series: streaming_bls_actor_restarts_total{loop="ill", actor="ingestor"}
        values: 0+1x9
      - series: streaming_bls_actor_restarts_total{loop="well", actor="ingestor"}
        values: 0x4 1x4
    alert_rule_test:
      - alertname: ActorRestarting
        eval_time: 9m
        exp_alerts:
          - exp_labels: {loop: ill, actor: ingestor, severity: ticket}
            exp_annotations: {summary: "ingestor keeps restarting."}

  - interval: 1m
    input_series:
      - series: streaming_bls_log_up{loop="ill", actor="prediction_server-0"}
        values: 1 0x9
      - series: streaming_bls_log_up{loop="well", actor="prediction_server-0"}
        values: 1x4 0 1x4
    alert_rule_test:
      - alertname: LogDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {loop: ill, severity: page}
            exp_annotations: {summary: "Decisions do not reach the event log."}

  - interval: 1m
    input_series:
      - series: streaming_bls_requests_total{loop="ill", route="/v1/predict", status="200"}
        values: 0+1000x9
      - series: streaming_bls_requests_total{loop="well", route="/v1/predict", status="200"}
        values: 0+1000x9
      - series: streaming_bls_requests_total{loop="ill", route="/v1/predict", status="429"}
        values: 0+50x9
      - series: streaming_bls_requests_total{loop="well", route="/v1/predict", status="429"}
        values: 0+5x9
    alert_rule_test:
      - alertname: RequestsRefused
        eval_time: 9m
        exp_alerts:
          - exp_labels: {loop: ill, severity: page}
            exp_annotations: {summary: "Over 1% of requests get 429 or 5xx."}

  - interval: 1m
    input_series:
      - series: streaming_bls_request_duration_seconds_bucket{loop="ill", route="/v1/predict", le="0.5"}
        values: 0+90x15
      - series: streaming_bls_request_duration_seconds_bucket{loop="well", route="/v1/predict", le="0.5"}
        values: 0+100x15
      - series: streaming_bls_request_duration_seconds_bucket{loop="ill", route="/v1/predict", le="1"}
        values: 0+100x15
      - series: streaming_bls_request_duration_seconds_bucket{loop="well", route="/v1/predict", le="1"}
        values: 0+100x15
      - series: streaming_bls_request_duration_seconds_bucket{loop="ill", route="/v1/predict", le="+Inf"}
        values: 0+100x15
      - series: streaming_bls_request_duration_seconds_bucket{loop="well", route="/v1/predict", le="+Inf"}
        values: 0+100x15
    alert_rule_test:
      - alertname: PredictionsSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {loop: ill, severity: ticket}
            exp_annotations: {summary: "Over 1% of predictions take more than half a second."}

  - interval: 1m
    input_series:
      - series: streaming_bls_learner_lag_seconds{loop="ill"}
        values: 0+30x15
      - series: streaming_bls_learner_lag_seconds{loop="well"}
        values: 1x15
      - series: streaming_bls_consumer_lag_records{loop="ill", topic="feedback"}
        values: 0x15
      - series: streaming_bls_consumer_lag_records{loop="well", topic="feedback"}
        values: 0x10 50000x4
    alert_rule_test:
      - alertname: LearningBehind
        eval_time: 15m
        exp_alerts:
          - exp_labels: {loop: ill, severity: ticket}
            exp_annotations: {summary: "Feedback arrives faster than it is learned."}

  - interval: 1m
    input_series:
      - series: streaming_bls_policy_version{loop="ill", actor="parameter_server"}
        values: 10+10x9
      - series: streaming_bls_policy_version{loop="well", actor="parameter_server"}
        values: 10+10x9
      - series: streaming_bls_policy_version{loop="ill", actor="prediction_server-0"}
        values: 10x9
      - series: streaming_bls_policy_version{loop="well", actor="prediction_server-0"}
        values: 9+10x9
    alert_rule_test:
      - alertname: PolicyStale
        eval_time: 9m
        exp_alerts:
          - exp_labels: {loop: ill, actor: prediction_server-0, severity: ticket}
            exp_annotations: {summary: "prediction_server-0 serves an old policy."}

  - interval: 1m
    input_series:
      - series: streaming_bls_snapshot_age_seconds{loop="ill"}
        values: 4000+60x20
      - series: streaming_bls_snapshot_age_seconds{loop="well"}
        values: 4000+60x20
      - series: streaming_bls_unsaved_events{loop="ill"}
        values: 5x20
      - series: streaming_bls_unsaved_events{loop="well"}
        values: 0x20
    alert_rule_test:
      - alertname: SnapshotsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {loop: ill, severity: ticket}
            exp_annotations: {summary: "What is learned is not being saved."}

  - interval: 1m
    input_series:
      - series: streaming_bls_lost_records_total{loop="ill"}
        values: 0x4 7x4
      - series: streaming_bls_lost_records_total{loop="well"}
        values: 7x9
    alert_rule_test:
      - alertname: RecordsLost
        eval_time: 9m
        exp_alerts:
          - exp_labels: {loop: ill, severity: page}
            exp_annotations: {summary: "The log deleted records before the loop read them."}

  - interval: 1m
    input_series:
      - series: streaming_bls_feedback_total{loop="ill", outcome="learned"}
        values: 0+100x15
      - series: streaming_bls_feedback_total{loop="well", outcome="learned"}
        values: 0+100x15
      - series: streaming_bls_feedback_total{loop="ill", outcome="unknown"}
        values: 0+20x15
      - series: streaming_bls_feedback_total{loop="well", outcome="unknown"}
        values: 0+2x15
    alert_rule_test:
      - alertname: FeedbackRejected
        eval_time: 15m
        exp_alerts:
          - exp_labels: {loop: ill, severity: ticket}
            exp_annotations: {summary: "Over 10% of feedback cannot be used."}

  - interval: 1m
    input_series:
      - series: streaming_bls_feedback_total{loop="ill", outcome="learned"}
        values: 5x30
      - series: streaming_bls_feedback_total{loop="well", outcome="learned"}
        values: 0+1x30
      - series: streaming_bls_predictions_total{loop="ill", logged="true"}
        values: 0+100x30
      - series: streaming_bls_predictions_total{loop="well", logged="true"}
        values: 0+100x30
    alert_rule_test:
      - alertname: FeedbackStopped
        eval_time: 30m
        exp_alerts:
          - exp_labels: {loop: ill, severity: ticket}
            exp_annotations: {summary: "Predictions go out and no feedback comes back."}

  - interval: 1m
    input_series:
      - series: streaming_bls_recent_error_rate{loop="ill"}
        values: 0.2x35
      - series: streaming_bls_recent_error_rate{loop="well"}
        values: 0.12x35
      - series: streaming_bls_reference_error_rate{loop="ill", bound="upper"}
        values: 0.15x35
      - series: streaming_bls_reference_error_rate{loop="well", bound="upper"}
        values: 0.15x35
    alert_rule_test:
      - alertname: WorseThanReference
        eval_time: 35m
        exp_alerts:
          - exp_labels: {loop: ill, severity: ticket}
            exp_annotations: {summary: "The live policy gets more words wrong than the frozen reference."}

  - interval: 1m
    input_series:
      - series: streaming_bls_divergences_total{loop="ill"}
        values: 0x4 1x4
      - series: streaming_bls_divergences_total{loop="well"}
        values: 1x9
    alert_rule_test:
      - alertname: LearnerDiverged
        eval_time: 9m
        exp_alerts:
          - exp_labels: {loop: ill, severity: ticket}
            exp_annotations: {summary: "Weights became infinite, and the loop went back to a snapshot."}

  - interval: 1m
    input_series:
      - series: streaming_bls_learning_paused{loop="ill"}
        values: 1x65
      - series: streaming_bls_learning_paused{loop="well"}
        values: 0x30 1x35
    alert_rule_test:
      - alertname: LearningPaused
        eval_time: 65m
        exp_alerts:
          - exp_labels: {loop: ill, severity: ticket}
            exp_annotations: {summary: "Learning has been paused for an hour."}

  - interval: 1m
    input_series:
      - series: streaming_bls_guard_alarm{loop="ill", kind="worse"}
        values: 0x9
      - series: streaming_bls_guard_alarm{loop="well", kind="worse"}
        values: 0x9
      - series: streaming_bls_guard_alarms_total{loop="ill", kind="worse"}
        values: 0x4 1x4
      - series: streaming_bls_guard_alarms_total{loop="well", kind="worse"}
        values: 1x9
    alert_rule_test:
      - alertname: WorseThanTrusted
        eval_time: 9m
        exp_alerts:
          - exp_labels: {loop: ill, severity: page}
            exp_annotations: {summary: "The guard finds the live policy worse than the trusted one."}

  - interval: 1m
    input_series:
      - series: streaming_bls_guard_alarm{loop="ill", kind="shift"}
        values: 0x4 1x4
      - series: streaming_bls_guard_alarm{loop="well", kind="shift"}
        values: 1x4 0x4
    alert_rule_test:
      - alertname: FeedbackShifted
        eval_time: 9m
        exp_alerts:
          - exp_labels: {loop: ill, severity: page}
            exp_annotations: {summary: "The feedback has turned against the trusted policy."}

  - interval: 1m
    input_series:
      - series: streaming_bls_guard_holding{loop="ill"}
        values: 0x4 1x4
      - series: streaming_bls_guard_holding{loop="well"}
        values: 1x4 0x4
    alert_rule_test:
      - alertname: GuardHolding
        eval_time: 9m
        exp_alerts:
          - exp_labels: {loop: ill, severity: page}
            exp_annotations: {summary: "The guard is serving the trusted policy in place of the live one."}

  - interval: 1m
    input_series:
      - series: streaming_bls_actor_fault{loop="ill", actor="ingestor", kind="permanent"}
        values: 0 1x9
      - series: streaming_bls_actor_fault{loop="well", actor="ingestor", kind="permanent"}
        values: 0x9
    alert_rule_test:
      - alertname: ActorStopped
        eval_time: 5m
        exp_alerts:
          - exp_labels: {loop: ill, actor: ingestor, severity: page}
            exp_annotations: {summary: "ingestor has met a fault that no retry mends."}

  - interval: 1m
    input_series:
      - series: streaming_bls_log_warning{loop="ill", kind="retention"}
        values: 0 1x9
      - series: streaming_bls_log_warning{loop="well", kind="retention"}
        values: 0x9
    alert_rule_test:
      - alertname: LogAtRisk
        eval_time: 5m
        exp_alerts:
          - exp_labels: {loop: ill, kind: retention, severity: ticket}
            exp_annotations: {summary: "The event log puts the loop at risk: retention."}

  - interval: 1m
    input_series:
      - series: streaming_bls_unlearned_feedback_total{loop="ill", reason="failed"}
        values: 0 3x9
      - series: streaming_bls_unlearned_feedback_total{loop="well", reason="failed"}
        values: 3x9
    alert_rule_test:
      - alertname: FeedbackUnlearned
        eval_time: 5m
        exp_alerts:
          - exp_labels: {loop: ill, reason: failed, severity: ticket}
            exp_annotations: {summary: "Accepted feedback taught nothing: failed."}

  - interval: 1m
    input_series:
      - series: streaming_bls_guard_alarm{loop="ill", kind="rates"}
        values: 0x4 1x4
      - series: streaming_bls_guard_alarm{loop="well", kind="rates"}
        values: 0x9
    alert_rule_test:
      - alertname: OutputsFell
        eval_time: 9m
        exp_alerts:
          - exp_labels: {loop: ill, severity: page}
            exp_annotations: {summary: "The live policy has lost outputs that users had upheld."}

  - interval: 1m
    input_series:
      - series: streaming_bls_guard_alarm{loop="ill", kind="holdout"}
        values: 0x4 1x4
      - series: streaming_bls_guard_alarm{loop="well", kind="holdout"}
        values: 0x9
    alert_rule_test:
      - alertname: HoldoutFell
        eval_time: 9m
        exp_alerts:
          - exp_labels: {loop: ill, severity: page}
            exp_annotations: {summary: "The newest snapshot scores under the trusted one on the holdout."}
