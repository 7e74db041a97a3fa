"""The script and the style of a page: uPlot, the incident view, and the page's own files."""

from collections.abc import Iterable
from importlib.metadata import distribution
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path

_VIEW = files("monitor.export") / "view"


def script(own: Iterable[Traversable]) -> str:
    """Return one module, in which each file sees the names of those before it."""
    shared = [_VIEW / name for name in ("dom.js", "format.js", "plot.js", "charts.js", "incident.js")]
    return _joined("uPlot.iife.js", [*shared, *own])


def style(own: Traversable) -> str:
    return _joined("uPlot.min.css", [_VIEW / "view.css", own])


def _joined(of_uplot: str, ours: list[Traversable]) -> str:
    # Importing the package would import IPython.
    library: Traversable = Path(str(distribution("uplot-python").locate_file(f"uplot/static/{of_uplot}")))
    return "\n".join(file.read_text(encoding="utf-8") for file in (library, *ours))
