"""Notifications. The alerts topic says what opened and resolved; the board says what is open now."""
