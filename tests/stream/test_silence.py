import time

from tests.support.rig import START, readings

KEYS = ["k0", "k1", "k2", "k3"]


def beat(rig, keys, seconds, **options):
    """Send each key's record five times a second."""
    for _ in range(5 * seconds):
        rig.row = getattr(rig, "row", 0) + 1
        rig.send(readings(keys, 1, first=rig.row, **options))
        time.sleep(0.2)


def news(rig, kind="silence"):
    return [(alert["key"], alert["status"]) for alert in rig.read("alerts") if alert["kind"] == kind]


def test_one_silent_key_alerts_and_a_silent_topic_alerts_once(make_rig):
    rig = make_rig(2, keys={"silence_after": "4s"}, detector={"warmup": 20})
    with rig.running() as registry:
        rig.wait(lambda: registry.vitals.commits)
        rig.send(readings(KEYS, 60))
        rig.row = 60
        beat(rig, KEYS, 6)
        beat(rig, ["k0"], 1, shift=1000)
        while not news(rig):
            assert rig.row < 300
            beat(rig, KEYS[1:], 1)
        rig.wait(lambda: len(news(rig)) > 1)
        # The keys' own limits pass too, and the worker judges them.
        overdue_at = time.monotonic() + 2
        rig.wait(lambda: registry.vitals.progress_at > overdue_at)
        beat(rig, KEYS[1:2], 1)
        beat(rig, KEYS[1:], 2)
        assert news(rig) == [("k0", "firing"), ("*", "firing"), ("*", "resolved")]
        assert news(rig, "process").count(("k0", "firing")) > news(rig, "process").count(("k0", "resolved"))
        beat(rig, KEYS, 1)
        rig.wait(lambda: ("k0", "resolved") in news(rig))


def test_a_backlog_after_downtime_pages_for_no_key(make_rig):
    rig = make_rig(2, keys={"silence_after": "3s"}, records={"key": "machine"})
    with rig.running() as registry:
        rig.wait(lambda: registry.vitals.commits)
        beat(rig, KEYS, 3)
    beat(rig, KEYS, 5)
    with rig.running():
        beat(rig, KEYS, 6)
        assert news(rig) == []
        while not news(rig):
            assert rig.row < 300
            beat(rig, KEYS[1:], 1)
    assert news(rig) == [("k0", "firing")]


def test_an_idle_key_expires_with_its_snapshot(make_rig):
    rig = make_rig(keys={"expire_after": "3s", "silence": False})
    with rig.running() as registry:
        beat(rig, KEYS[:2], 1)
        while not registry.vitals.keys_expired:
            assert rig.row < 300
            beat(rig, KEYS[1:2], 1)
        assert list(registry.shares[0].view.overview().keys) == ["k1"]
    assert dict(rig.raw("state"))[b"kk0"] is None


def test_a_machine_with_a_frozen_clock_or_garbage_for_payloads_alerts(make_rig):
    records = {"assemble": {"window": "100ms"}}
    rig = make_rig(2, keys={"silence_after": "2s"}, records=records, detector={"warmup": 10_000})
    rig.send(readings(KEYS, 20))
    rows = iter(range(20, 2000))

    def feed():
        frozen, _, *sound = readings(KEYS, 1, first=next(rows))
        rig.send([frozen | {"ts": START + 19}, (b"k1", b"garbage"), sound[0] | {"a": "ERR"}, sound[1]])

    with rig.running() as registry:
        rig.wait(lambda: feed() or len(news(rig)) >= 2)
        rig.wait(lambda: registry.vitals.tally.bad_readings)
        reasons = {alert["key"]: alert["reason"] for alert in rig.read("alerts") if alert["key"] != "*"}
        assert reasons.pop("k0") in ("unscored_frozen_time", "unscored_late")
        assert reasons == {"k1": "unscored_undecodable"}
        rig.send(readings(KEYS, 3, first=3000))
        rig.wait(lambda: {("k0", "resolved"), ("k1", "resolved")} <= set(news(rig)))
