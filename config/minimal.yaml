# The least that `outlier-monitor run` needs. It reads JSON, keeps a model for each Kafka key, and watches
# every numeric field. Alerts go to pumps.alerts; metrics and the status page are on 127.0.0.1:9464.
name: pumps
kafka:
  bootstrap_servers: 127.0.0.1:9092
  topic: sensors
