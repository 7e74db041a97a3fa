import json
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.core.errors import UnavailableError
from monitor.records.decoder import Decoder
from monitor.records.formats.schema_cache import shared_cache
from monitor.records.options import Registry
from tests.records.helpers import T0, details, example, listing, messages
from tests.records.stand_in import avro_body, avro_record, framed, proto_files, stand_in
from tests.support.rig import wait_for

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
    shared_cache.cache_clear()
    running.failure, running.requests, running.make = None, [], "confluent"
    running.schemas = {
        "/schemas/ids/1": {"schema": json.dumps(AVRO)},
        "/schemas/ids/2": {"schemaType": "JSON", "schema": "{}"},
        "/schemas/ids/3": PROTO | {"references": [{"name": "units.proto", "subject": "a/b", "version": 1}]},
        "/subjects/a%2Fb/versions/1": UNITS,
    }
    return running


def decoder(registry, features=("flow", "pressure"), patience=None, **access):
    changes = {"registry": Registry(url=registry.url, **access), "features": features}
    return Decoder(example("payloads/registry").model_copy(update=changes), patience=patience)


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


def test_a_union_of_references_mixes_event_types(registry):
    kinds = [avro_record("n.A", flow="double"), avro_record("n.B", pressure="double", inner=["null", "n.A"])]
    references = [{"name": kind["name"], "subject": kind["name"], "version": 1} for kind in kinds]
    registry.schemas |= {
        f"/subjects/{kind['name']}/versions/1": {"schema": json.dumps(kind)} for kind in kinds
    }
    registry.schemas["/schemas/ids/8"] = {"schema": '["n.A", "n.B"]', "references": references}
    events = [("n.A", {"flow": 1.5}), ("n.B", {"pressure": 2.0, "inner": {"flow": 0.0}})]
    batch = decoder(registry).decode(messages([framed(8, avro_body(kinds, each)) for each in events]))
    assert listing(batch) == [("k", None, 1.5, None), ("k", None, None, 2)]


def test_odd_values_and_defaults_in_unwatched_avro_fields_cost_nothing(registry):
    plain = avro_record("R", ts="long", flow="double", until="long", day="int", id="string")
    schema = avro_record(
        "R",
        ts={"type": "long", "logicalType": "timestamp-millis"},
        flow="double",
        until={"type": "long", "logicalType": "timestamp-millis"},
        day={"type": "int", "logicalType": "date"},
        id={"type": "string", "logicalType": "uuid"},
    )
    schema["fields"][1]["default"] = "none"
    registry.schemas["/schemas/ids/8"] = {"schema": json.dumps(schema)}
    record = {"ts": T0 * 1000, "flow": 1.5, "until": 2**63 - 1, "day": 2**31 - 1, "id": ""}
    payloads = [framed(8, avro_body(plain, each)) for each in (record, record | {"ts": 3 * 10**14})]
    assert listing(decoder(registry).decode(messages(payloads))) == [("k", 0, 1.5, None), "bad_time"]


def test_debeziums_dates_and_decimals_in_avro(registry):
    decimal = avro_record("VariableScaleDecimal", scale="int", value="bytes") | {
        "namespace": "io.debezium.data"
    }
    schema = avro_record(
        "Row",
        ts={"type": "int", "connect.name": "io.debezium.time.Date"},
        flow=["null", decimal],
        pressure="io.debezium.data.VariableScaleDecimal",
    )
    registry.schemas["/schemas/ids/8"] = {"schema": json.dumps(schema)}
    record = {
        "ts": 19675,
        "flow": {"scale": 4, "value": b"\7\x58"},
        "pressure": {"scale": 1, "value": b"\xff"},
    }
    batch = decoder(registry).decode(messages([framed(8, avro_body(schema, record))]))
    assert listing(batch) == [("k", 19675 * 86400 - T0, 0.188, -0.1)]


@pytest.mark.parametrize("make", ["confluent", "karapace", "redpanda"])
def test_protobuf_with_a_reference_and_imports_that_need_none(registry, make):
    imports = ["units.proto", "google/type/latlng.proto", "google/protobuf/api.proto"]
    (units, main), find = proto_files(
        'name: "units.proto" message_type { name: "Bar" field { name: "value" number: 1 type: TYPE_FLOAT } }',
        f"""name: "main.proto" dependency: {json.dumps(imports)} message_type {{ name: "Fix"
            field {{ name: "at" number: 1 type_name: ".google.type.LatLng" }}
            field {{ name: "bar" number: 2 type_name: ".Bar" }} }}""",
    )
    units["text"] = 'syntax = "proto3"; message Bar { float value = 1; }'
    main["text"] = f"""syntax = "proto3"; {"".join(f'import "{name}";' for name in imports)}
        import "confluent/meta.proto";
        message Fix {{
            google.type.LatLng at = 1;
            Bar bar = 2 [(confluent.field_meta) = {{params: [{{key: "unit", value: "bar"}}]}}];
        }}"""
    main["references"] = [{"name": "units.proto", "subject": "u", "version": 1}]
    registry.make, registry.schemas = make, {"/schemas/ids/8": main, "/subjects/u/versions/1": units}
    body = find("Fix")(at={"latitude": 52.5}, bar={"value": 2.5}).SerializeToString()
    batch = decoder(registry, ("at.latitude", "bar.value")).decode(messages([framed(8, b"\0" + body)]))
    assert listing(batch) == [("k", None, 52.5, 2.5)], details(batch)


def test_a_stray_payload_that_looks_like_a_guid_is_refused_by_a_registry_without_guids(registry):
    registry.make = "karapace"
    batch = decoder(registry).decode(messages([b"\1" + bytes(20), framed(1, BODY)]))
    assert listing(batch) == ["undecodable", ROW]


def test_an_account_that_may_read_no_schema_loses_no_record(registry):
    reading, sent = decoder(registry, token="t"), messages([framed(9, BODY), framed(1, BODY)])
    hidden, registry.schemas = registry.schemas, {}
    with pytest.raises(UnavailableError, match="may read them"):
        reading.decode(sent)
    registry.schemas = hidden
    assert listing(reading.decode(sent)) == ["undecodable", ROW]


def test_partitions_share_one_request_to_a_slow_registry_and_do_not_wait_for_it(registry):
    decoders, sent = [decoder(registry, patience=0) for _ in range(20)], messages([framed(1, BODY)])
    registry.is_answering.clear()
    for each in decoders:
        with pytest.raises(UnavailableError, match="slow to answer"):
            each.decode(sent)
    assert len(wait_for(lambda: registry.requests)) == 1
    registry.is_answering.set()

    def decoded():
        with suppress(UnavailableError):
            return listing(decoders[0].decode(sent))

    assert wait_for(decoded) == [ROW]
