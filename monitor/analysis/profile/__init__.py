"""What `init` finds in a sample, and the config that follows from it."""
