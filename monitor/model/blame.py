"""Which features make a record an outlier, and what they should have read.

Feature i is blamed by reconstruction: (Pe)ᵢ² / Pᵢᵢ is how far d² would fall if it alone were put right, and
xᵢ - (Pe)ᵢ / Pᵢᵢ is the value that would do so. For a fault in one sensor, that sensor always scores highest.
"""

from monitor.jit.compiled import kernel
from monitor.jit.lanes import Vector
from monitor.model.moments import Deviation, Moments, divisor

MOVED_CONSTANT = 400.0
"""What a constant adds to d² when it moves. With no variance and no resolution, its step has no scale."""


@kernel
def to_shares(parts: Vector, size: int) -> None:
    """Scale parts to a sum of 1, unless all are 0."""
    whole = 0.0
    for i in range(size):
        whole += parts[i]
    for i in range(size):
        parts[i] = parts[i] / whole if whole > 0 else 0.0


@kernel
def blame(moments: Moments, seen: Deviation, excess: Vector, share: Vector) -> None:
    """Set how far each feature lies above its expected value, and shares that sum to 1."""
    for i in range(moments.size):
        diagonal = moments.inverse[i * moments.width + i]
        if diagonal > 0:
            excess[i] = seen.pull[i] / diagonal
            share[i] = excess[i] * seen.pull[i] * divisor(moments)
        else:
            excess[i] = seen.error[i]
            share[i] = MOVED_CONSTANT * (seen.error[i] != 0)
    to_shares(share, moments.size)
