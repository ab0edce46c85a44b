rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - series: 'watcher_last_tick_timestamp_seconds{name="sft"}'
        values: "0+60x10 600x30"
      - series: 'watcher_rule_severity{name="sft",rule="nan"}'
        values: "0 0 1 2x30"
      - series: 'watcher_rule_severity{name="sft",rule="blind"}'
        values: "3x30"
    alert_rule_test:
      - {eval_time: 1m, alertname: TrainingJobCritical}
      - eval_time: 2m
        alertname: TrainingJobWarning
        exp_alerts:
          - exp_labels: {name: sft, rule: nan, severity: warning}
            exp_annotations: {summary: "sft: the rule nan warns"}
      - eval_time: 3m
        alertname: TrainingJobCritical
        exp_alerts:
          - exp_labels: {name: sft, rule: nan, severity: critical}
            exp_annotations: {summary: "sft: the rule nan is critical"}
      - {eval_time: 10m, alertname: WatcherBlind}
      - eval_time: 16m
        alertname: WatcherBlind
        exp_alerts:
          - exp_labels: {name: sft, rule: blind, severity: warning}
            exp_annotations: {summary: "sft cannot be checked (blind)"}
      - {eval_time: 24m, alertname: WatcherStopped}
      - eval_time: 27m
        alertname: WatcherStopped
        exp_alerts:
          - exp_labels: {name: sft, severity: critical}
            exp_annotations: {summary: "sft has not been checked for 15 minutes"}
      - {eval_time: 30m, alertname: WatcherMissing}
      - eval_time: 70m
        alertname: WatcherMissing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "no machine reports on any training job"}
