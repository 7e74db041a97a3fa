import json
import logging

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.core.errors import MonitorError
from monitor.core.types import Status
from monitor.records.decoder import Decoder, choose_features
from tests.records.helpers import T0, decode, details, example, listing, messages, settings_of
from tests.records.test_payloads import SAMPLES, change, metric

XY = {"features": ["x", "y"]}
seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)


def test_nested_dotted_and_listed_fields():
    payloads = [{"a": {"b": 1}, "v": [5, 6]}, {"a.b": 2, "v": [7]}, [{"a": {"b": 3}}, {"v": [0, 4]}]]
    batch = decode({"features": ["a.b", "v.1"]}, payloads)
    assert [row[2:] for row in listing(batch)] == [(1, 6), (2, None), (3, None), (None, 4)]
    assert (batch.position.tolist(), batch.index.tolist()) == ([0, 1, 2, 2], [0, 0, 0, 1])


@pytest.mark.parametrize("value", ["null", "NaN", "Infinity", "-Infinity", "1e999", '"N/A"', '""', '"nan"'])
def test_what_is_not_a_finite_number_is_missing(value):
    assert listing(decode(XY, [b'{"x": %s, "y": 2}' % value.encode()])) == [("k", None, None, 2)]


def test_booleans_and_numbers_in_strings():
    got = listing(decode(XY, [{"x": True, "y": " 2.5"}, {"x": "off", "y": "1e3"}]))
    assert got == [("k", None, 1, 2.5), ("k", None, 0, 1000)]


@pytest.mark.parametrize(
    "time",
    [T0, float(T0), str(T0), T0 * 10**3, T0 * 10**6, T0 * 10**9,
     "2023-11-14T22:13:20Z", "2023-11-14 22:13:20",
     "2023-11-14T23:13:20.0000000+01:00", "14.11.2023 22:13:20", "11/14/2023 10:13:20 PM",
     "Tue, 14 Nov 2023 22:13:20 GMT"],
)  # fmt: skip
def test_every_spelling_of_a_time_gives_the_same_instant(time):
    assert listing(decode(XY | {"time": "t"}, [{"t": time, "x": 1, "y": 2}])) == [("k", 0, 1, 2)]


@pytest.mark.parametrize(("lag", "hour"), [(5, 0), (3605, 1), (86_400, 0)])
def test_the_kafka_timestamp_tells_which_of_two_equal_local_times_is_meant(lag, hour):
    first, given = 1_698_539_400, XY | {"time": "t", "timezone": "Europe/Berlin"}
    batch = decode(given, [{"t": "2023-10-29 02:30:00"}], arrived_ms=1000 * (first + lag))
    assert listing(batch)[0][1] == first + 3600 * hour - T0


def test_each_time_in_a_batch_has_its_own_unit():
    payloads = [{"t": T0 * 10**power} for power in (0, 3, 6, 9)]
    assert [row[1] for row in listing(decode(XY | {"time": "t"}, payloads))] == [0] * 4


@pytest.mark.parametrize(("zone", "local"), [("UTC", 0), ("Europe/Berlin", -3600)])
def test_times_with_and_without_a_zone_read_the_same_alone_and_together(zone, local):
    times = {"2023-11-14T22:13:20.5Z": 0.5, "2023-11-14 22:13:20": local, "2023-11-15T00:13:21+02:00": 1}
    for some in ([*times], [*times][1:], [*times][1:2], [*times][::2]):
        rows = listing(decode(XY | {"time": "t", "timezone": zone}, [{"t": time} for time in some]))
        assert [row[1] for row in rows] == [times[time] for time in some]


@pytest.mark.parametrize(
    ("payload", "status", "cause"),
    [
        (b'{"x": 1', "undecodable", "not JSON"),
        (b"", "undecodable", "not JSON"),
        (b'{"x": 1}{"x": 2}', "undecodable", "not JSON"),
        (b'{"x": 1, "z": "\xff"}', "undecodable", "not JSON"),
        (b"7", "undecodable", "expected an object"),
        (b"[" * 100_000, "too_deep", "records.limits.nesting"),
        (b'{"z":' + b"[" * 32 + b"]" * 32 + b"}", "too_deep", "records.limits.nesting"),
        ({"z": "a" * (1 << 20)}, "too_large", "records.limits.payload_bytes"),
        ([{}] * 20_001, "too_large", "records.limits.rows_per_message"),
        ({"id": "a", "y": "high"}, "bad_value", "y: expected a number, got 'high'"),
        ({"id": "a", "x": [1]}, "bad_value", "x: expected a number, got a list"),
        ({"x": 1}, "bad_key", "id: the key is missing"),
        ({"id": "a" * 257}, "bad_key", "records.limits.key_length"),
        ({"id": "a", "t": "soon"}, "bad_time", "t: got 'soon'"),
        ({"id": "a", "t": "01/02/2024 10:00"}, "bad_time", "records.day_first"),
        ({"id": "a", "t": 10**30}, "bad_time", "t: "),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_refused_with_its_cause_and_harms_no_other(payload, status, cause):
    good = {"id": 7, "t": T0, "x": 1, "y": 2}
    batch = decode(XY | {"key": "id", "time": "t"}, [good, payload, good], first=10)
    assert listing(batch) == [("7", 0, 1, 2), status, ("7", 0, 1, 2)]
    assert [each.position for each in batch.rejections] == [11]
    assert cause in details(batch)[0]


def test_features_are_chosen_by_most_records_in_an_order_of_their_own(caplog):
    usual = {"x10": 1, "ts": T0, "x2": "2", "name": "a", "on": True, "n": {"z": 3}}
    sample = [messages([{"odd": 1, "x2": "oops"}, b"{", *[usual] * 30])]
    with caplog.at_level(logging.INFO, "monitor"):
        assert choose_features(settings_of({}), sample) == ["n.z", "x2", "x10"]
    assert "'odd' (in too few records)" in caplog.text


def test_too_many_features_and_unreadable_topics_get_one_message():
    with pytest.raises(MonitorError, match="limit of 256"):
        choose_features(settings_of({}), [messages([{f"x{at}": 1 for at in range(257)}])])
    with pytest.raises(MonitorError, match="format: registry"):
        choose_features(settings_of({}), [messages([b"\0\0\0\0\1abc"] * 3)])


NAMES = """x y a id t n v q bn bt bv name fields tags unit flow metrics timestamp values Messages Payload
    Value StatusCode schema payload op after source type field items scale value""".split()  # noqa: SIM905
LEAVES = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.sampled_from(NAMES)
)
DOCUMENTS = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(NAMES), inner),
    max_leaves=8,
)
GOOD = {
    "influx": b"pump,unit=a flow=1",
    "telegraf-json": metric(0, flow=1),
    "debezium": change("c", {"unit": "a", "flow": "B1g="}),
    **{name: SAMPLES[name] for name in ("telegraf-opcua", "umh", "kepware", "opcua-pubsub", "senml")},
}


def _mutations(document):
    """Yield functions that put a value in place of each part of a document."""
    yield lambda value: value
    members = (
        document.items()
        if isinstance(document, dict)
        else enumerate(document)
        if isinstance(document, list)
        else ()
    )
    for name, member in members:
        for put in _mutations(member):

            def replaced(value, name=name, put=put):
                copy = document.copy()
                copy[name] = put(value)
                return copy

            yield replaced


@pytest.mark.parametrize("name", GOOD)
def test_no_payload_crashes_a_decoder_or_shifts_a_row(name):
    decoder, good, key = Decoder(example(f"payloads/{name}")), GOOD[name], b"umh.v1.a._historian.flow"
    expected, whole = listing(decoder.decode(messages([good], key))), messages([good]).values[0]
    assert isinstance(expected[0], tuple)
    places = st.integers(0, len(whole))
    spliced = st.builds(
        lambda at, new, end: whole[:at] + new + whole[end:], places, st.binary(max_size=3), places
    )
    mutated = st.builds(lambda put, value: put(value), st.sampled_from(list(_mutations(good))), DOCUMENTS)

    @seeded
    @given(st.lists(st.binary() | spliced | mutated, max_size=4))
    def check(junk):
        batch = decoder.decode(messages([each for bad in junk for each in (bad, good)], key))
        assert listing(batch.take(batch.position % 2 == 1)) == expected * len(junk)
        assert np.bincount(batch.position, batch.weight).tolist() == [1] * (2 * len(junk))
        assert len(batch.rejections) == (batch.status >= Status.UNDECODABLE).sum()
        assert not np.isinf(batch.values).any()

    check()


@seeded
@given(
    st.lists(
        st.dictionaries(st.sampled_from(["x", "a", "a.x", "id", "t"]), st.floats() | DOCUMENTS), max_size=4
    )
)
def test_a_record_reads_the_same_whatever_else_is_in_its_batch(documents):
    """A broken neighbour sends the batch the general way, so this compares it with the short way."""
    decoder = Decoder(settings_of({"features": ["x", "a.x"], "time": "t"}))
    payloads = [json.dumps(each).encode() for each in documents]
    alone = [row for payload in payloads for row in listing(decoder.decode(messages([payload])))]
    assert listing(decoder.decode(messages([*payloads, b"{"])))[:-1] == alone
