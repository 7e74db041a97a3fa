"""The readers of a registry's schemas, fetched in the background and shared by a process's partitions."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from typing import Any
from uuid import UUID

from monitor.core.errors import MonitorError
from monitor.records.formats.base import PayloadError
from monitor.records.formats.json import Json
from monitor.records.formats.registry_client import RegistryClient, ServerError
from monitor.records.options import Limits, Registry
from monitor.records.settings import RecordsSettings

try:
    from monitor.records.formats.avro import avro_reader
    from monitor.records.formats.proto_files import is_serialized
    from monitor.records.formats.protobuf import protobuf_reader
except ImportError as error:
    raise MonitorError(
        f"`format: registry` needs {error.name}. Install it with: pip install 'outlier-monitor[registry]'"
    ) from None

Reader = Callable[[bytes], Any]

_MOST_SCHEMAS = 1000


class SchemaCache:
    def __init__(self, registry: Registry, limits: Limits) -> None:
        self.client, self._json = RegistryClient(registry), Json(RecordsSettings(limits=limits))
        self.has_served = False
        self._fetches: dict[bytes, tuple[float, Future[Reader]]] = {}

    def reader(self, identity: bytes, patience: float | None) -> Reader:
        """Wait until `patience` seconds after the fetch began, so that many callers cost one wait."""
        if not (fetch := self._fetches.get(identity)):
            if len(self._fetches) >= _MOST_SCHEMAS:
                self._fetches.clear()
            fetch = self._fetches[identity] = time.monotonic(), Future()
            threading.Thread(target=self._fetch, args=(identity, fetch[1]), daemon=True).start()
        began, future = fetch
        try:
            return future.result(None if patience is None else max(0, began + patience - time.monotonic()))
        except TimeoutError:
            raise self.client.outage("is slow to answer") from None
        except Exception:
            self._fetches.pop(identity, None)
            raise

    def _fetch(self, identity: bytes, future: Future[Reader]) -> None:
        name = str(UUID(bytes=identity[1:]) if identity[0] else int.from_bytes(identity[1:]))
        try:
            future.set_result(self._reader_for(f"schemas/{'guids' if identity[0] else 'ids'}/{name}"))
        except PayloadError as error:
            future.set_exception(type(error)(f"schema {name}: {error.detail}"))
        except Exception as error:
            future.set_exception(error)

    def _reader_for(self, path: str) -> Reader:
        kind = self.client.schema(path).kind
        self.has_served = True
        if kind == "JSON":
            return self._json.read
        if kind != "PROTOBUF":
            return avro_reader(self.client.with_references(path), self._json)
        # Descriptors come first, because protoc refuses some text that Confluent's registry writes.
        # Other registries give a reference only as text, or fail on a schema that has one.
        try:
            schemas = self.client.with_references(path, serialized=True)
        except ServerError:
            schemas = []
        if not (schemas and all(map(is_serialized, schemas))):
            schemas = self.client.with_references(path)
        return protobuf_reader(schemas, self._json)


@cache
def shared_cache(registry: Registry, limits: Limits) -> SchemaCache:
    return SchemaCache(registry, limits)
