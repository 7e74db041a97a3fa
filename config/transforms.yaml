# Fields that are not measurements as they stand: a counter, an angle, a skewed value, a ratio.
name: pumps
kafka:
  bootstrap_servers: 127.0.0.1:9092
  topic: sensors
records:
  time: ts
  features: [pressure, power, heading, vibration, efficiency]
  derive:
    power: rate(energy_kwh) * 3600    # a reset of the counter gives a missing value
    heading: angle(wind_direction)    # two features, so that 359 lies next to 1
    vibration: log(abs(vibration_rms))
    efficiency: flow * pressure / current^2
  valid:
    pressure: {min: 0, max: 40}       # the logger writes -9999 for no reading
  drop_duplicates: true
  sample: 1s                          # at most one row a second for each key
