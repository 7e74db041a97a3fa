"""How the drift view smooths a record."""

DRIFT_WEIGHT = 0.17
"""Of the latest record in the smoothed level."""
WHITE_DRIFT = DRIFT_WEIGHT / (2 - DRIFT_WEIGHT)
"""The share of white noise's variance that smoothing leaves."""
DRIFT_STRIDE = 4
"""Neighbours in the smoothed series are nearly the same, so one in so many is learned."""
