"""Each example in config/payloads reads the payloads that it describes."""

import json

import pytest

from monitor.analysis.profile.shapes import SHAPES, guess_settings
from monitor.records.decoder import choose_features
from tests.records.helpers import CONFIG, T0, build, decode, details, example, listing, messages, settings_of

MS, NS = T0 * 1000, T0 * 10**9
DECIMAL = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "4"}}


def rows(name, payloads, **more):
    return listing(*build(example(f"payloads/{name}"), payloads, **more))


def metric(seconds, name="pump", **fields):
    return {"fields": fields, "name": name, "tags": {"unit": "p1", "rack": "4"}, "timestamp": T0 + seconds}


def frame(second, kind, payload):
    message = {"DataSetWriterId": 7, "MessageType": kind, "Timestamp": f"2023-11-14T22:13:{second}.1234567Z"}
    return {"PublisherId": "plc", "Messages": [message | ({"Payload": payload} if payload else {})]}


def change(op, after, flow=DECIMAL):
    row = {"type": "struct", "fields": [{"type": "string", "field": "unit"}, flow | {"field": "flow"}]}
    schema = {"type": "struct", "fields": [row | {"field": "before"}, row | {"field": "after"}]}
    payload = {"before": None, "after": after, "op": op, "source": {"ts_ms": MS}, "ts_ms": MS + 900}
    return {"schema": schema, "payload": payload}


def test_line_protocol_with_escapes_several_lines_and_no_time():
    payloads = [
        b'pump,unit=p\\ 1\\,a flow=1.5,pressure=2i,note="a \\"b\\", c=d" %d' % NS,
        b"# comment\r\npump,unit=p2 flow=-1e3,pressure=t\r\ncpu,host=a idle=3\npump,unit=p2 pressure=7u %d\n"
        % NS,
        b"cpu,host=a idle=3",
    ]
    assert rows("influx", payloads, arrived_ms=MS + 5000) == [
        ("p 1,a", 0, 1.5, 2), ("p2", 5, -1000, 1), ("p2", 0, None, 7), "filtered",
    ]  # fmt: skip


def test_a_broken_line_spares_the_others_of_its_message():
    batch = decode(example("payloads/influx"), [b"pump,unit=a flow=oops\npump,unit=a flow=2", b"nonsense"])
    assert listing(batch) == ["undecodable", ("a", None, 2, None), "undecodable"]
    assert "flow=oops" in details(batch)[0]
    assert batch.weight.tolist() == [0, 1, 1]


def test_tags_of_line_protocol_are_never_features():
    sample = [messages([b"pump,rack=4 flow=1,on=t %d" % NS] * 3)]
    assert choose_features(settings_of({"format": "influx"}), sample) == ["flow"]


def test_telegraf_json_single_and_batched():
    batched = {"metrics": [metric(1, flow=3), metric(1, "cpu", idle=9), metric(2, flow=4, pressure=5)]}
    got = rows("telegraf-json", [metric(0, flow=1.5, pressure=2), batched], keys=None)
    assert got == [("p1", 0, 1.5, 2), ("p1", 1, 3, None), ("p1", 2, 4, 5)]


def test_telegraf_opcua_takes_a_bad_quality_repeat_for_missing():
    good, bad = "The operation succeeded. StatusGood (0x0)", "StatusBadSensorFailure (0x808C0000)"
    payloads = [
        metric(0, flow=1, Quality="OK (0x0)"), metric(0, pressure=2, Quality=good),
        metric(1, flow=1, Quality=bad), metric(2, pressure=3, Quality=good),
    ]  # fmt: skip
    assert rows("telegraf-opcua", payloads) == [("p1", 0, 1, 2), ("p1", 1, None, 2), ("p1", 2, None, 3)]


def test_umh_takes_asset_and_sensor_from_the_kafka_key():
    tags = ["p1._historian.flow", "p2._historian.flow", "p1._historian.pressure", "p1._historian.other"]
    payloads = [{"value": value, "timestamp_ms": MS + value} for value in (1, 2, 3, 4)]
    got = rows("umh", payloads, keys=[f"umh.v1.acme.{tag}".encode() for tag in tags])
    assert got == ["filtered", ("acme.p2", 0, 2, None), ("acme.p1", 0, 1, 3)]


def test_kepware_with_and_without_quality():
    values = [
        {"id": "c.p1.flow", "v": 1.5, "q": True, "t": MS},
        {"id": "c.p1.pressure", "v": "2", "t": MS + 10},
        {"id": "c.p1.flow", "v": "", "q": False, "t": MS + 1000},
        {"id": "c.p1.flow", "v": 4},
    ]
    got = rows("kepware", [{"timestamp": MS + 2000, "values": values}])
    assert got == [("c.p1", 0, 1.5, 2), ("c.p1", 1, None, 2), ("c.p1", 2, 4, 2)]


def test_opcua_pubsub_holds_values_between_delta_frames():
    old = "2023-11-01T00:00:00.0000000Z"
    payloads = [
        frame(20, "ua-keyframe", {"flow": {"Value": 1, "SourceTimestamp": old}, "pressure": {"Value": 2}}),
        frame(21, "ua-keepalive", None),
        frame(22, "ua-deltaframe", {"flow": {"Value": 3, "StatusCode": {"Code": 0, "Symbol": "Good"}}}),
        frame(23, "ua-deltaframe", {"flow": {"StatusCode": 0x80000000}, "pressure": 5}),
    ]
    got = rows("opcua-pubsub", payloads)
    assert got == ["no_values", ("plc/7", 0, 1, 2), ("plc/7", 2, 3, 2), ("plc/7", 3, None, 5)]


@pytest.mark.parametrize(
    ("reading", "value"),
    [
        ({"Type": 11, "Body": 12.5}, 12.5),
        ({"Value": {"Type": 11, "Body": 12.5}}, 12.5),
        ({"UaType": 11, "Value": 12.5, "Status": {"Code": 0x00960000, "Symbol": "GoodLocalOverride"}}, 12.5),
        ({"Value": 12.5, "Status": {"Code": 0x808C0000}}, None),
        ({"Value": 12.5, "Status": {"Symbol": "UncertainLastUsableValue"}}, None),
        ({"Value": 12.5, "Status": 0x40900000}, None),
        ({"Value": 12.5, "StatusCode": "0x80000000"}, None),
    ],
)
def test_opcua_pubsub_values_and_statuses_in_each_spelling(reading, value):
    got = rows("opcua-pubsub", [frame(20, "ua-keyframe", {"flow": reading, "pressure": 2})])
    assert got == [("plc/7", 0, value, 2)]


def test_opcua_pubsub_in_each_layout_and_with_a_bad_message():
    first, second, third, fourth = (frame(20 + at, "ua-keyframe", {"flow": at}) for at in range(4))
    fourth["Messages"][0]["Status"] = 0x80000000
    payloads = [
        [first, first | {"PublisherId": "other"}],
        second | {"Messages": second["Messages"][0]},
        third["Messages"][0] | {"PublisherId": "plc"},
        fourth,
        {"flow": 1},
    ]
    assert sorted(map(str, rows("opcua-pubsub", payloads))) == [
        "('other/7', 0.0, 0.0, None)", "('plc/7', 0.0, 0.0, None)", "('plc/7', 1.0, 1.0, None)",
        "('plc/7', 2.0, 2.0, None)", "('plc/7', 3.0, None, None)", "undecodable",
    ]  # fmt: skip


@pytest.mark.parametrize("form", ["json", "connect"])
def test_debeziums_flattened_delete_is_not_scored(form):
    payloads = [{"flow": 1, "__deleted": flag} for flag in ("false", "true", True)]
    got = listing(decode({"format": form, "features": ["flow"]}, payloads))
    assert got == [("k", None, 1), "tombstone", "tombstone"]


def test_debeziums_mongodb_document_is_json_in_a_string():
    document = {"_id": {"$oid": "5f"}, "unit": "p1", "flow": {"$numberDecimal": "1.5"}, "pressure": 3}
    assert rows("debezium", [change("c", json.dumps(document))["payload"]]) == [("p1", 0, 1.5, 3)]


def test_debezium_decimals_deletes_and_tombstones():
    variable = {"type": "struct", "name": "io.debezium.data.VariableScaleDecimal"}
    payloads = [
        change("c", {"unit": "p1", "flow": "B1g=", "pressure": 3}),
        change("u", {"unit": "p1", "flow": {"scale": 1, "value": "/w=="}}, variable),
        change("d", None),
        None,
        {"schema": None, "payload": None},
        change("r", {"unit": "p2", "flow": 7.5})["payload"],
    ]
    assert rows("debezium", payloads) == [
        ("p1", 0, 0.188, 3), ("p1", 0, -0.1, None), *["tombstone"] * 3, ("p2", 0, 7.5, None),
    ]  # fmt: skip


@pytest.mark.parametrize("encoded", ["B1g=", "AOTh", "Gg==", {"scale": 2, "value": "B1g="}])
def test_a_decimal_without_its_schema_names_the_connector_setting(encoded):
    batch = decode(example("payloads/debezium"), [change("c", {"unit": "p", "flow": encoded})["payload"]])
    assert listing(batch) == ["bad_value"]
    assert "flow" in details(batch)[0]
    assert "decimal.handling.mode=double" in details(batch)[0]


def test_connect_keys_are_unwrapped():
    keys = [
        {"schema": {"type": "struct"}, "payload": {"site": "n", "id": 7}},
        {"schema": {}, "payload": "p"},
        "q",
    ]
    keys = [*(json.dumps(key).encode() for key in keys), b"plain"]
    batch = decode(
        {"format": "connect", "features": ["x"]}, [{"schema": {}, "payload": {"x": 1}}] * 4, keys=keys
    )
    assert [row[0] for row in listing(batch)] == ["n/7", "p", "q", "plain"]


def test_senml_adds_base_fields_and_resolves_relative_times():
    packs = [
        [{"bn": "p1/", "bt": T0, "bv": 10, "n": "flow", "v": 1.5}, {"n": "pressure", "vb": True},
         {"n": "flow", "t": 1, "v": 2}],
        [{"bn": "p1/"}, {"n": "pressure", "t": -8, "v": 4}],
        [{"n": "flow", "v": "1"}],
    ]  # fmt: skip
    got = rows("senml", packs, arrived_ms=MS + 10_000)
    assert got == [("p1/", 0, 11.5, 1), ("p1/", 1, 12, 1), "undecodable", ("p1/", 2, 12, 4)]


def test_senml_sums_and_fields_that_must_be_understood():
    packs = [
        [{"bn": "p", "bt": T0, "bs": 100, "n": "flow", "s": 5}, {"n": "pressure", "vs": "2.5"}],
        [{"n": "flow", "v": 1, "ext_": 1}],
        [{"n": "flow", "v": 10**400}],
        [{"n": "flow", "t": "now"}],
    ]
    batches = build(example("payloads/senml"), packs)
    assert listing(*batches) == [*["undecodable"] * 3, ("p", 0, 105, 2.5)]
    assert "'ext_'" in details(*batches)[0]
    assert "[0].t" in details(*batches)[2]


SAMPLES = {
    "json": {"flow": 1},
    "influx": b"pump flow=1",
    "connect": change("c", {"flow": "B1g="}),
    "senml": [{"bn": "p", "n": "flow", "v": 1}],
    "telegraf-json": {"metrics": [metric(0, flow=1)]},
    "telegraf-opcua": metric(0, flow=1, Quality="OK (0x0)"),
    "umh": {"value": 1, "timestamp_ms": MS},
    "kepware": {"values": [{"id": "c.d.flow", "v": 1, "t": MS}]},
    "opcua-pubsub": frame(20, "ua-keyframe", {"flow": {"Value": 1}}),
}


@pytest.mark.parametrize("shape", SAMPLES)
def test_each_shape_is_recognised_and_its_guess_finds_the_feature(shape):
    sample = [messages([b"\xff junk", *[SAMPLES[shape]] * 3], keys=b"umh.v1.a._historian.flow")]
    assert (guess := guess_settings(sample)) == SHAPES[shape]
    assert choose_features(settings_of(guess), sample) == ["flow"]


@pytest.mark.parametrize("path", sorted(CONFIG.glob("payloads/*.yaml")), ids=lambda path: path.stem)
def test_each_example_loads(path):
    assert example(f"payloads/{path.stem}").features == ("flow", "pressure")
