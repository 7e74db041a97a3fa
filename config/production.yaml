# A monitor with security, a pager and named features. docs/configuration.md has every setting.
name: pumps

kafka:
  bootstrap_servers: [kafka-1.example.com:9093, kafka-2.example.com:9093]
  topic: sensors
  start: latest                # history in the topic would page for faults that are long over
  client: confluent            # several times faster; needs `pip install outlier-monitor[confluent]`
  sasl:                        # turns TLS on, with the system's certificate authorities
    mechanism: SCRAM-SHA-512
    username: outlier-monitor
    password: ${KAFKA_PASSWORD}

records:
  key: machine
  time: ts
  features: [flow, pressure, current, vibration, temperature]

detector:
  warmup: 3600                 # cover the machine's normal range: here an hour at one record a second
  sensors:
    temperature: {min: -40, max: 200}   # outside it, the sensor is broken and the machine is not

keys:
  silence_after: 5m

http:
  listen: 0.0.0.0:9464         # the page has no login: keep the port inside your network
  external_url: https://pumps.example.com

notify:
  alertmanager:
    urls: [http://alertmanager-1:9093, http://alertmanager-2:9093]
    labels: {team: maintenance}
