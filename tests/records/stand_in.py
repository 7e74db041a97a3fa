"""A Schema Registry on loopback, with the part of its HTTP API that a consumer uses."""

import base64
import io
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import fastavro
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format, timestamp_pb2


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        server.requests.append((url.path, self.headers.get("Authorization")))
        status, body = 404, {"error_code": 40403, "message": "Schema not found"}
        if server.failure:
            status, body = server.failure
        elif schema := server.schemas.get(url.path):
            is_text = schema.get("schemaType") == "PROTOBUF" and "format=serialized" not in url.query
            status, body = 200, schema | ({"schema": 'syntax = "proto3";'} if is_text else {})
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@contextmanager
def stand_in():
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.schemas, server.requests, server.failure = {}, [], None
        server.url = f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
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
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    for text in texts:
        pool.Add(file := text_format.Parse(text, descriptor_pb2.FileDescriptorProto(syntax="proto3")))
        served.append(
            {"schemaType": "PROTOBUF", "schema": base64.b64encode(file.SerializeToString()).decode()}
        )
    return served, lambda name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
