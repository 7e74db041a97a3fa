"""Payloads and files to batches: formats, row assembly and transforms."""
