# Avro, JSON Schema or Protobuf through a Schema Registry. Each message says which it is.
# Needs the extra: pip install 'outlier-monitor[registry]'
name: pumps
kafka:
  bootstrap_servers: 127.0.0.1:9092
  topic: sensors
records:
  format: registry
  registry:
    url: http://127.0.0.1:8081
    # username: monitor
    # password: ${REGISTRY_PASSWORD}
    # token: ${file:/run/secrets/registry-token}
    # ca_file: /etc/ssl/plant-ca.pem
  time: ts
  features: [flow, pressure]
