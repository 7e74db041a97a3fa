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
from monitor.state.snapshot import is_current
from monitor.stream.control.remote import Remote

STORED = json.loads(gzip.decompress(Path(__file__).with_name("format-1.topics.json.gz").read_bytes()))


def on_this_broker(rig, record):
    """Point a partition record at the test's topics, in which only the waiting rows are repartitioned."""
    here = {"topic": rig.topic, "topic_id": rig.admin.describe(rig.topic).id, "repartition_offset": 0}
    body = b"\x01" + msgspec.msgpack.encode(msgspec.msgpack.decode(record[8:]) | here)
    return b"OMS" + struct.pack("<I", zlib.crc32(body)) + body


@pytest.mark.parametrize("route", STORED)
def test_a_released_worker_is_taken_over_with_nothing_lost_or_repeated(make_rig, route):
    stored = STORED[route]
    rig = make_rig(2, **stored["settings"])
    rig.create(state := f"{rig.name}.state", 2, cleanup_policy="compact", max_message_bytes="8000000")
    rig.create(repartition := f"{rig.name}.repartition", 2)
    for partition, key, value in stored["state"]:
        key, value = b64decode(key), b64decode(value)
        rig.writer.write([(state, partition, key, on_this_broker(rig, value) if key == b"p" else value)])
    rig.writer.write((repartition, partition, None, b64decode(it)) for partition, it in stored["repartition"])
    rig.send(stored["records"], partition=lambda row: row % 2)

    with rig.running():
        # The release left each key's last row half-built. Here it closes by the clock.
        rig.wait(lambda: len(rig.read("scores")) >= len(stored["scores after"]) + 4)
        keys = {row["key"]: row for row in Remote(load_settings(rig.config), 30).order("show").rows}

    scores = {(row["key"], row["time"]): row for row in rig.read("scores")}
    assert len(scores) == len(rig.read("scores")) == len(stored["scores after"]) + 4
    for row in stored["scores after"]:
        ours = scores[row["key"], row["time"]]
        assert (ours["status"], ours["score"]) == (row["status"], pytest.approx(row["score"], rel=1e-7))
    assert {row["records"] for row in keys.values()} == {151}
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
