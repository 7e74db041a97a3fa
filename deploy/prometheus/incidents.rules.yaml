# Incidents as Prometheus alerts. Needs Prometheus 2.42 or newer.
# Do not load this file if the monitor's config has notify.alertmanager: each incident would page twice.
groups:
  - name: outlier-monitor-incidents
    rules:
      - alert: OutlierIncident
        # List every target label that differs between workers. An incident then stays the same alert when its
        # key moves to another worker, and keeps the key's own labels.
        expr: max without (job, instance, pod, pod_template_hash) (outlier_monitor_incident_start_timestamp_seconds)
        # Bridges a restart or a rebalance, during which no worker exports the series.
        keep_firing_for: 2m
        annotations:
          summary: >-
            {{- $id := $labels.incident -}}
            {{ if eq $labels.key "" "*" }}{{ $labels.monitor }}{{ else }}{{ $labels.key }}{{ end }}:
            {{ if eq $labels.kind "sensor" }}sensor {{ $labels.sensor }} is faulty
            {{- else if and (eq $labels.key "*") (eq $labels.severity "warning") }}new keys are refused
            {{- else if and (eq $labels.kind "silence") (eq $labels.key "*") }}no records on the whole topic
            {{- else if eq $labels.kind "silence" }}stopped reporting, or no record can be scored
            {{- else }}
            {{- range printf "topk(1, outlier_monitor_feature_share{incident=%q})" $id | query }}
            {{- $of := printf "{incident=%q,feature=%q}" $id .Labels.feature }}
            {{- .Labels.feature }}
            {{- $form := "%.5g" }}
            {{- if printf "abs(outlier_monitor_feature_value%s / outlier_monitor_feature_expected%s - 1) < 0.001" $of $of | query }}{{ $form = "%.10g" }}{{ end }}
            {{- with print "outlier_monitor_feature_value" $of | query }} {{ first . | value | printf $form }}{{ end }}
            {{- with print "outlier_monitor_feature_expected" $of | query }}, expected {{ first . | value | printf $form }}{{ end }}
            {{- else }}outliers{{ end }}
            {{- end }}
          onset: '{{ $value | humanizeTimestamp }}'
          link: >-
            {{- with printf "outlier_monitor_page_info and on (job, instance) outlier_monitor_incident_start_timestamp_seconds{incident=%q}" $labels.incident | query }}
            {{- first . | label "url" }}/?incident={{ $labels.incident }}
            {{- end }}
          runbook: docs/runbook.md#outlierincident

      - alert: OutlierIncidentsHidden
        expr: sum by (monitor, severity) (outlier_monitor_hidden_incidents) > 0
        keep_firing_for: 2m
        annotations:
          summary: '{{ $labels.monitor }}: {{ $value }} more incidents are open than have alerts of their own'
          runbook: docs/runbook.md#outlierincidentshidden
