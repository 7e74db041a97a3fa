"""Put the report's data, script and style into one file."""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import msgspec

_SCRIPTS = ("format.js", "charts.js", "portrait.js", "incidents.js", "report.js")
_MARK = b'<meta name="generator" content="outlier-monitor backtest">'


def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text(encoding="utf-8")


def page(contents: dict[str, Any]) -> str:
    """Names from the data are only ever in the JSON, where no `<` is left to end its element."""
    script = "\n".join(map(_asset, _SCRIPTS))
    return Template(_asset("report.html")).substitute(
        style=_asset("report.css"),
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
