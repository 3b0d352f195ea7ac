# Each alert has a test in alerts_test.yaml and a line in docs/monitoring.md.
groups:
  - name: streaming-bls-operations
    rules:
      - alert: LoopUnreachable
        expr: up{job="streaming-bls"} == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} answers no scrape."}

      - alert: ActorDown
        expr: max by (loop, actor) (streaming_bls_actor_up) == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.actor }} is down."}

      - alert: ActorStopped
        expr: max by (loop, actor) (streaming_bls_actor_fault{kind="permanent"}) == 1
        labels: {severity: page}
        annotations: {summary: "{{ $labels.actor }} has met a fault that no retry mends."}

      - alert: ActorRestarting
        expr: max by (loop, actor) (increase(streaming_bls_actor_restarts_total[15m])) > 2.5
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.actor }} keeps restarting."}

      - alert: LogDown
        expr: min by (loop) (streaming_bls_log_up) == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: Decisions do not reach the event log.}

      - alert: RequestsRefused
        expr: >-
          sum by (loop) (rate(streaming_bls_requests_total{status=~"429|5.."}[5m]))
          / sum by (loop) (rate(streaming_bls_requests_total{route=~"/v1/(predict|feedback)(-one|-many)?"}[5m]))
          > 0.01
        for: 5m
        labels: {severity: page}
        annotations: {summary: Over 1% of requests get 429 or 5xx.}

      - alert: PredictionsSlow
        expr: >-
          histogram_quantile(0.99, sum by (loop, le)
          (rate(streaming_bls_request_duration_seconds_bucket{route=~"/v1/predict.*"}[5m]))) > 0.5
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: Over 1% of predictions take more than half a second.}

      - alert: LearningBehind
        expr: >-
          max by (loop) (streaming_bls_learner_lag_seconds > 60
          or streaming_bls_consumer_lag_records > 10000)
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: Feedback arrives faster than it is learned.}

      - alert: PolicyStale
        expr: >-
          max by (loop, actor) (streaming_bls_policy_version{actor=~"prediction_server.*"})
          < on (loop) group_left
          max by (loop) (streaming_bls_policy_version{actor="parameter_server"} offset 2m)
        for: 2m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.actor }} serves an old policy."}

      - alert: SnapshotsFailing
        expr: >-
          max by (loop) (increase(streaming_bls_snapshot_failures_total[10m]) > 0
          or (streaming_bls_snapshot_age_seconds > 3600 and streaming_bls_unsaved_events > 0))
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: What is learned is not being saved.}

      - alert: RecordsLost
        expr: max by (loop) (increase(streaming_bls_lost_records_total[1h])) > 0
        labels: {severity: page}
        annotations: {summary: The log deleted records before the loop read them.}

      - alert: LogAtRisk
        expr: max by (loop, kind) (streaming_bls_log_warning{kind!="unchecked"}) == 1
        labels: {severity: ticket}
        annotations: {summary: "The event log puts the loop at risk: {{ $labels.kind }}."}

  - name: streaming-bls-learning
    rules:
      - alert: FeedbackUnlearned
        expr: max by (loop, reason) (increase(streaming_bls_unlearned_feedback_total[1h])) > 0
        labels: {severity: ticket}
        annotations: {summary: "Accepted feedback taught nothing: {{ $labels.reason }}."}

      - alert: FeedbackRejected
        expr: >-
          sum by (loop) (rate(streaming_bls_feedback_total{outcome=~"late|unknown|invalid"}[10m]))
          / sum by (loop) (rate(streaming_bls_feedback_total[10m])) > 0.1
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: Over 10% of feedback cannot be used.}

      - alert: FeedbackStopped
        expr: >-
          sum by (loop) (increase(streaming_bls_feedback_total[1h])) == 0
          and sum by (loop) (increase(streaming_bls_predictions_total{logged="true"}[1h])) > 1000
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: Predictions go out and no feedback comes back.}

      - alert: WorseThanReference
        expr: >-
          max by (loop) (streaming_bls_recent_error_rate)
          > max by (loop) (streaming_bls_reference_error_rate{bound="upper"}) + 0.01
        for: 30m
        labels: {severity: ticket}
        annotations: {summary: The live policy gets more words wrong than the frozen reference.}

      - alert: GuardHolding
        expr: max by (loop) (streaming_bls_guard_holding) == 1
        labels: {severity: page}
        annotations: {summary: The guard is serving the trusted policy in place of the live one.}

      - alert: WorseThanTrusted
        # A restart of the live policy clears the alarm, perhaps between two scrapes.
        expr: >-
          max by (loop) (streaming_bls_guard_alarm{kind="worse"} == 1
          or increase(streaming_bls_guard_alarms_total{kind="worse"}[30m]) > 0)
        labels: {severity: page}
        annotations: {summary: The guard finds the live policy worse than the trusted one.}

      - alert: OutputsFell
        expr: >-
          max by (loop) (streaming_bls_guard_alarm{kind="rates"} == 1
          or increase(streaming_bls_guard_alarms_total{kind="rates"}[30m]) > 0)
        labels: {severity: page}
        annotations: {summary: The live policy has lost outputs that users had upheld.}

      - alert: HoldoutFell
        expr: >-
          max by (loop) (streaming_bls_guard_alarm{kind="holdout"} == 1
          or increase(streaming_bls_guard_alarms_total{kind="holdout"}[30m]) > 0)
        labels: {severity: page}
        annotations: {summary: The newest snapshot scores under the trusted one on the holdout.}

      - alert: FeedbackShifted
        expr: max by (loop) (streaming_bls_guard_alarm{kind="shift"}) == 1
        labels: {severity: page}
        annotations: {summary: The feedback has turned against the trusted policy.}

      - alert: LearnerDiverged
        expr: max by (loop) (increase(streaming_bls_divergences_total[1h])) > 0
        labels: {severity: ticket}
        annotations: {summary: "Weights became infinite, and the loop went back to a snapshot."}

      - alert: LearningPaused
        expr: max by (loop) (streaming_bls_learning_paused) == 1
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: Learning has been paused for an hour.}
