import json
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.core.errors import UnavailableError
from monitor.records.decoder import Decoder
from monitor.records.options import Registry
from tests.records.helpers import T0, details, example, listing, messages
from tests.records.stand_in import avro_body, avro_record, framed, proto_files, stand_in

AVRO = avro_record(
    "Reading",
    ts={"type": "long", "logicalType": "timestamp-millis"},
    flow=["null", "double"],
    pressure={"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
)
BODY = avro_body(AVRO, {"ts": datetime.fromtimestamp(T0, UTC), "flow": 1.5, "pressure": Decimal("2.25")})
ROW = ("k", 0, 1.5, 2.25)
(UNITS, DECIMAL, PROTO), message_class = proto_files(
    'name: "units.proto" message_type { name: "Bar" field { name: "value" number: 1 type: TYPE_FLOAT } }',
    """name: "confluent/type/decimal.proto" package: "confluent.type" message_type { name: "Decimal"
        field { name: "value" number: 1 type: TYPE_BYTES } field { name: "scale" number: 3 type: TYPE_INT32 }
    }""",
    """name: "reading.proto" package: "plant"
    dependency: ["units.proto", "google/protobuf/timestamp.proto", "confluent/type/decimal.proto"]
    message_type { name: "Reading"
        field { name: "ts" number: 1 type_name: ".google.protobuf.Timestamp" }
        field { name: "flow" number: 2 type: TYPE_DOUBLE }
        field { name: "bar" number: 3 type_name: ".Bar" }
        field { name: "again" number: 4 type_name: ".plant.Reading" } }
    message_type { name: "Outer" nested_type { name: "Inner"
        field { name: "pressure" number: 1 type: TYPE_SINT64 }
        field { name: "flow" number: 2 type_name: ".confluent.type.Decimal" } } }""",
)


@pytest.fixture(scope="module")
def running():
    with stand_in() as server:
        yield server


@pytest.fixture
def registry(running):
    running.failure, running.requests = None, []
    running.schemas = {
        "/schemas/ids/1": {"schema": json.dumps(AVRO)},
        "/schemas/ids/2": {"schemaType": "JSON", "schema": "{}"},
        "/schemas/ids/3": PROTO | {"references": [{"name": "units.proto", "subject": "a/b", "version": 1}]},
        "/subjects/a%2Fb/versions/1": UNITS,
    }
    return running


def decoder(registry, features=("flow", "pressure"), **access):
    changes = {"registry": Registry(url=registry.url, **access), "features": features}
    return Decoder(example("payloads/registry").model_copy(update=changes))


def test_avro_and_json_schema_on_one_topic_and_each_schema_fetched_once(registry):
    payloads = [framed(1, BODY), framed(2, b'{"ts": %d, "flow": 1.5, "pressure": 2.25}' % T0)] * 3
    reading = decoder(registry)
    assert listing(reading.decode(messages(payloads))) == [ROW] * 6
    registry.failure = 500, {}
    assert listing(reading.decode(messages(payloads))) == [ROW] * 6


def test_protobuf_keeps_zeros_and_follows_indexes_and_references(registry):
    first = message_class("plant.Reading")(
        ts={"seconds": T0, "nanos": 250_000_000}, flow=0, bar={"value": 2.5}
    )
    inner = message_class("plant.Outer.Inner")(pressure=-4, flow={"value": b"\x07\x58", "scale": 4})
    payloads = [
        framed(3, b"\0" + first.SerializeToString()),
        framed(3, b"\4\2\0" + inner.SerializeToString()),
    ]
    batch = decoder(registry, ("flow", "bar.value", "pressure")).decode(messages(payloads))
    assert listing(batch) == [("k", 0.25, 0, 2.5, None), ("k", None, 0.188, None, -4)]


def test_deep_protobuf_is_refused(registry):
    message = inner = message_class("plant.Reading")()
    for _ in range(40):
        inner = inner.again
    inner.flow = 1
    payloads = [framed(3, b"\0" + message.SerializeToString())]
    assert listing(decoder(registry).decode(messages(payloads))) == ["too_deep"]


def test_a_guid_in_the_header_names_the_schema(registry):
    guid = UUID(int=77)
    registry.schemas[f"/schemas/guids/{guid}"] = {"schema": json.dumps(AVRO)}
    sent = messages([BODY], headers=[("__value_schema_id", b"\1" + guid.bytes)])
    assert listing(decoder(registry).decode(sent)) == [ROW]


def test_avro_references_keys_and_change_events(registry):
    key, envelope = (
        avro_record("Key", id="int"),
        avro_record("Change", after=["null", "Reading"], op="string"),
    )
    references = [{"name": "Reading", "subject": "r", "version": 2}]
    registry.schemas |= {
        "/schemas/ids/4": {"schema": json.dumps(key)},
        "/schemas/ids/5": {"schema": json.dumps(envelope), "references": references},
        "/subjects/r/versions/2": {"schema": json.dumps(AVRO)},
    }
    payloads = [framed(5, b"\2" + BODY + b"\2c"), framed(5, b"\0\2d")]
    batch = decoder(registry).decode(messages(payloads, keys=framed(4, avro_body(key, {"id": 7}))))
    assert listing(batch) == [("7", *ROW[1:]), "tombstone"]


@pytest.mark.parametrize(
    "failure", [(500, {}), (401, {}), (404, {"error_code": 404}), (200, "<html>"), (302, {})]
)
def test_an_outage_discards_nothing(registry, failure):
    reading, sent = decoder(registry, username="u", password="secret"), messages([framed(1, BODY)])
    registry.failure = failure
    with pytest.raises(UnavailableError) as raised:
        reading.decode(sent)
    assert "secret" not in str(raised.value)
    assert registry.requests == [("/schemas/ids/1", "Basic dTpzZWNyZXQ=")]
    registry.failure = None
    assert listing(reading.decode(sent)) == [ROW]


def test_a_registry_that_is_down_is_an_outage():
    with stand_in() as gone:
        pass
    with pytest.raises(UnavailableError, match="did not answer"):
        decoder(gone).decode(messages([framed(1, BODY)]))


def test_bad_records_are_refused_one_by_one(registry):
    registry.schemas |= {
        "/schemas/ids/6": {"schema": json.dumps(avro_record("Loop", next=["null", "Loop"]))},
        "/schemas/ids/7": {"schema": json.dumps({"type": "array", "items": "null"})},
    }
    payloads = [framed(9, BODY), framed(9, BODY), b"{}", framed(1, BODY[:-1]), framed(1, BODY + b"x")]
    payloads += [framed(6, b"\2" * 100_000), framed(7, b"\xfe" * 8 + b"\1"), framed(1, BODY)]
    batch = decoder(registry).decode(messages(payloads))
    assert listing(batch) == ["undecodable"] * 7 + [ROW]
    assert details(batch)[0] == "schema 9: the registry does not have it"
    assert [path for path, _ in registry.requests].count("/schemas/ids/9") == 1


def test_arbitrary_bodies_shift_no_row(registry):
    reading = decoder(registry)

    @settings(derandomize=True, max_examples=200, deadline=None, database=None)
    @given(st.lists(st.builds(framed, st.integers(1, 3), st.binary(max_size=30)) | st.binary(), max_size=5))
    def check(junk):
        batch = reading.decode(messages([each for bad in junk for each in (bad, framed(1, BODY))]))
        assert listing(batch.take(batch.position % 2 == 1)) == [ROW] * len(junk)
        assert batch.weight.sum() == 2 * len(junk)

    check()
