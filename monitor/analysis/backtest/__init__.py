"""Replay history through the pipeline, and count what it would have done."""
