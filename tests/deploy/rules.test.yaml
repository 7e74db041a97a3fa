# promtool test rules tests/deploy/rules.test.yaml
rule_files:
  - ../../deploy/prometheus/health.rules.yaml
  - ../../deploy/prometheus/incidents.rules.yaml
evaluation_interval: 1m

tests:
  - name: a restart is no outage, but three minutes are
    interval: 1m
    input_series:
      - {series: 'up{job="outlier-monitor",instance="w1"}', values: 1 0 0 1 1 0 0 0}
    alert_rule_test:
      - {alertname: OutlierMonitorDown, eval_time: 2m, exp_alerts: []}
      - alertname: OutlierMonitorDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: outlier-monitor, instance: w1}
            exp_annotations:
              summary: outlier-monitor at w1 does not answer
              runbook: docs/runbook.md#outliermonitordown

  - name: a monitor that nobody scrapes is down
    interval: 1m
    alert_rule_test:
      - alertname: OutlierMonitorDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: outlier-monitor}
            exp_annotations:
              summary: outlier-monitor has no scrape target
              runbook: docs/runbook.md#outliermonitordown

  - name: a restore is no stall
    interval: 1m
    input_series:
      - {series: 'outlier_monitor_consuming{monitor="pumps",instance="w1"}', values: 0 0 0 1 0 0 0 0}
    alert_rule_test:
      - {alertname: OutlierMonitorStalled, eval_time: 2m, exp_alerts: []}
      - alertname: OutlierMonitorStalled
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, monitor: pumps, instance: w1}
            exp_annotations:
              summary: 'pumps: the worker at w1 is not reading records'
              runbook: docs/runbook.md#outliermonitorstalled

  - name: lag is judged against the rate of reading
    interval: 1m
    input_series:
      - {series: 'outlier_monitor_records_total{monitor="pumps",outcome="scored"}', values: 0+60000x40}
      - {series: 'outlier_monitor_lag_records{monitor="pumps",partition="0"}', values: 30000x20 90000x20}
    alert_rule_test:
      - {alertname: OutlierMonitorLagging, eval_time: 20m, exp_alerts: []}
      - alertname: OutlierMonitorLagging
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, monitor: pumps}
            exp_annotations:
              summary: 'pumps: 90k records are waiting, so alerts are late'
              runbook: docs/runbook.md#outliermonitorlagging

  - name: records that are all skipped leave the monitor idle
    interval: 1m
    input_series:
      - {series: 'outlier_monitor_records_total{monitor="pumps",outcome="scored"}', values: 0+1x60 60x70}
      - {series: 'outlier_monitor_records_total{monitor="pumps",outcome="skipped"}', values: 0+100x130}
    alert_rule_test:
      - {alertname: OutlierMonitorIdle, eval_time: 80m, exp_alerts: []}
      - alertname: OutlierMonitorIdle
        eval_time: 125m
        exp_alerts:
          - exp_labels: {severity: warning, monitor: pumps}
            exp_annotations:
              summary: 'pumps: no record has reached a model for 30 minutes or more'
              runbook: docs/runbook.md#outliermonitoridle

  - name: a trickle of rejections is tolerated
    interval: 1m
    input_series:
      - {series: 'outlier_monitor_records_total{monitor="pumps",outcome="scored"}', values: 0+900x40}
      - {series: 'outlier_monitor_records_total{monitor="pumps",outcome="rejected"}', values: 0+5x20 200+100x20}
    alert_rule_test:
      - {alertname: OutlierMonitorRejectingRecords, eval_time: 20m, exp_alerts: []}
      - alertname: OutlierMonitorRejectingRecords
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, monitor: pumps}
            exp_annotations:
              summary: 'pumps: 10% of records are rejected'
              runbook: docs/runbook.md#outliermonitorrejectingrecords

  - name: a loss found before the first scrape is told, for an hour
    interval: 1m
    input_series:
      - {series: 'outlier_monitor_lost_records_total{monitor="pumps"}', values: 500x70}
    alert_rule_test:
      - {alertname: OutlierMonitorLostRecords, eval_time: 65m, exp_alerts: []}
      - alertname: OutlierMonitorLostRecords
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, monitor: pumps}
            exp_annotations:
              summary: 'pumps: retention deleted 500 records before they were read'
              runbook: docs/runbook.md#outliermonitorlostrecords

  - name: a warm-up may take hours, but not half a day
    interval: 4m
    input_series:
      - {series: 'outlier_monitor_models{monitor="pumps",state="warming"}', values: 5x200}
      - {series: 'outlier_monitor_models{monitor="pumps",state="ready"}', values: 5x200}
    alert_rule_test:
      - {alertname: OutlierMonitorStuckInWarmup, eval_time: 11h, exp_alerts: []}
      - alertname: OutlierMonitorStuckInWarmup
        eval_time: 13h
        exp_alerts:
          - exp_labels: {severity: warning, monitor: pumps}
            exp_annotations:
              summary: 'pumps: 50% of keys are still warming up, and cannot alert'
              runbook: docs/runbook.md#outliermonitorstuckinwarmup

  - name: one full partition is enough
    interval: 1m
    input_series:
      - {series: 'outlier_monitor_keys{monitor="pumps",partition="0"}', values: 90x10 100x10}
      - {series: 'outlier_monitor_keys{monitor="pumps",partition="1"}', values: 1x20}
      - {series: 'outlier_monitor_max_keys{monitor="pumps",partition="0"}', values: 100x20}
      - {series: 'outlier_monitor_max_keys{monitor="pumps",partition="1"}', values: 100x20}
    alert_rule_test:
      - {alertname: OutlierMonitorAtKeyCap, eval_time: 10m, exp_alerts: []}
      - alertname: OutlierMonitorAtKeyCap
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, monitor: pumps}
            exp_annotations:
              summary: 'pumps: a partition is at 100% of its key cap'
              runbook: docs/runbook.md#outliermonitoratkeycap

  - name: a receiver may restart
    interval: 1m
    input_series:
      - {series: 'outlier_monitor_notifier_failing{monitor="pumps",receiver="webhook"}', values: 1 1 1 0 1x10}
    alert_rule_test:
      - {alertname: OutlierMonitorFailingToNotify, eval_time: 6m, exp_alerts: []}
      - alertname: OutlierMonitorFailingToNotify
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, monitor: pumps, receiver: webhook}
            exp_annotations:
              summary: 'pumps: notifications are not reaching the webhook'
              runbook: docs/runbook.md#outliermonitorfailingtonotify

  - name: a rebalance may fail one transaction
    interval: 1m
    input_series:
      - {series: 'outlier_monitor_commit_failures_total{monitor="pumps"}', values: 0 1x14 2+1x15}
    alert_rule_test:
      - {alertname: OutlierMonitorFailingToCommit, eval_time: 12m, exp_alerts: []}
      - alertname: OutlierMonitorFailingToCommit
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, monitor: pumps}
            exp_annotations:
              summary: 'pumps: Kafka transactions keep failing, which holds alerts back'
              runbook: docs/runbook.md#outliermonitorfailingtocommit

  - name: an incident stays one alert when its key moves to another worker, and then ends
    interval: 1m
    input_series:
      - series: 'outlier_monitor_incident_start_timestamp_seconds{monitor="pumps",instance="w1",key="a\"b",kind="process",severity="warning",incident="p1"}'
        values: 60 60 60 stale
      - series: 'outlier_monitor_incident_start_timestamp_seconds{monitor="pumps",instance="w2",key="a\"b",kind="process",severity="warning",incident="p1"}'
        values: _ _ _ _ 60 60 stale
      - {series: 'outlier_monitor_page_info{instance="w1",url="http://page"}', values: 1x10}
      - {series: 'outlier_monitor_page_info{instance="w2",url="http://page"}', values: 1x10}
      - {series: 'outlier_monitor_feature_share{incident="p1",feature="flow"}', values: 0.8x10}
      - {series: 'outlier_monitor_feature_share{incident="p1",feature="speed"}', values: 0.2x10}
      - {series: 'outlier_monitor_feature_value{incident="p1",feature="flow"}', values: 21.4x10}
      - {series: 'outlier_monitor_feature_expected{incident="p1",feature="flow"}', values: 32x10}
    alert_rule_test:
      - alertname: OutlierIncident
        eval_time: 3m
        exp_alerts: &blocked
          - exp_labels: {monitor: pumps, key: a"b, kind: process, severity: warning, incident: p1}
            exp_annotations:
              summary: 'a"b: flow 21.4, expected 32'
              onset: 1970-01-01 00:01:00 +0000 UTC
              link: http://page/?incident=p1
              runbook: docs/runbook.md#outlierincident
      - {alertname: OutlierIncident, eval_time: 5m, exp_alerts: *blocked}
      - {alertname: OutlierIncident, eval_time: 9m, exp_alerts: []}

  - name: a value close to the expected one gets more digits
    interval: 1m
    input_series:
      - series: 'outlier_monitor_incident_start_timestamp_seconds{monitor="grid",key="a",kind="process",severity="warning",incident="p2"}'
        values: "60"
      - {series: 'outlier_monitor_feature_share{incident="p2",feature="hz"}', values: "1"}
      - {series: 'outlier_monitor_feature_value{incident="p2",feature="hz"}', values: "50.0001"}
      - {series: 'outlier_monitor_feature_expected{incident="p2",feature="hz"}', values: "50.0004"}
    alert_rule_test:
      - alertname: OutlierIncident
        eval_time: 0m
        exp_alerts:
          - exp_labels: {monitor: grid, key: a, kind: process, severity: warning, incident: p2}
            exp_annotations:
              summary: 'a: hz 50.0001, expected 50.0004'
              onset: 1970-01-01 00:01:00 +0000 UTC
              link: ''
              runbook: docs/runbook.md#outlierincident

  - name: other kinds of incident have their own words
    interval: 1m
    input_series:
      - series: 'outlier_monitor_incident_start_timestamp_seconds{monitor="pumps",key="*",kind="silence",severity="critical",incident="s1"}'
        values: "60"
      - series: 'outlier_monitor_incident_start_timestamp_seconds{monitor="pumps",key="b",kind="sensor",sensor="flow",severity="warning",incident="s2"}'
        values: "60"
      - {series: 'outlier_monitor_page_info{url="http://page"}', values: "1"}
    alert_rule_test:
      - alertname: OutlierIncident
        eval_time: 0m
        exp_alerts:
          - exp_labels: {monitor: pumps, key: "*", kind: silence, severity: critical, incident: s1}
            exp_annotations:
              summary: 'pumps: no records on the whole topic'
              onset: 1970-01-01 00:01:00 +0000 UTC
              link: http://page/?incident=s1
              runbook: docs/runbook.md#outlierincident
          - exp_labels: {monitor: pumps, key: b, kind: sensor, sensor: flow, severity: warning, incident: s2}
            exp_annotations:
              summary: 'b: sensor flow is faulty'
              onset: 1970-01-01 00:01:00 +0000 UTC
              link: http://page/?incident=s2
              runbook: docs/runbook.md#outlierincident

  - name: incidents past the cap are one alert
    interval: 1m
    input_series:
      - {series: 'outlier_monitor_hidden_incidents{monitor="pumps",severity="critical"}', values: 0 0 9500}
    alert_rule_test:
      - {alertname: OutlierIncidentsHidden, eval_time: 1m, exp_alerts: []}
      - alertname: OutlierIncidentsHidden
        eval_time: 2m
        exp_alerts:
          - exp_labels: {monitor: pumps, severity: critical}
            exp_annotations:
              summary: 'pumps: 9500 more incidents are open than have alerts of their own'
              runbook: docs/runbook.md#outlierincidentshidden
