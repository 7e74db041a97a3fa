apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: outlier-monitor
spec:
  # Gives job="outlier-monitor", which the health rules expect.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: outlier-monitor
  endpoints:
    - {port: http, interval: 15s}
