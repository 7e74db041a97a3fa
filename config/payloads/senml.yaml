# SenML in JSON. Base fields are added to each entry's own, and a small time counts from the Kafka timestamp.
#
#   [{"bn": "p1/", "bt": 1700000000, "n": "flow", "v": 12.5}, {"n": "pressure", "v": 3}]
name: pumps
kafka:
  bootstrap_servers: 127.0.0.1:9092
  topic: senml
records:
  format: senml
  key: bn
  tag:
    name: n
    value: v                  # stands for vb, vs and s too
  features: [flow, pressure]
  assemble:
    window: 1s
