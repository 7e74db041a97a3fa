"""Logs go to standard error: plain lines for people, or one JSON object to a line."""

import json
import logging
import time

from monitor.core.text import printable


class _Plain(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": time.strftime(f"%Y-%m-%dT%H:%M:%S.{record.msecs:03.0f}Z", time.gmtime(record.created)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "process": record.process,
            "message": record.getMessage(),
        }
        return json.dumps(
            entry | ({"exception": self.formatException(record.exc_info)} if record.exc_info else {})
        )


def configure_logs(json: bool = False) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(
        _Json() if json else _Plain("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
    )
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("monitor").setLevel(logging.INFO)
    # The clients log every retry. The loop reports each failure once, in its own words.
    logging.getLogger("kafka").propagate = False
    logging.getLogger("kafka").addHandler(logging.NullHandler())
