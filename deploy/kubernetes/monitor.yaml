# Secrets go in a Secret named outlier-monitor, whose entries this file can use as environment variables.
name: pumps
kafka:
  bootstrap_servers: kafka:9092
  topic: sensors
http:
  listen: 0.0.0.0:9464
