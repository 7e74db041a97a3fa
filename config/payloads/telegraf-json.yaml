# Telegraf's JSON, one metric to a message or several under `metrics`.
#
#   {"name": "pump", "tags": {"unit": "p1"}, "fields": {"flow": 12.5, "pressure": 3}, "timestamp": 1700000000}
name: pumps
kafka:
  bootstrap_servers: 127.0.0.1:9092
  topic: telegraf
records:
  rows: metrics.*.fields|fields   # a row also sees the members of the objects around it
  where:
    name: pump
  key: tags.unit                  # the Kafka key is often the host, or empty
  time: timestamp
  features: [flow, pressure]
