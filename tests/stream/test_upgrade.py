"""Take over from a worker of release 0.1.0, which wrote `format-1.topics.json.gz`. Never write it again.

It was stopped inside two incidents, with a pin, a mute, an `accept` to undo, and a half-built row for each
key. On the repartitioned route, rows were still waiting in the repartition topic.
"""

import gzip
import json
import struct
import zlib
from base64 import b64decode
from collections import Counter
from pathlib import Path

import msgspec
import pytest

from monitor.config.settings import load_settings
from monitor.export.scores import json_lines, score_table
from monitor.pipeline.pipeline import Pipeline
from monitor.state.snapshot import is_current, unseal_key
from monitor.state.topic import key_of
from monitor.stream.control.remote import Remote
from tests.records.helpers import decode
from tests.support.rig import readings

STORED = json.loads(gzip.decompress(Path(__file__).with_name("format-1.topics.json.gz").read_bytes()))
_RECORDS_IN_SNAPSHOTS = 644


def on_this_broker(rig, record):
    """Point a partition record at the test's topics, in which only the waiting rows are repartitioned."""
    here = {"topic": rig.topic, "topic_id": rig.admin.describe(rig.topic).id, "repartition_offset": 0}
    body = b"\x01" + msgspec.msgpack.encode(msgspec.msgpack.decode(record[8:]) | here)
    return b"OMS" + struct.pack("<I", zlib.crc32(body)) + body


def scores_without_kafka(rig, stored):
    """Today's detector has scores of its own. Go on from the stored snapshots in one pipeline to get them."""
    settings = load_settings(rig.config)
    pipeline = Pipeline(settings.name, settings.records, settings.detector)
    for _, name, value in stored["state"]:
        if (name := b64decode(name)) != b"p":
            pipeline.restore(key_of(name), unseal_key(b64decode(value), key_of(name), pipeline.shape))
    records = stored["records"][_RECORDS_IN_SNAPSHOTS:]
    batch = decode(settings.records, records, keys=[record["machine"].encode() for record in records])
    results = pipeline.process(batch), pipeline.finish()
    rows = (json.loads(line) for result in results for line in json_lines(score_table(result, "kafka")))
    return {(row["key"], row["time"]): row["score"] for row in rows}


@pytest.mark.parametrize("route", STORED)
def test_a_released_worker_is_taken_over_with_nothing_lost_or_repeated(make_rig, route):
    # More healthy records follow, enough for the incidents to resolve.
    more = readings(["faulty", "muted", "pinned", "undone"], 200, first=301)
    stored = STORED[route] | {"records": STORED[route]["records"] + more}
    expected = len(stored["scores after"]) + len(more) // 2 + 4
    rig = make_rig(2, **stored["settings"])
    rig.create(state := f"{rig.name}.state", 2, cleanup_policy="compact", max_message_bytes="8000000")
    rig.create(repartition := f"{rig.name}.repartition", 2)
    for partition, key, value in stored["state"]:
        key, value = b64decode(key), b64decode(value)
        rig.writer.write([(state, partition, key, on_this_broker(rig, value) if key == b"p" else value)])
    rig.writer.write((repartition, partition, None, b64decode(it)) for partition, it in stored["repartition"])
    rig.send(stored["records"], partition=lambda row: row % 2)

    with rig.running():
        # Each key's last row closes by the clock.
        rig.wait(lambda: len(rig.read("scores")) >= expected)
        keys = {row["key"]: row for row in Remote(load_settings(rig.config), 30).order("show").rows}

    scores = {(row["key"], row["time"]): row for row in rig.read("scores")}
    assert len(scores) == len(rig.read("scores")) == expected
    for row in stored["scores after"]:
        ours = scores[row["key"], row["time"]]
        assert ours["status"] == row["status"]
    assert {name: row["score"] for name, row in scores.items()} == scores_without_kafka(rig, stored)
    assert {row["records"] for row in keys.values()} == {251}
    assert (keys["pinned"]["state"], keys["undone"]["can_undo"]) == ("pinned", True)
    assert keys["muted"]["muted_until"].startswith("2096")

    alerts = stored["alerts"] + rig.read("alerts")
    fired, resolved = (
        Counter(it["id"] for it in alerts if it["status"] == s) for s in ("firing", "resolved")
    )
    still_open = Counter(incident["id"] for row in keys.values() for incident in row["incidents"])
    assert set(fired.values()) == {1}
    assert fired == resolved + still_open
    assert resolved.keys() & {alert["id"] for alert in stored["alerts"]}
    entries = rig.read("incidents")
    was_open = {it["id"] for it in stored["alerts"]} - {it["id"] for it in stored["alerts"] if it["ended_at"]}
    assert {it["id"] for it in entries if it["change"] == "carried_over" and not it["notify"]} == was_open
    latest = {entry["id"]: entry["status"] for entry in entries}
    assert {name for name, status in latest.items() if status == "firing"} == still_open.keys()
    assert all(map(is_current, filter(None, dict(rig.raw("state")).values())))
