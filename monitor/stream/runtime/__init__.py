"""The worker: its loop, commit and restore."""
