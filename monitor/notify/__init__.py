"""Notifications. The alerts topic says what opened and resolved; the registry says what is open."""
