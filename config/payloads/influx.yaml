# Influx line protocol, which Telegraf writes to Kafka by default. A message may hold several lines.
#
#   pump,unit=p1 flow=12.5,pressure=3i 1700000000000000000
name: pumps
kafka:
  bootstrap_servers: 127.0.0.1:9092
  topic: telegraf
records:
  format: influx              # a line without a time takes the Kafka timestamp
  where:
    measurement: pump         # other measurements are skipped
  key: tags.unit
  features: [flow, pressure]
