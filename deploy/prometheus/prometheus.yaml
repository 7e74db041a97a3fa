# The Compose stack's Prometheus. For your own, take the rule files and the scrape job.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - health.rules.yaml
  - incidents.rules.yaml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

scrape_configs:
  - job_name: outlier-monitor
    static_configs:
      - targets: [monitor:9464]
