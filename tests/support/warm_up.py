"""Fill the kernels' disk cache."""

import numpy as np

from monitor import Detector

for method in ("plain", "adaptive"):
    Detector(method=method).process(np.zeros((2, 2)))
