"""The log's reader and its index, on entries made to order."""

import uuid
from contextlib import closing
from types import SimpleNamespace

import pytest

from monitor.config.settings import Settings
from monitor.core.entries import Evidence, SensorEvidence, encode_entry
from monitor.stream.client.connect import connect
from monitor.stream.incidents import indexer
from monitor.stream.incidents.log import IncidentLog
from tests.support.registries import alert, entry, eventually, resolved

EVIDENCE = Evidence([1, None], [0.5, 7.5], [SensorEvidence("flow", [32.1, 21.4], [32.0, None])], 1)


@pytest.fixture
def rig(bootstrap, client, monkeypatch):
    monkeypatch.setattr(indexer, "BLOCK_OFFSETS", 16)
    name = f"log-{uuid.uuid4().hex[:8]}"
    settings = Settings(name=name, kafka={"bootstrap_servers": bootstrap, "topic": "none", "client": client})
    kafka = connect(settings.kafka)
    with closing(kafka.admin()) as admin, closing(kafka.writer()) as writer:
        log = IncidentLog(settings, kafka, admin)
        for topic, _ in (log.tp, log.index_tp):
            admin.create(topic, 1, 1, {})
            eventually(lambda topic=topic: admin.describe(topic))

        def publish(keys, change=lambda firing: firing):
            entries = [entry(change(alert(str(key), monitor=name)), evidence=EVIDENCE) for key in keys]
            writer.write((*log.tp, None, encode_entry(each)) for each in entries)
            return entries

        def index_until(offset):
            with indexer.Indexer(settings, kafka, lambda: True):
                eventually(lambda: any(block.stop == offset for block in log.extent()[1]))

        yield SimpleNamespace(log=log, writer=writer, publish=publish, index_until=index_until)


def test_the_index_gives_what_the_log_gives_even_if_it_is_behind_or_spoiled(rig, monkeypatch):
    rig.publish(range(40))
    ended = rig.publish(range(0, 40, 2), lambda firing: resolved(firing, ended_at=firing.started_at))
    unindexed = rig.log.incidents()
    assert (len(unindexed[0]), sum(it.is_open for it in unindexed[0].values()), unindexed[1]) == (40, 20, 60)
    rig.writer.write([(*rig.log.index_tp, None, b"junk")])
    rig.index_until(48)
    assert rig.log.incidents() == unindexed
    assert set(rig.log.incidents(lambda it: it.is_open)[0]) == {f"p-{key}" for key in range(1, 40, 2)}
    assert rig.log.incident("p-2") == ended[1]
    assert rig.log.incident("p-40") is None

    rig.publish(range(40, 50))
    rig.index_until(64)
    read, through_the_log = [], rig.log._read
    monkeypatch.setattr(rig.log, "_read", lambda offsets: read.extend(offsets) or through_the_log(offsets))
    assert len(rig.log.incidents()[0]) == 50
    assert read == list(range(64, 70))


def test_following_goes_on_where_the_list_ended(rig):
    rig.publish(["before"])
    with closing(rig.log.follow(rig.log.incidents()[1], 0.05)) as news:
        rig.publish(["after"])
        listings, offset = next(each for each in news if each[0])
    assert ([it.key for it in listings], offset) == (["after"], 2)
