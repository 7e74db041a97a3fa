# United Manufacturing Hub. The asset and the sensor are in the Kafka key alone.
#
#   key:   umh.v1.acme.berlin.p1._historian.flow
#   value: {"value": 12.5, "timestamp_ms": 1700000000000}
name: pumps
kafka:
  bootstrap_servers: 127.0.0.1:9092
  topic: umh.messages
records:
  key_pattern: '^umh\.v1\.(.+?)\._'   # keeps acme.berlin.p1
  time: timestamp_ms
  tag:
    name: $key
    pattern: '\._[^.]+\.(.+)$'        # keeps flow
    value: value
  features: [flow, pressure]
  assemble:
    window: 1s
    lateness: 5s                      # the tags of one asset come through different partitions
