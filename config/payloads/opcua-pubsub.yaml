# OPC UA PubSub in JSON. A delta frame holds the changes, and a keep-alive holds nothing.
#
#   {"PublisherId": "plc1", "Messages": [{"DataSetWriterId": 7, "Timestamp": "2023-11-14T22:13:20.0000000Z",
#    "Payload": {"flow": {"Value": 12.5, "SourceTimestamp": "2023-11-14T22:13:19.9000000Z"}}}]}
name: pumps
kafka:
  bootstrap_servers: 127.0.0.1:9092
  topic: opcua
records:
  rows: Messages.*.Payload.*
  key: '{PublisherId}/{DataSetWriterId}'
  time: Timestamp|SourceTimestamp     # in a key frame, an unchanged value keeps an old SourceTimestamp
  tag:
    name: $name
    value: Value|$value               # with raw encoding, the member is the value itself
  quality:
    field: StatusCode.Symbol|StatusCode.Code|StatusCode
    good: [0, good*]
  features: [flow, pressure]
  assemble:
    window: 1s
    max_age: 10m                      # longer than the time between key frames
