"""Each payload format, from messages to rows of 8 features, against a loop written for that format alone.

The loop parses with the usual library and checks nothing. Where readings come one by one, it gathers them
into a row for each key and second. Both sides must arrive at the same numbers.
"""

import gc
import io
import json
import math
import time
from collections import defaultdict
from datetime import UTC, datetime

import fastavro
import numpy as np
from line_protocol_parser import parse_line

from monitor.analysis.profile.shapes import SHAPES
from monitor.records.decoder import Decoder
from monitor.records.rows import RowBuilder
from tests.records.helpers import T0, messages, settings_of
from tests.records.stand_in import avro_body, avro_record, framed, proto_files, stand_in

NAMES = [f"x{column}" for column in range(8)]
KEYS, ROWS, BATCH, REPEATS = 1000, 20_000, 2000, 3
RECORD = avro_record("Row", ts="long", **dict.fromkeys(NAMES, "double"))
AVRO = fastavro.parse_schema(RECORD)
FIELDS = " ".join(f'field {{ name: "{n}" number: {at + 2} type: TYPE_DOUBLE }}' for at, n in enumerate(NAMES))
FIELDS += ' field { name: "ts" number: 1 type: TYPE_INT64 }'
(PROTO,), message_class = proto_files(f'name: "row.proto" message_type {{ name: "Row" {FIELDS} }}')
Row = message_class("Row")
SCHEMAS = {
    "/schemas/ids/1": {"schema": json.dumps(RECORD)},
    "/schemas/ids/2": {"schemaType": "JSON", "schema": "{}"},
    "/schemas/ids/3": PROTO,
}
TABLE = {"type": "struct", "fields": [{"type": "double", "field": name} for name in NAMES]}
ENVELOPE = {"type": "struct", "fields": [TABLE | {"field": "before"}, TABLE | {"field": "after"}]}


def iso(second):
    return datetime.fromtimestamp(second, UTC).isoformat()


def whole(read):
    """Make the peer for messages that are a row each. `read` gives a message's time and fields."""

    def peer(keys, payloads):
        keys, times, rows = [key.decode() for key in keys], [], []
        for payload in payloads:
            second, fields = read(payload)
            times.append(second)
            rows.append([fields[name] for name in NAMES])
        return np.array(rows)

    return peer


def gathered(read):
    """Make the peer for messages of single readings. `read` gives each one's key, second, name and value."""

    def peer(keys, payloads):
        rows = defaultdict(dict)
        for kafka_key, payload in zip(keys, payloads, strict=True):
            for key, second, name, value in read(kafka_key, json.loads(payload)):
                rows[key, second][name] = value
        return np.array([[row.get(name, math.nan) for name in NAMES] for row in rows.values()])

    return peer


def flat(row):
    return row["ts"], row


def from_iso(row):
    return datetime.fromisoformat(row["ts"]).timestamp(), row


def from_protobuf(row):
    return row.ts, {name: getattr(row, name) for name in NAMES}


def from_change(event):
    return event["source"]["ts_ms"], event["after"]


def from_metric(metric):
    return metric.get("timestamp") or metric["time"], metric["fields"]


def from_umh(key, row):
    asset, _, name = key.decode().partition("._historian.")
    return [(asset, row["timestamp_ms"] // 1000, name, row["value"])]


def from_kepware(_, message):
    for each in message["values"]:
        device, _, name = each["id"].rpartition(".")
        yield device, each["t"] // 1000, name, each["v"] if each["q"] else math.nan


def from_pubsub(_, message):
    for frame in message["Messages"]:
        second = int(datetime.fromisoformat(frame["Timestamp"]).timestamp())
        for name, reading in frame["Payload"].items():
            yield frame["DataSetWriterId"], second, name, reading["Value"]


def from_senml(_, pack):
    return [(pack[0]["bn"], pack[0]["bt"], each["n"], each["v"]) for each in pack]


def from_telegraf_opcua(key, metric):
    is_good = metric["fields"].pop("Quality").startswith("OK")
    return [
        (key, metric["timestamp"], name, v if is_good else math.nan) for name, v in metric["fields"].items()
    ]


def as_senml(key, second, fields):
    pack = [{"n": name, "v": value} for name, value in fields.items()]
    return [pack[0] | {"bn": key, "bt": second}, *pack[1:]]


def as_pubsub(key, second, fields):
    payload = {name: {"Value": value} for name, value in fields.items()}
    return {"Messages": [{"DataSetWriterId": key, "Timestamp": iso(second), "Payload": payload}]}


def cases(url):
    """Yield a name, the settings, a function from a row to its (Kafka key, payload) pairs, and the peer."""
    timed = {"time": "ts"}
    registry = timed | {"format": "registry", "registry": {"url": url}}

    def one(write):
        return lambda key, second, fields: [(key, write(key, second, fields))]

    yield "JSON", timed, one(lambda k, t, x: {"ts": t} | x), whole(lambda p: flat(json.loads(p)))
    yield (
        "JSON with ISO 8601 times",
        timed,
        one(lambda k, t, x: {"ts": iso(t)} | x),
        whole(lambda p: from_iso(json.loads(p))),
    )
    yield (
        "Telegraf JSON",
        SHAPES["telegraf-json"],
        one(lambda k, t, x: {"name": "pump", "tags": {"unit": k}, "fields": x, "timestamp": t}),
        whole(lambda p: from_metric(json.loads(p))),
    )
    yield (
        "Line protocol",
        SHAPES["influx"],
        one(lambda k, t, x: f"pump,unit={k} {','.join(f'{n}={x[n]}' for n in x)} {t * 10**9}".encode()),
        whole(lambda p: from_metric(parse_line(p))),
    )
    yield (
        "Debezium with its schema",
        SHAPES["connect"] | {"time": "ts_ms"},
        one(lambda k, t, x: {"schema": ENVELOPE, "payload": {"op": "c", "after": x, "source": {"ts_ms": t}}}),
        whole(lambda p: from_change(json.loads(p)["payload"])),
    )
    yield (
        "Avro",
        registry,
        one(lambda k, t, x: framed(1, avro_body(AVRO, {"ts": t} | x))),
        whole(lambda p: flat(fastavro.schemaless_reader(io.BytesIO(p[5:]), AVRO))),
    )
    yield (
        "JSON Schema",
        registry,
        one(lambda k, t, x: framed(2, json.dumps({"ts": t} | x).encode())),
        whole(lambda p: flat(json.loads(p[5:]))),
    )
    yield (
        "Protobuf",
        registry,
        one(lambda k, t, x: framed(3, b"\0" + Row(ts=t, **x).SerializeToString())),
        whole(lambda p: from_protobuf(Row.FromString(p[6:]))),
    )
    yield "SenML, assembled", SHAPES["senml"], one(as_senml), gathered(from_senml)
    yield (
        "Kepware, assembled",
        SHAPES["kepware"],
        one(
            lambda k, t, x: {"values": [{"id": f"c.{k}.{n}", "v": x[n], "q": True, "t": t * 1000} for n in x]}
        ),
        gathered(from_kepware),
    )
    yield "OPC UA PubSub, assembled", SHAPES["opcua-pubsub"], one(as_pubsub), gathered(from_pubsub)
    yield (
        "UMH, assembled",
        SHAPES["umh"],
        lambda k, t, x: [
            (f"umh.v1.{k}._historian.{n}", {"value": x[n], "timestamp_ms": t * 1000}) for n in x
        ],
        gathered(from_umh),
    )
    yield (
        "Telegraf OPC UA, assembled",
        SHAPES["telegraf-opcua"],
        lambda k, t, x: [(k, {"fields": {n: x[n], "Quality": "OK (0x0)"}, "timestamp": t}) for n in x],
        gathered(from_telegraf_opcua),
    )


def fastest(work, *arguments):
    """Return the least CPU time of a few runs, and the result."""
    costs = []
    for _ in range(REPEATS):
        start = time.process_time()
        result = work(*arguments)
        costs.append(time.process_time() - start)
    return min(costs), result


def ours(settings, batches):
    decoder, builder = Decoder(settings), RowBuilder(settings)
    built = [builder.build(decoder.decode(each)) for each in batches] + [builder.finish()]
    return np.concatenate([each.values for each in built])


def theirs(peer, batches):
    return np.concatenate([peer(each.keys, each.values) for each in batches])


def main():
    gc.set_threshold(200_000)  # as the commands do, and for both sides
    values = np.random.default_rng(0).normal(50, 5, (ROWS, len(NAMES))).round(4)
    rows = [
        (f"p{at % KEYS}", T0 + at // KEYS, dict(zip(NAMES, x, strict=True)))
        for at, x in enumerate(values.tolist())
    ]
    print(
        "| Payload | Messages per CPU-second | Rows per CPU-second | Peer's CPU / ours |\n|---|--:|--:|--:|"
    )
    with stand_in() as registry:
        registry.schemas = SCHEMAS
        for name, given, write, peer in cases(registry.url):
            keys, payloads = zip(*(pair for row in rows for pair in write(*row)), strict=True)
            batches = [
                messages(payloads[at : at + BATCH], [key.encode() for key in keys[at : at + BATCH]], at)
                for at in range(0, len(payloads), BATCH)
            ]
            cost, built = fastest(ours, settings_of(given | {"features": NAMES}), batches)
            peer_cost, expected = fastest(theirs, peer, batches)
            np.testing.assert_array_equal(np.sort(built, axis=0), np.sort(expected, axis=0))
            print(f"| {name} | {len(payloads) / cost:,.0f} | {ROWS / cost:,.0f} | {peer_cost / cost:.1f}x |")


if __name__ == "__main__":
    main()
