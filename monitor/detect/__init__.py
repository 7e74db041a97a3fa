"""Per-key policy: warm-up, what to learn, sensor faults and incidents. No I/O, and no clock."""
