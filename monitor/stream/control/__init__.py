"""The commands topic, over which `ctl` reaches the workers."""
