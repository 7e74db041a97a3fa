# An example route. It serves incidents from Prometheus and from notify.alertmanager alike: their labels are the same.
route:
  receiver: tickets
  # Not by key: when a whole fleet fails at once, that is one page with a list.
  group_by: [monitor, alertname]
  group_wait: 10s
  group_interval: 1m
  repeat_interval: 4h
  routes:
    - receiver: pager
      matchers: [severity="critical"]

inhibit_rules:
  # An incident that escalates keeps its warning and gains a critical alert. Only the latter repeats.
  - source_matchers: [alertname="OutlierIncident", severity="critical"]
    target_matchers: [alertname="OutlierIncident", severity="warning"]
    equal: [incident]
  # These follow from a worker that is not reading.
  - source_matchers: [alertname="OutlierMonitorStalled"]
    target_matchers: ['alertname=~"OutlierMonitor(Lagging|Idle|FailingToCommit)"']
    equal: [monitor]

# As they stand, these show alerts in Alertmanager and send nothing. Give each an integration, such as:
#   pagerduty_configs:
#     - routing_key_file: /run/secrets/pagerduty
#       description: '{{ (index .Alerts 0).Annotations.summary }} ({{ len .Alerts.Firing }} open)'
receivers:
  - name: pager
  - name: tickets
