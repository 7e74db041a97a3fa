# The Kepware IoT Gateway. An id is channel.device.tag, and times are in milliseconds.
#
#   {"timestamp": 1700000000500, "values": [{"id": "line1.p1.flow", "v": 12.5, "q": true, "t": 1700000000000}]}
name: pumps
kafka:
  bootstrap_servers: 127.0.0.1:9092
  topic: kepware
records:
  rows: values.*
  key: id
  key_pattern: '^([^.]+\.[^.]+)\.'    # keeps line1.p1
  time: t|timestamp
  tag:
    name: id
    pattern: '^[^.]+\.[^.]+\.(.+)$'   # keeps flow
    value: v
  quality:
    field: q                          # a reading without it is good
  features: [flow, pressure]
  assemble:
    window: 1s
    lateness: 10s                     # the gateway's publishing interval
    max_age: 1h                       # it sends changes only, so a quiet tag keeps its value
