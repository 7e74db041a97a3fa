"""What a monitor knows, as versioned and checksummed bytes."""
