# The monitor's own health. Load this file whichever route the incidents take.
# `critical` means that faults are going unseen or untold now. The scrape job must be named outlier-monitor.
groups:
  - name: outlier-monitor-health
    rules:
      - alert: OutlierMonitorDown
        expr: up{job="outlier-monitor"} == 0 or absent(up{job="outlier-monitor"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'outlier-monitor {{ with $labels.instance }}at {{ . }} does not answer{{ else }}has no scrape target{{ end }}'
          runbook: docs/runbook.md#outliermonitordown

      - alert: OutlierMonitorStalled
        expr: outlier_monitor_consuming == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.monitor }}: the worker at {{ $labels.instance }} is not reading records'
          runbook: docs/runbook.md#outliermonitorstalled

      - alert: OutlierMonitorLagging
        # More than a minute's work is waiting.
        expr: |
          sum by (monitor) (outlier_monitor_lag_records)
            > 100 + 60 * sum by (monitor) (rate(outlier_monitor_records_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.monitor }}: {{ $value | humanize }} records are waiting, so alerts are late'
          runbook: docs/runbook.md#outliermonitorlagging

      - alert: OutlierMonitorIdle
        expr: sum by (monitor) (rate(outlier_monitor_records_total{outcome=~"scored|warming"}[30m])) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.monitor }}: no record has reached a model for 30 minutes or more'
          runbook: docs/runbook.md#outliermonitoridle

      - alert: OutlierMonitorRejectingRecords
        expr: |
          sum by (monitor) (rate(outlier_monitor_records_total{outcome="rejected"}[5m]))
            / sum by (monitor) (rate(outlier_monitor_records_total[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.monitor }}: {{ $value | humanizePercentage }} of records are rejected'
          runbook: docs/runbook.md#outliermonitorrejectingrecords

      - alert: OutlierMonitorLostRecords
        # The loss is usually found at start-up, before the first scrape, where increase() cannot see it.
        expr: |
          outlier_monitor_lost_records_total > 0
            unless outlier_monitor_lost_records_total == outlier_monitor_lost_records_total offset 1h
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.monitor }}: retention deleted {{ $value | humanize }} records before they were read'
          runbook: docs/runbook.md#outliermonitorlostrecords

      - alert: OutlierMonitorStuckInWarmup
        expr: |
          sum by (monitor) (outlier_monitor_models{state="warming"})
            / sum by (monitor) (outlier_monitor_models) > 0.25
        # Keep this above the time in which a key sends its warm-up records.
        for: 12h
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.monitor }}: {{ $value | humanizePercentage }} of keys are still warming up, and cannot alert'
          runbook: docs/runbook.md#outliermonitorstuckinwarmup

      - alert: OutlierMonitorAtKeyCap
        expr: max by (monitor) (outlier_monitor_keys / outlier_monitor_max_keys) >= 0.95
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.monitor }}: a partition is at {{ $value | humanizePercentage }} of its key cap'
          runbook: docs/runbook.md#outliermonitoratkeycap

      - alert: OutlierMonitorFailingToNotify
        expr: max by (monitor, receiver) (outlier_monitor_notifier_failing) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.monitor }}: notifications are not reaching the {{ $labels.receiver }}'
          runbook: docs/runbook.md#outliermonitorfailingtonotify

      - alert: OutlierMonitorFailingToCommit
        # A rebalance can fail one transaction, so only failures that go on count.
        expr: sum by (monitor) (increase(outlier_monitor_commit_failures_total[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.monitor }}: Kafka transactions keep failing, which holds alerts back'
          runbook: docs/runbook.md#outliermonitorfailingtocommit
