"""The HTTP server: metrics, probes, the status page and its JSON. It only reads."""

import ipaddress
import logging
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgspec
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, ProcessCollector, generate_latest

from monitor.core.errors import MonitorError
from monitor.export import status
from monitor.export.metrics import StatusCollector
from monitor.export.registry import StatusRegistry
from monitor.export.settings import HttpSettings

log = logging.getLogger(__name__)

MAX_ROWS = 10_000
_TEXT = "text/plain; charset=utf-8"
_JSON = "application/json"
_PAGE = {
    "/": ("index.html", "text/html; charset=utf-8"),
    "/page.css": ("page.css", "text/css; charset=utf-8"),
    "/page.js": ("page.js", "text/javascript; charset=utf-8"),
    "/chart.js": ("chart.js", "text/javascript; charset=utf-8"),
    "/dom.js": ("dom.js", "text/javascript; charset=utf-8"),
    "/icon.svg": ("icon.svg", "image/svg+xml"),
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

    def reply(self, path: str, query: dict[str, str]) -> Reply:
        if path == "/metrics":
            return HTTPStatus.OK, CONTENT_TYPE_PLAIN_0_0_4, generate_latest(self.metrics)
        if path in ("/healthz", "/readyz"):
            state, explanation = self.registry.health()
            well = state == "ok" or (state == "waiting" and path == "/healthz")
            return _text(HTTPStatus.OK if well else HTTPStatus.SERVICE_UNAVAILABLE, explanation)
        if path == "/api/fleet":
            limit = query.get("limit", "50")
            if not (limit.isdecimal() and len(limit) < 9 and int(limit) <= MAX_ROWS):
                return _text(HTTPStatus.BAD_REQUEST, f"limit must be a whole number up to {MAX_ROWS}")
            fleet = status.fleet(self.registry, query.get("search", ""), int(limit))
            return HTTPStatus.OK, _JSON, msgspec.json.encode(fleet | {"worker_ports": self.worker_ports})
        if path == "/api/key":
            if detail := status.one_key(self.registry, query.get("key", "")):
                return HTTPStatus.OK, _JSON, msgspec.json.encode(detail)
            return _text(HTTPStatus.NOT_FOUND, "this worker holds no such key")
        if path in _PAGE:
            name, content_type = _PAGE[path]
            return HTTPStatus.OK, content_type, (files("monitor.export") / "page" / name).read_bytes()
        return _text(HTTPStatus.NOT_FOUND, "no such page")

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
            code, content_type, body = self.server.reply(path, dict(parse_qsl(query)))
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
