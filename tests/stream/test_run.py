import base64
import json
import logging
import signal

import numpy as np

from monitor.core.types import Status
from monitor.state.snapshot import unseal_partition
from tests.support.broker import free_port
from tests.support.rig import START, by_key, get, readings, wait_for

KEYS = [f"pump-{number}" for number in range(6)]


def test_the_topic_gets_the_scores_that_the_file_gets_across_a_restart(make_rig, client):
    rig = make_rig(3, kafka={"client": client})
    records = readings(KEYS, 400, faults=range(200, 230))
    # The restart falls inside the incidents.
    for part in (records[: 210 * 6], records[210 * 6 :]):
        rig.send(part)
        rig.catch_up()

    assert by_key(rig.read("scores")) == by_key(rig.score(records))
    alerts = [alert for alert in rig.read("alerts") if alert["key"] == "pump-0" and alert["score"] > 10]
    assert alerts[0]["status"] == "firing"
    assert alerts[0]["started_at"] == "2023-11-14T22:16:40Z"
    assert alerts[0]["features"][0]["name"] == "b"
    assert alerts[0]["source"]["topic"] == rig.topic
    own = [alert["status"] for alert in rig.read("alerts") if alert["id"] == alerts[0]["id"]]
    assert own == ["firing", "resolved"]


def test_bad_records_become_dead_letters_and_stop_nothing(make_rig, client):
    rig = make_rig(kafka={"client": client})
    bad = [b'{"a": 1,', b"\xff\xfe\x00", b'{"ts": 1, "a": [1], "b": [1], "c": [1]}', b"[" * 100_000, b""]
    huge = b"1" * 700_000
    good = readings(["k"], 4)
    gaps = b'{"ts": 1700000009, "a": null, "b": NaN, "c": 1}'
    rig.send([*good[:2], *((b"k", value) for value in bad), (b"k", None), (b"k", gaps), *good[2:]])
    rig.configure(records={"limits": {"payload_bytes": 600_000}})
    rig.send([(b"k", huge)])

    tally = rig.catch_up().vitals.tally

    letters = rig.read("dead-letters")
    assert [letter["source"]["offset"] for letter in letters] == [2, 3, 4, 5, 6, 11]
    assert [base64.b64decode(letter["value_base64"]) for letter in letters[:5]] == bad
    assert [letters[index]["reason"] for index in (0, 2, 5)] == ["undecodable", "bad_value", "too_large"]
    assert letters[2]["detail"].startswith("a")
    assert (letters[5]["truncated"], letters[5]["size"]) == (True, 700_000)
    assert (tally.records[Status.WARMING], tally.records[Status.TOMBSTONE], tally.records.sum()) == (5, 1, 12)
    assert [row["offset"] for row in rig.read("scores")] == list(range(12))


def test_a_backlog_is_cut_into_transactions_of_a_bounded_size(make_rig, monkeypatch):
    monkeypatch.setattr("monitor.stream.runtime.outbox._MOST_MESSAGES", 300)
    monkeypatch.setattr("monitor.stream.client.port.POLL_RECORDS", 100)
    rig = make_rig()
    rig.catch_up()
    rig.send(readings(KEYS, 500))
    # From here on, nothing but a full outbox commits.
    monkeypatch.setattr("monitor.stream.runtime.commit._LEAST_INTERVAL", 60.0)
    with rig.running():
        rig.wait(lambda: len(rig.read("scores")) > 2600)
    reached = [unseal_partition(value, 0).offset(0) for key, value in rig.raw("state") if key == b"p"]
    assert reached[-1] > 2600
    assert max(np.diff(reached)) < 400


def test_each_partition_has_its_own_cap_on_keys(make_rig):
    rig = make_rig(2, keys={"max": 2})
    rig.send(readings(["a", "b", "c"], 1), partition=0)
    rig.send(readings(["d", "e"], 1), partition=1)
    rig.catch_up()
    statuses = {row["key"]: row["status"] for row in rig.read("scores")}
    assert statuses == dict.fromkeys("abde", "warming") | {"c": "too_many_keys"}
    assert [letter["reason"] for letter in rig.read("dead-letters")] == ["too_many_keys"]


def test_a_full_worker_says_so_once_and_keeps_scoring_its_keys(make_rig, monkeypatch):
    rig = make_rig(keys={"memory": "1MiB"})
    rig.send(readings(KEYS, 60))
    for wave in range(2):
        rig.send(readings([f"stray-{wave}-{number}" for number in range(500)], 1))
        rig.send(readings(KEYS, 1, first=60 + wave))
        rig.catch_up()
    assert [row["status"] for row in rig.read("scores")[-6:]] == ["scored"] * 6
    assert "keys.memory" in rig.read("dead-letters")[0]["detail"]

    monkeypatch.setattr("monitor.stream.runtime.refusals._CALM", 0)
    with rig.running():
        rig.wait(lambda: rig.read("alerts")[-1]["status"] == "resolved")
    fired, resolved = (alert for alert in rig.read("alerts") if alert["key"] == "*")
    assert (fired["reason"], resolved["id"]) == ("too_many_keys", fired["id"])


def test_a_half_built_row_closes_when_nothing_more_comes(make_rig):
    rig = make_rig(records={"tag": {"name": "sensor"}, "assemble": {"window": "1s"}})
    rig.send({"machine": "k", "ts": START, "sensor": name, "value": 1} for name in "ab")
    with rig.running():
        (row,) = rig.wait(lambda: rig.read("scores"))
    assert (row["key"], row["status"]) == ("k", "warming")


def test_features_are_chosen_from_many_records_and_then_kept(make_rig, caplog):
    caplog.set_level(logging.INFO, "monitor")
    rig = make_rig(records={"features": None})
    with rig.running() as registry:
        rig.wait(lambda: "Waiting for records" in caplog.text)
        rig.send([{"machine": "k", "ts": 1, "firmware": 7}, *readings(["k"], 60)])
        rig.wait(rig.is_caught_up)
        assert registry.shares[0].view.features == ("a", "b", "c")
    assert "Features: 'a', 'b', 'c'" in caplog.text

    rig.send([record | {"d": 1.0} for record in readings(["k"], 500, first=60)])
    rig.catch_up()
    assert rig.read("scores")[61]["status"] == "scored"


def test_latest_skips_history_once_and_never_again(make_rig):
    rig = make_rig(kafka={"start": "latest"})
    rig.send(readings(["k"], 10))
    rig.catch_up()
    rig.send(readings(["k"], 5, first=10))
    rig.catch_up()
    assert [row["offset"] for row in rig.read("scores")] == [10, 11, 12, 13, 14]


def test_a_topic_of_something_else_gets_one_message(make_rig, caplog):
    rig = make_rig()
    rig.send([(b"k", b"\x00\x01 not JSON")] * 100)
    rig.catch_up()
    assert caplog.text.count("Nothing in") == caplog.text.count("Rejected") == 1
    assert "100 undecodable" in caplog.text

    rig = make_rig(records={"features": None})
    rig.send([(b"k", b"\x00\x01 not JSON")] * 100)
    assert "none of the first 100 records" in rig.refusal()


def test_a_wrong_topic_or_address_gets_one_line(make_rig, client):
    wrong_topic = make_rig(kafka={"topic": "no-such-topic", "client": client})
    wrong_port = make_rig(kafka={"bootstrap_servers": f"127.0.0.1:{free_port()}", "client": client})
    processes = wrong_topic.spawn(), wrong_port.spawn()
    for process, words in zip(processes, ("no topic 'no-such-topic'", "cannot reach Kafka at"), strict=True):
        assert process.wait(90) == 1
        _serving, message = process.log.read_text().splitlines()
        assert message.startswith("error: ")
        assert words in message
    assert not wrong_topic.admin.describe("no-such-topic")


def test_sigterm_commits_and_exits_cleanly(make_rig):
    rig = make_rig()
    process = rig.spawn("--log-json")
    wait_for(lambda: get(process, "/readyz")[0] == 200)
    rig.send(readings(["k"], 100))
    wait_for(lambda: 'key="k"' in get(process, "/metrics")[1])
    process.send_signal(signal.SIGTERM)

    assert process.wait(60) == 0
    assert len(rig.read("scores")) == 100
    assert json.loads(process.log.read_text().splitlines()[-1])["message"] == "Stopped."
