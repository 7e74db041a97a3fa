# The Compose stack's monitor. Incidents reach Alertmanager through Prometheus's rules, so there is no `notify`.
name: pumps
kafka:
  bootstrap_servers: kafka:19092
  topic: sensors
records:
  time: ts
  features: [speed, flow, pressure, current, vibration, temperature]
http:
  listen: 0.0.0.0:9464
  external_url: http://127.0.0.1:9464
  history_step: 3s
