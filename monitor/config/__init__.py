"""The config file and its sections."""
