# Prometheus rules for `watcher check FOLDER --format prometheus`. Test: promtool test rules alerts_test.yml
groups:
  - name: watcher
    rules:
      - alert: TrainingJobCritical
        expr: watcher_rule_severity == 2
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.name }}: the rule {{ $labels.rule }} is critical"
      - alert: TrainingJobWarning
        expr: watcher_rule_severity == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }}: the rule {{ $labels.rule }} warns"
      - alert: WatcherBlind
        expr: watcher_rule_severity == 3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} cannot be checked ({{ $labels.rule }})"
      # node_exporter goes on serving the last file, so its values alone would look healthy.
      - alert: WatcherStopped
        expr: time() - watcher_last_tick_timestamp_seconds > 15 * 60
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.name }} has not been checked for 15 minutes"
      - alert: WatcherMissing
        expr: absent(watcher_last_tick_timestamp_seconds)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "no machine reports on any training job"
