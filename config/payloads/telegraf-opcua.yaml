# Telegraf's OPC UA input: one field to a message. A bad reading repeats the last good value.
#
#   {"name": "opcua", "tags": {"unit": "p1"}, "fields": {"flow": 12.5, "Quality": "OK (0x0)"}, "timestamp": 1700000000}
name: pumps
kafka:
  bootstrap_servers: 127.0.0.1:9092
  topic: telegraf
records:
  rows: metrics.*.fields|fields   # for line protocol, write `format: influx` in place of rows and time
  time: timestamp
  key: tags.unit
  quality:
    field: Quality                # a value of any quality but good is missing
  features: [flow, pressure]
  assemble:
    window: 1s
