"""What `demo` does: a script for the fleet, played in this process, through Kafka or into a file."""
