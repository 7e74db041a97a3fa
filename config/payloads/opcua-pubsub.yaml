# OPC UA PubSub in JSON. A delta frame holds the changes, and a keep-alive holds nothing.
#
#   {"PublisherId": "plc1", "Messages": [{"DataSetWriterId": 7, "Timestamp": "2023-11-14T22:13:20.0000000Z",
#    "Payload": {"flow": {"Value": 12.5, "SourceTimestamp": "2023-11-14T22:13:19.9000000Z"}}}]}
name: pumps
kafka:
  bootstrap_servers: 127.0.0.1:9092
  topic: opcua
records:
  format: opcua                       # a reading whose status is not good is missing
  key: writer                         # PUBLISHER/WRITER, here plc1/7
  tag: {name: name, value: value}
  features: [flow, pressure]
  assemble:
    window: 1s
    max_age: 10m                      # longer than the time between key frames
