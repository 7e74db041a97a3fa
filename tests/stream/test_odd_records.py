"""One record never stops a worker or a partition, whatever the settings. ODD_SEEDS=200 runs more of them."""

import json
import os
import random
from contextlib import closing

import pytest

from monitor.stream.runtime import commit
from tests.records.helpers import T0
from tests.support.rig import Rig

SEEDS = int(os.environ.get("ODD_SEEDS", 6))
OPTIONS = {
    "key": ["machine", "{site}/{machine}"],
    "assemble": [{"window": "1s"}, {"window": "500ms", "aggregate": "mean", "lateness": "500ms"}],
    "where": [{"site": "n*"}],
    "quality": [{"field": "quality"}],
    "valid": [{"a": {"min": -5, "max": 5}}],
    "drop_duplicates": [True],
    "derive": [{"c": "rate(a)"}, {"c": "angle(a)"}, {"c": "log(a) / b ^ a"}],
    "mode": [{"field": "gear"}, {"field": "a", "bins": [0]}, {"time": "hour"}],
    "running": [{"when": "b > -9 or gear == 'on'"}, {"when": "b > -9", "settle": "1s"}],
    "labels": [["site"], {"what": "{gear}-{sensor}"}],
    "sample": ["1s", "2 records"],
}
ODD_VALUES = [
    *(
        None,
        True,
        0,
        -1,
        1e308,
        -1e308,
        5e-324,
        10**400,
        2**63,
        float("nan"),
        float("inf"),
        T0 * 1000,
        T0 - 9999,
    ),
    *("", " ", "ERR", "*", "\0", "\ud800", "é\n=1", "x" * 5000, "1,5", "9999-12-31T23:59:59Z", "0001-01-01"),
    *([], [[1]], {}, {"a": 1}),
]
ODD_PAYLOADS = [
    *(
        None,
        b"",
        b" ",
        b"\xff\xfe",
        b"\0\0\0\0\1x",
        b"null",
        b"1",
        b'"a"',
        b"[]",
        b"{}",
        b"[1, null, {}]",
        b'{"a": 1',
    ),
    *(b"[" * 5000, b'{"a":' * 100 + b"1" + b"}" * 100, b"\xff" * 900_000, b"[" + b"1," * 15_000 + b"1]"),
]
ODD_KEYS = [None, b"", b"*", b"\xff", b"\0", b"k" * 100_000]


def settings(rng):
    records = {name: rng.choice(choices) for name, choices in OPTIONS.items() if rng.random() < 0.45}
    if "assemble" in records and rng.random() < 0.4:
        records["tag"] = {"name": "sensor"}
    return records


def sound(rng, machine, second):
    values = {name: rng.gauss(2, 1) for name in ("a", "b", "c", "value")}
    about = {"machine": machine, "site": "north", "gear": "on", "quality": "good", "ts": T0 + second}
    return about | values | {"sensor": "abc"[second % 3]}


def message(rng, second):
    record = sound(rng, f"m{rng.randrange(3)}", second)
    key, kind = record["machine"].encode(), rng.random()
    if kind < 0.08:
        return key, rng.choice(ODD_PAYLOADS)
    if kind < 0.12:
        key = rng.choice(ODD_KEYS)
    elif kind < 0.35:
        record[rng.choice(list(record))] = rng.choice(ODD_VALUES)
    elif kind < 0.4:
        del record[rng.choice(list(record))]
    return key, json.dumps([record, record] if kind > 0.95 else record).encode()


@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_record_is_counted_once_and_those_after_it_are_scored(bootstrap, tmp_path, seed):
    rng = random.Random(seed)
    kafka = {"client": rng.choice(["kafka-python", "confluent"])}
    sections = {"records": settings(rng), "detector": {"warmup": 20}, "kafka": kafka}
    last = [sound(rng, "last", second) for second in range(600, 630)]
    with closing(Rig(bootstrap, tmp_path, rng.choice([1, 2]), **sections)) as rig:
        rig.send([message(rng, second // 2) for second in range(600)])
        counted = rig.catch_up().vitals.tally.records.sum()
        rig.send([message(rng, second // 2) for second in range(600, 900)] + last)
        with rig.running() as registry:
            rig.wait(lambda: counted + registry.vitals.tally.records.sum() >= 930 and rig.is_caught_up())
        assert counted + registry.vitals.tally.records.sum() == 930
        own = [row["status"] for row in rig.read("scores") if (row["key"] or "").endswith("last")]
        assert {"warming", "scored"} & set(own), own
        assert rig.read("dead-letters")


def test_an_assembled_row_keeps_its_key_beside_records_that_join_none(bootstrap, tmp_path):
    rng = random.Random(0)
    records = [sound(rng, machine, second) for second in range(5) for machine in ("m0", "m1")]
    with closing(Rig(bootstrap, tmp_path, records={"assemble": {"window": "1s"}})) as rig:
        rig.send([(b"m1", None), *records[:8], (b"m0", b"?"), records[0], *records[8:]])
        rig.catch_up()
        scores = rig.raw("scores")
        assert len(scores) >= 8 and all(json.loads(line)["key"] == key.decode() for key, line in scores)
        assert [letter["reason"] for letter in rig.read("dead-letters")] == ["undecodable", "late"]


def test_output_that_outlasts_a_transaction_gets_more_time(bootstrap, tmp_path, monkeypatch):
    monkeypatch.setattr(commit, "_LEAST_TIMEOUT", 1.0)
    monkeypatch.setattr(commit, "_SLOWEST_BYTES_PER_SECOND", 1 << 40)
    with closing(Rig(bootstrap, tmp_path)) as rig:
        rig.send([(b"k", json.dumps([{"a": 1}] * 20_000).encode())] * 2)
        assert rig.catch_up().vitals.tally.records.sum() == 2
