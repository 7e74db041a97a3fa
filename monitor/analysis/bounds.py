"""Some devices write the largest float for "no reading", and its square overflows."""

import numpy as np

from monitor.core.types import Floats
from monitor.detect.sensors import LARGEST_VALUE


def bounded(values: Floats) -> Floats:
    """Cut readings as the detector does."""
    return np.clip(values, -LARGEST_VALUE, LARGEST_VALUE)
