"""Raise a view's limit above the Gaussian one, as far as the key's healthy records need.

Each excursion above the limit raises it by a step, and every other record lowers it by `false_alarm_rate` of
a step, so it settles where excursions start at that rate. A fault is one excursion however long it lasts.
"""

from monitor.detect.layouts import Tail
from monitor.model.compiled import inlined

STEP = 0.14


@inlined
def follow(tail: Tail, score: float, rate: float, free: bool) -> None:
    """Take in a view's score. The limit moves only if it is `free`."""
    if free and score > 1 and not tail.above:
        tail.raised += STEP * (1 + tail.raised)
    elif free:
        tail.raised = max(tail.raised - STEP * rate * (1 + tail.raised), 0.0)
    tail.above = score > 1
