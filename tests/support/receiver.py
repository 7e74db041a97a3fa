"""A web server on loopback that keeps what is posted to it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Receiver:
    """It answers with `status`, or with what that function makes of the body. It keeps what it accepted."""

    def __init__(self, tls=None):
        self.status, self.bodies, self.headers, self.paths = 200, [], [], []
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status = receiver.status(body) if callable(receiver.status) else receiver.status
                receiver.paths.append(self.path)
                if status == 200:
                    receiver.headers.append(self.headers)
                    receiver.bodies.append(body)
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._server.server_port}"

    @property
    def alerts(self):
        return [
            alert for body in self.bodies for alert in (body if isinstance(body, list) else body["alerts"])
        ]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
