"""Kafka: the client port, the loop, commit and restore."""
