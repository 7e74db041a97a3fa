"""Looking at history: profile it, replay it, and report on it."""
