"""A Schema Registry on loopback, with the part of its HTTP API that a consumer uses."""

import base64
import io
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import fastavro
from google.protobuf import (
    any_pb2,
    api_pb2,
    descriptor_pb2,
    descriptor_pool,
    message_factory,
    source_context_pb2,
    text_format,
    timestamp_pb2,
    type_pb2,
)
from google.type import latlng_pb2


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        server.requests.append((url.path, self.headers.get("Authorization")))
        server.is_answering.wait()
        status, body = server.failure or self._answer(url.path, "format=serialized" in url.query)
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    def _answer(self, path, serialized):
        """A Protobuf schema may have its `text` beside its descriptor."""
        make, schema = self.server.make, self.server.schemas.get(path)
        if path == "/schemas/types":
            return 200, ["JSON", "AVRO", "PROTOBUF"]
        if make != "confluent" and path.startswith("/schemas/guids/"):
            return 404, "Not Found"
        if not schema:
            return 404, {"error_code": 40403, "message": "Schema not found"}
        if schema.get("schemaType") != "PROTOBUF":
            return 200, schema
        if not serialized or (make != "confluent" and path.startswith("/subjects/")):
            return 200, schema | {"schema": schema.get("text", 'syntax = "proto3";')}
        return (
            (500, "Internal Server Error") if make == "karapace" and "references" in schema else (200, schema)
        )

    def log_message(self, *_):
        pass


@contextmanager
def stand_in():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.schemas, server.requests, server.failure = {}, [], None
        server.make, server.is_answering = "confluent", threading.Event()
        server.is_answering.set()
        server.url = f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.is_answering.set()
            server.shutdown()
            thread.join()


def framed(schema_id, body):
    return b"\0" + schema_id.to_bytes(4) + body


def avro_record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


def avro_body(schema, record):
    body = io.BytesIO()
    fastavro.schemaless_writer(body, schema, record)
    return body.getvalue()


def proto_files(*texts):
    """Return each file as the registry serves it, and a function that gives a message class by name."""
    pool, served = descriptor_pool.DescriptorPool(), []
    for module in (timestamp_pb2, latlng_pb2, any_pb2, source_context_pb2, type_pb2, api_pb2):
        pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
    for text in texts:
        pool.Add(file := text_format.Parse(text, descriptor_pb2.FileDescriptorProto(syntax="proto3")))
        served.append(
            {"schemaType": "PROTOBUF", "schema": base64.b64encode(file.SerializeToString()).decode()}
        )
    return served, lambda name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
