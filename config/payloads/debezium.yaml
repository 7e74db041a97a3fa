# Kafka Connect's JSON and Debezium's change events. The row is `after`, and deletes are skipped.
# Decimals need the schema in the message, or decimal.handling.mode=double on the connector.
#
#   {"schema": {...}, "payload": {"op": "c", "after": {"unit": "p1", "flow": "B1g=", "pressure": 3}, "source": {...}}}
name: pumps
kafka:
  bootstrap_servers: 127.0.0.1:9092
  topic: plant.public.readings
records:
  format: connect             # for Avro or Protobuf, see registry.yaml
  key: unit                   # the Kafka key is the table's primary key, often one for each row
  time: ts_ms                 # when the database changed; or name a column
  features: [flow, pressure]
