"""The Kafka port, its two adapters, and what is built on the port alone."""
