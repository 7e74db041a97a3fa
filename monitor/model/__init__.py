"""The mathematics: Welford moments, Sherman-Morrison precision, limits and attribution."""
