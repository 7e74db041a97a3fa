# A machine with more than one normal: a model for each band of speed, and none while it stands still.
name: pumps
kafka:
  bootstrap_servers: 127.0.0.1:9092
  topic: sensors
records:
  time: ts
  features: [flow, pressure, current]
  running:
    when: speed > 100 and state != "cleaning"
    settle: 30s               # or a count, such as `20 records`
  mode:
    field: speed
    bins: [1000, 2000]        # without bins, each value of the field is a mode
    # time: hour              # in place of field: hour or weekday, in records.timezone
