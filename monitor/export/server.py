"""The HTTP server: metrics, probes, the status page and its JSON. It only reads."""

import ipaddress
import logging
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import urlsplit

import msgspec
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, ProcessCollector, generate_latest

from monitor.core.errors import MonitorError
from monitor.export import assets, status
from monitor.export.key_status import Json
from monitor.export.metrics import StatusCollector
from monitor.export.query import BadQueryError, Query
from monitor.export.registry import StatusRegistry
from monitor.export.settings import HttpSettings

log = logging.getLogger(__name__)

_TEXT = "text/plain; charset=utf-8"
_JSON = "application/json"
_PAGE = files("monitor.export") / "page"
_SCRIPTS = ("address.js", "lists.js", "panel.js", "page.js")
_FILES: dict[str, tuple[str, Callable[[], str]]] = {
    "/": ("text/html", lambda: (_PAGE / "index.html").read_text(encoding="utf-8")),
    "/page.css": ("text/css", lambda: assets.style(_PAGE / "page.css")),
    "/page.js": ("text/javascript", lambda: assets.script(_PAGE / name for name in _SCRIPTS)),
    "/icon.svg": ("image/svg+xml", lambda: (_PAGE / "icon.svg").read_text(encoding="utf-8")),
}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
}

Reply = tuple[HTTPStatus, str, bytes]


class _Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, registry: StatusRegistry, settings: HttpSettings, port: int, ports: list[int]) -> None:
        self.address_family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        super().__init__((settings.host, port), _Handler)
        self.registry = registry
        self.settings = settings
        self.worker_ports = ports
        self.metrics = CollectorRegistry()
        self.metrics.register(StatusCollector(registry))
        ProcessCollector(registry=self.metrics)

    def reply(self, path: str, query: str) -> Reply:
        if path == "/metrics":
            return HTTPStatus.OK, CONTENT_TYPE_PLAIN_0_0_4, generate_latest(self.metrics)
        if path in ("/healthz", "/readyz"):
            state, explanation = self.registry.health()
            well = state == "ok" or (state == "waiting" and path == "/healthz")
            return _text(HTTPStatus.OK if well else HTTPStatus.SERVICE_UNAVAILABLE, explanation)
        if path in _FILES:
            content_type, read = _FILES[path]
            return HTTPStatus.OK, f"{content_type}; charset=utf-8", read().encode()
        try:
            found = self._answer(path, Query(query))
        except BadQueryError as error:
            return _text(HTTPStatus.BAD_REQUEST, str(error))
        except MonitorError as error:
            return _text(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
        if found is None:
            return _text(HTTPStatus.NOT_FOUND, "there is no such page, key or incident")
        return HTTPStatus.OK, _JSON, msgspec.json.encode(found)

    def _answer(self, path: str, query: Query) -> Json | None:
        match path:
            case "/api/fleet":
                fleet = status.fleet(self.registry, query.filter, query.limit, query.every("keep"))
                return fleet | {"worker_ports": self.worker_ports}
            case "/api/incidents":
                return status.incidents(self.registry, query.filter, query.limit, query.every("keep"))
            case "/api/key":
                return status.one_key(self.registry, query.get("key") or "")
            case "/api/incident":
                return status.one_incident(self.registry, query.get("id") or "")
        return None

    def answers_to(self, host: str) -> bool:
        """On loopback, refuse strange names: a web site could point its own here and read the fleet."""
        if not ipaddress.ip_address(self.socket.getsockname()[0]).is_loopback:
            return True
        name = _hostname(f"//{host}")
        known = ("", "localhost", self.settings.host.lower(), _hostname(self.settings.external_url or ""))
        return name in known or ":" in name or name.replace(".", "").isdecimal()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):
            log.exception("Could not answer an HTTP request")


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 30

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        if self.server.answers_to(self.headers.get("Host", "")):
            code, content_type, body = self.server.reply(path, query)
        else:
            code, content_type, body = _text(HTTPStatus.FORBIDDEN, "to use this name, set http.external_url")
        self.send_response(code)
        for name, value in (_HEADERS | {"Content-Type": content_type, "Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Keep scrapes and probes out of the log."""


def _text(code: HTTPStatus, text: str) -> Reply:
    return code, _TEXT, f"{text}\n".encode()


def _hostname(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return "unreadable"


@contextmanager
def serve(
    registry: StatusRegistry, settings: HttpSettings, port_offset: int = 0, workers: int = 1
) -> Iterator[str]:
    """Serve the status registry from a thread, and yield its address.

    Of several workers on one machine, each takes the next port, and their pages link to each other.
    """
    port = settings.port and settings.port + port_offset
    ports = list(range(settings.port, settings.port + workers)) if port and workers > 1 else []
    try:
        server = _Server(registry, settings, port, ports)
    except (OSError, OverflowError) as error:
        cause = getattr(error, "strerror", error)
        raise MonitorError(
            f"cannot listen on {settings.host} port {port}: {cause}. Set http.listen to another address."
        ) from None
    host = socket.gethostname() if settings.host in ("0.0.0.0", "::") else settings.listen.rpartition(":")[0]
    address = f"http://{host}:{server.server_address[1]}"
    registry.url = (settings.external_url or address).rstrip("/")
    threading.Thread(target=server.serve_forever, args=(0.1,), name="http", daemon=True).start()
    try:
        yield address
    finally:
        server.shutdown()
        server.server_close()
