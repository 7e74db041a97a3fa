"""Notifications: from the incident log to receivers."""
