"""The incident log on Kafka: reading it, its index, and a feed of it for each receiver."""
