"""What passes between the folders."""
