"""Old releases of Apache Kafka, on ZooKeeper. These are slow, so only `make test-old-brokers` runs them."""

from contextlib import closing

import pytest

from tests.support.broker import ZooKeeperBroker
from tests.support.rig import Rig, by_key, readings, wait_for

KEYS = ["k0", "k1", "k2"]
CLIENTS = ["kafka-python", "confluent"]


@pytest.fixture(scope="module", params=["2.8.2", "3.6.2"])
def old(request, java, tmp_path_factory):
    with ZooKeeperBroker(tmp_path_factory.mktemp("old"), request.param) as broker:
        yield broker.bootstrap


@pytest.mark.parametrize("client", CLIENTS)
def test_scores_alerts_restarts_and_ctl_work(old, tmp_path, client):
    records = readings(KEYS, 150, faults=range(100, 150))
    with closing(Rig(old, tmp_path, 2, kafka={"client": client}, records={"key": "machine"})) as rig:
        for part in (records[:200], records[200:]):
            rig.send(part)
            rig.catch_up()
        assert by_key(rig.read("scores", len(records))) == by_key(rig.score(records))
        assert {alert["key"] for alert in rig.read("alerts")} == set(KEYS)
        with rig.running():
            listed = rig.command("ctl", "list", "--config", rig.config)
        assert all(key in listed.stdout for key in KEYS), listed.stderr


@pytest.mark.parametrize("client", CLIENTS)
def test_an_upgrade_that_gives_topics_their_first_ids_is_no_new_topic(java, tmp_path, client):
    with (
        ZooKeeperBroker(tmp_path / "kafka", "2.8.2", {"inter.broker.protocol.version": "2.7"}) as broker,
        closing(Rig(broker.bootstrap, tmp_path, kafka={"client": client})) as rig,
    ):
        assert rig.admin.describe(rig.topic).id == ""
        with rig.running():
            rig.send(readings(KEYS, 10))
            rig.wait(lambda: len(rig.read("scores")) == 30)
            broker.restart_with({"inter.broker.protocol.version": "2.8"})
            wait_for(lambda: (info := rig.admin.describe(rig.topic)) and info.id)
            rig.send(readings(KEYS, 10, first=10))
            rig.wait(lambda: len(rig.read("scores")) == 60)
        rig.send(readings(KEYS, 10, first=20))
        rig.catch_up()
        assert [row["offset"] for row in rig.read("scores", 90)] == list(range(90))
