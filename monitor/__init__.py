"""Streaming outlier detection by Mahalanobis distance."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from monitor.core.types import Status
    from monitor.detector import Detector
    from monitor.model.gaussian import Gaussian

__all__ = ["Detector", "Gaussian", "Status"]

_HOMES = {
    "Detector": "monitor.detector",
    "Gaussian": "monitor.model.gaussian",
    "Status": "monitor.core.types",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `outlier-monitor --help` does not wait for numba.
    if name not in _HOMES:
        raise AttributeError(f"module 'monitor' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
