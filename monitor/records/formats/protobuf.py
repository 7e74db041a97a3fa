"""The bodies of Protobuf messages: the indexes of a message type in its file, then the message."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError

from monitor.records.formats.base import Format, PayloadError
from monitor.records.formats.connect import scaled
from monitor.records.formats.proto_files import file_descriptor
from monitor.records.formats.registry_client import Named

_WRAPPER = re.compile(r"google\.protobuf\.(Double|Float|U?Int(32|64)|Bool|String|Bytes)Value")
_LONGEST_PATH = 32
_Convert = Callable[[Any, int], Any]


class _TooDeepError(Exception):
    pass


def protobuf_reader(schemas: list[Named], form: Format) -> Callable[[bytes], Any]:
    try:
        file = file_descriptor(schemas)
    except (ValueError, TypeError, KeyError, DecodeError) as error:
        raise PayloadError(f"it is not a usable Protobuf schema: {str(error)[:200]}") from None
    converter = cache(lambda descriptor: _converter(descriptor, converter))

    @cache
    def reader_at(path: tuple[int, ...]) -> tuple[Any, _Convert]:
        proto, name = descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb), file.package
        members = proto.message_type
        for index in path:
            name, members = f"{name}.{members[index].name}", members[index].nested_type
        descriptor = file.pool.FindMessageTypeByName(name.lstrip("."))
        return message_factory.GetMessageClass(descriptor), converter(descriptor)

    def read(body: bytes) -> Any:
        try:
            path, start = _indexes(body)
            kind, convert = reader_at(path)
            return convert(kind.FromString(body[start:]), form.limits.nesting)
        except _TooDeepError:
            raise form.too_deep() from None
        except (IndexError, ValueError, DecodeError) as error:
            raise PayloadError(f"not Protobuf of its schema: {str(error)[:200]}") from None

    return read


def _indexes(body: bytes) -> tuple[tuple[int, ...], int]:
    """Return the path to the message type, and where the message starts. A lone 0 means the first type."""
    if body[0] == 0:
        return (0,), 1
    numbers: list[int] = []
    at = 0
    while not numbers or len(numbers) <= numbers[0]:
        value = body[at] if body[at] < 0x80 else body[at] - 0x80 + (body[at + 1] << 7)
        at += 1 + (body[at] >= 0x80)
        if value & 1 or value >= 1 << 14 or len(numbers) > _LONGEST_PATH:  # zigzag: odd is negative
            raise ValueError("it does not start with message indexes")
        numbers.append(value >> 1)
    return tuple(numbers[1:]) or (0,), at


def _converter(descriptor: Any, converter: Callable[[Any], _Convert]) -> _Convert:
    """Make plain values of a message. Unlike `MessageToDict`, a zero is kept: proto3 does not send zeros."""
    if descriptor.full_name in ("google.protobuf.Timestamp", "google.protobuf.Duration"):
        return lambda message, _: message.seconds + message.nanos // 1000 / 1e6
    if descriptor.full_name == "confluent.type.Decimal":
        return lambda message, _: scaled(message.value, message.scale)
    if descriptor.full_name == "google.type.Decimal":
        return lambda message, _: message.value
    if _WRAPPER.fullmatch(descriptor.full_name):
        return lambda message, _: message.value
    plain = [each.name for each in descriptor.fields if _is_plain(each)]
    others = [each for each in descriptor.fields if not _is_plain(each)]

    def single(field: Any, value: Any, room: int) -> Any:
        if field.message_type:
            return converter(field.message_type)(value, room)
        if field.enum_type:
            with suppress(KeyError):
                return field.enum_type.values_by_number[value].name
        return value

    def convert(message: Any, room: int) -> dict[str, Any]:
        if room < 1:
            raise _TooDeepError
        row = {name: getattr(message, name) for name in plain}
        for field in others:
            value = getattr(message, field.name)
            if field.message_type and field.message_type.GetOptions().map_entry:
                inner = field.message_type.fields_by_name["value"]
                row[field.name] = {str(key): single(inner, value[key], room - 2) for key in sorted(value)}
            elif field.is_repeated:
                row[field.name] = [single(field, each, room - 2) for each in value]
            elif not field.has_presence or message.HasField(field.name):
                row[field.name] = single(field, value, room - 1)
        return row

    return convert


def _is_plain(field: FieldDescriptor) -> bool:
    return not (field.is_repeated or field.has_presence or field.enum_type)
