apiVersion: 1
providers:
  - name: outlier-monitor
    type: file
    options:
      path: /etc/grafana/dashboards
