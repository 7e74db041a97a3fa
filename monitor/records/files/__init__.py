"""Files and pipes in, and the table of scores out."""
