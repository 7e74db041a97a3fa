"""Files of payloads: JSON Lines, line protocol, and JSON that is one list or spread over lines."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain

from monitor.core.errors import MonitorError
from monitor.core.types import Batch, Messages
from monitor.records.decoder import Decoder
from monitor.records.features import Sample, sample_fields
from monitor.records.files.input import whole_lines
from monitor.records.formats.influx import is_line_protocol
from monitor.records.settings import FILE_NAME, KAFKA_KEY, Format, RecordsSettings

_MESSAGES_IN_A_BATCH = 5000
_REMARKS = ("#", "//", "```")
_REMARK = rf"(?:{'|'.join(_REMARKS)}).*\n"
_LEADING_REMARKS = re.compile(rf"(?:\s*{_REMARK})*+")
_JSON_START = re.compile(r'\s*(\[\s*)?(\{\s*["}]|\[\s*\{|(?<=\[)\s*\])')
_SPREAD_OUT = re.compile(r"\s*(\{[ \t]*\n|\[)")
_BETWEEN_RECORDS = re.compile(rf"(?:[\s,\[\]]+|{_REMARK})*+")


def payload_format(head: str, configured: Format) -> Format | None:
    """Return the format of the payloads in a file that starts so, or None if it is a table."""
    head = _past_remarks(head)[: 1 << 16]
    lines = [line for line in head.split("\n", 50)[:50] if line.strip() and not line.startswith(_REMARKS)]
    if _JSON_START.match(head) or 2 * sum(bool(_JSON_START.match(line)) for line in lines) > len(lines):
        return configured if configured in ("senml", "opcua", "connect") else "json"
    return "influx" if 2 * sum(is_line_protocol(line.encode()) for line in lines) > len(lines) else None


def _past_remarks(text: str) -> str:
    return _LEADING_REMARKS.sub("", text, 1)


class Lines:
    def __init__(
        self,
        name: str,
        settings: RecordsSettings,
        sample_rows: int,
        form: Format,
        head: str,
        rest: Iterator[str],
    ) -> None:
        self.name, self.format = name, form
        self._settings = self._for_a_file(settings)
        self._key = name.encode(errors="backslashreplace") if settings.key == FILE_NAME else None
        longest, pieces = settings.limits.payload_bytes, chain([head], rest)
        if form != "influx" and _is_spread_out(_past_remarks(head), form):
            groups = _records_in(pieces, name, longest)
        else:
            groups = (_payloads(text.encode()) for text in whole_lines(pieces, longest))
        self._head = next(filter(None, groups), [])
        self._groups = chain([self._head], groups)
        self.sample_messages = self._messages(self._head[:sample_rows], 0)

    def _for_a_file(self, settings: RecordsSettings) -> RecordsSettings:
        key = KAFKA_KEY if settings.key == FILE_NAME else settings.key
        return settings.model_copy(update={"format": self.format, "registry": None, "key": key})

    def _messages(self, payloads: list[bytes], position: int) -> Messages:
        count = len(payloads)
        return Messages("", 0, range(position, position + count), [-1] * count, [self._key] * count, payloads)

    @cached_property
    def sample(self) -> Sample:
        try:
            return sample_fields(self._settings, [self.sample_messages])
        except MonitorError as error:
            raise MonitorError(f"{self.name}: {error}") from None

    def batches(self, settings: RecordsSettings, label: str | None, position: int) -> Iterator[Batch]:
        decoder = Decoder(self._for_a_file(settings), label)
        decoder.study(self.sample_messages, self.name)
        return map(decoder.decode, self.messages(position))

    def messages(self, position: int = 0) -> Iterator[Messages]:
        for payloads in self._groups:
            for start in range(0, len(payloads), _MESSAGES_IN_A_BATCH):
                yield (messages := self._messages(payloads[start : start + _MESSAGES_IN_A_BATCH], position))
                position += len(messages)


def _payloads(lines: bytes) -> list[bytes]:
    remarks = tuple(map(str.encode, _REMARKS))
    return [line for line in map(bytes.strip, lines.split(b"\n")) if line and not line.startswith(remarks)]


def _is_spread_out(head: str, form: Format) -> bool:
    """Say whether records ignore lines. A list on each of several lines is a record, as a SenML pack is."""
    first, _, others = head.strip().partition("\n")
    is_list_a_line = first.rstrip().endswith("]") and (bool(others) or form == "senml")
    return bool(_SPREAD_OUT.match(head)) and not is_list_a_line


def _records_in(pieces: Iterable[str], name: str, longest: int) -> Iterator[list[bytes]]:
    """Cut out each object of a list, or each of several in a row, without holding the whole text."""
    end_of = json.JSONDecoder(strict=False, parse_float=str, parse_int=str).raw_decode
    text, count, cause = "", 0, ""
    for piece in pieces:
        text, at, records = text + piece, 0, []
        while (gap := _BETWEEN_RECORDS.match(text, at)) and (at := gap.end()) < len(text):
            try:
                _, end = end_of(text, at)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", "it nests too deep")
                break
            records.append(text[at:end].encode())
            at = end
        text, count = text[at:], count + len(records)
        yield records
        if len(text) > longest:
            cause += f", or it is larger than records.limits.payload_bytes, which is {longest}"
            break
    if _past_remarks(f"{text}\n").strip():
        raise MonitorError(f"{name}: record {count} is not JSON: {cause}")
