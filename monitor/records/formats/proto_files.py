"""A Protobuf schema and its imports, as descriptors."""

import base64
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

import google.type
from google.protobuf import descriptor_pool, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from monitor.records.formats.registry_client import Named

_MAIN = "outlier-monitor-message.proto"
_WELL_KNOWN = "any api descriptor duration empty field_mask source_context struct timestamp type wrappers"
_DECIMAL = """name: "confluent/type/decimal.proto" package: "confluent.type" syntax: "proto3"
    message_type { name: "Decimal"
        field { name: "value" number: 1 type: TYPE_BYTES label: LABEL_OPTIONAL }
        field { name: "scale" number: 3 type: TYPE_INT32 label: LABEL_OPTIONAL } }"""
_META = """name: "confluent/meta.proto" package: "confluent" syntax: "proto3"
    dependency: "google/protobuf/descriptor.proto"
    message_type { name: "Meta"
        field { name: "doc" number: 1 type: TYPE_STRING label: LABEL_OPTIONAL }
        field { name: "params" number: 2 type_name: ".confluent.Meta.Pair" label: LABEL_REPEATED }
        field { name: "tags" number: 3 type: TYPE_STRING label: LABEL_REPEATED }
        nested_type { name: "Pair"
            field { name: "key" number: 1 type: TYPE_STRING label: LABEL_OPTIONAL }
            field { name: "value" number: 2 type: TYPE_STRING label: LABEL_OPTIONAL } } }""" + "".join(
    f"""extension {{ name: "{part}_meta" number: 1088 type_name: ".confluent.Meta" label: LABEL_OPTIONAL
        extendee: ".google.protobuf.{part.title().replace("_", "")}Options" }}"""
    for part in ("file", "message", "field", "enum", "enum_value")
)


@cache
def _built_in() -> dict[str, FileDescriptorProto]:
    """Return the files that a registry lets a schema import without a reference."""
    modules = [f"google.protobuf.{name}_pb2" for name in _WELL_KNOWN.split()]
    modules += [each.name for each in iter_modules(google.type.__path__, "google.type.")]
    files = [
        FileDescriptorProto.FromString(import_module(name).DESCRIPTOR.serialized_pb)
        for name in modules
        if name.endswith("_pb2")
    ]
    files += [text_format.Parse(text, FileDescriptorProto()) for text in (_DECIMAL, _META)]
    return {file.name: file for file in files}


def is_serialized(schema: Named) -> bool:
    """Tell a descriptor in base64 from the text of a .proto file."""
    return re.fullmatch(r"[A-Za-z0-9+/]+=*", schema.text) is not None


def file_descriptor(schemas: list[Named]) -> Any:
    """Return the last schema's descriptor. They are all serialized, or all text."""
    texts = {each.name or _MAIN: each.text for each in schemas}
    if all(map(is_serialized, schemas)):
        own = {name: FileDescriptorProto.FromString(base64.b64decode(text)) for name, text in texts.items()}
    else:
        own = _compiled(texts)
    files, pool = _built_in() | own, descriptor_pool.DescriptorPool()

    def add(name: str) -> Any:
        with suppress(KeyError):
            return pool.FindFileByName(name)
        if (file := files.pop(name, None)) is None:
            raise ValueError(f"it imports {name}, and has no such reference")
        for dependency in file.dependency:
            add(dependency)
        file.name = name
        return pool.AddSerializedFile(file.SerializeToString())

    return add(_MAIN)


def _compiled(texts: dict[str, str]) -> dict[str, FileDescriptorProto]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "built-in").write_bytes(FileDescriptorSet(file=_built_in().values()).SerializeToString())
        options = ["--descriptor_set_in=built-in", "--descriptor_set_out=out", "--include_imports"]
        # The registry's names never become paths on this machine.
        for number, (imported, text) in enumerate(texts.items()):
            if not re.fullmatch(r"[\w./ -]+", imported):
                raise ValueError(f"{imported!r} is no name for an import")
            (folder / str(number)).write_text(text, "utf-8")
            options.append(f"--proto_path={imported}={number}")
        command = [sys.executable, "-m", "grpc_tools.protoc", *options, _MAIN]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise ValueError(" ".join(done.stderr.split()))
        return {file.name: file for file in FileDescriptorSet.FromString((folder / "out").read_bytes()).file}
