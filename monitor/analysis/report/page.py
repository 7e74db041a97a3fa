"""Put the report's data, script and style into one file."""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import msgspec

from monitor.export import assets

_ASSETS = files("monitor.analysis.report") / "assets"
_SCRIPTS = ("parts.js", "points.js", "portrait.js", "incidents.js", "report.js")
_MARK = b'<meta name="generator" content="outlier-monitor backtest">'


def page(contents: dict[str, Any]) -> str:
    """Names from the data are only ever in the JSON, where no `<` is left to end its element."""
    script = assets.script(_ASSETS / name for name in _SCRIPTS)
    return Template((_ASSETS / "report.html").read_text(encoding="utf-8")).substitute(
        style=assets.style(_ASSETS / "report.css"),
        data=msgspec.json.encode(contents).decode().replace("<", "\\u003c"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def is_report(path: Path) -> bool:
    """Return whether an earlier backtest wrote the file, so that the next may replace it."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _MARK in file.read(512)
