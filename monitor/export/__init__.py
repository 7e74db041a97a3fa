"""What a running monitor tells the outside: metrics, the status page and notifications."""
