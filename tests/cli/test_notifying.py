"""The notifier between a real broker and receivers that come and go."""

import time
import uuid
from contextlib import closing
from dataclasses import replace

import pytest

from monitor.cli.notifying import notifying
from monitor.config.settings import Settings
from monitor.core.alert_json import encode_alert
from monitor.export.registry import StatusRegistry
from monitor.stream import alert_feed
from monitor.stream.client.connect import connect
from tests.support.receiver import Receiver
from tests.support.registries import alert, eventually, resolved


class Rig:
    def __init__(self, bootstrap, client, hook):
        self.name, self.hook = f"notify-{uuid.uuid4().hex[:8]}", hook
        self.topic = f"{self.name}.alerts"
        self._kafka = {"bootstrap_servers": bootstrap, "topic": "unused", "client": client}
        self.client = connect(Settings(name=self.name, kafka=self._kafka).kafka)
        with closing(self.client.admin()) as admin:
            admin.create(self.topic, 2, 1, {})

    def notifier(self, **receivers):
        webhook = {"url": self.hook.url, "group_wait": "0s", "group_interval": "0s"}
        settings = Settings(name=self.name, kafka=self._kafka, notify={"webhook": webhook} | receivers)
        self.registry = StatusRegistry(self.name, settings.http)
        return notifying(settings, self.registry)

    def publish(self, *alerts, raw=()):
        values = [*raw, *(encode_alert(replace(each, monitor=self.name)) for each in alerts)]
        keys = [*(b"" for _ in raw), *(each.key.encode() for each in alerts)]
        with closing(self.client.writer()) as writer:
            writer.write((self.topic, None, key, value) for key, value in zip(keys, values, strict=True))

    def heard(self, count):
        eventually(lambda: len(self.hook.alerts) >= count)
        return [(each["key"], each["status"]) for each in self.hook.alerts]


@pytest.fixture
def rig(bootstrap, request):
    with Receiver() as hook:
        yield Rig(bootstrap, getattr(request, "param", "kafka-python"), hook)


@pytest.mark.parametrize("rig", ["kafka-python", "confluent"], indirect=True)
def test_a_restart_repeats_nothing_and_a_dead_receiver_loses_nothing(rig):
    rig.publish(alert("a"))
    with rig.notifier():
        assert rig.heard(1) == [("a", "firing")]
        rig.hook.status = 503
        rig.publish(resolved(alert("a")))
        eventually(lambda: rig.registry.deliveries["webhook"].failing)
    rig.hook.status = 200
    with rig.notifier():
        assert rig.heard(2) == [("a", "firing"), ("a", "resolved")]


def test_a_dead_receiver_does_not_hold_up_the_other_and_catches_up_when_it_is_back(rig):
    with Receiver() as alertmanager, rig.notifier(alertmanager={"urls": alertmanager.url}):
        alertmanager.status = 500
        rig.publish(alert("a"))
        assert rig.heard(1) == [("a", "firing")]
        eventually(lambda: rig.registry.deliveries["alertmanager"].failing)
        alertmanager.status = 200
        assert eventually(lambda: alertmanager.alerts)[0]["labels"]["key"] == "a"
        eventually(lambda: not rig.registry.deliveries["alertmanager"].failing)


def test_other_messages_on_the_topic_are_passed_over(rig, caplog):
    rig.publish(alert(""), raw=[b"{", None, b"[]", encode_alert(alert("of another monitor"))])
    with rig.notifier():
        assert rig.heard(1) == [("", "firing")]
    assert "Skipped 3 messages" in caplog.text


def test_a_new_receiver_is_spared_the_topics_history(rig, monkeypatch):
    rig.publish(alert("old"))
    published_ms = time.time_ns() // 1_000_000
    eventually(lambda: time.time_ns() // 1_000_000 > published_ms + 1)
    monkeypatch.setattr(alert_feed, "FIRST_LOOK_BACK", 0)
    with rig.notifier():
        rig.publish(alert("old", status="resolved"))
        assert rig.heard(1) == [("old", "resolved")]


def test_two_workers_deliver_a_large_backlog_whole_and_each_key_in_order(rig, monkeypatch):
    monkeypatch.setattr(alert_feed, "MOST_WAITING", 100)
    keys = [str(n) for n in range(1500)]
    with rig.notifier():
        rig.publish(*map(alert, keys))
        rig.heard(len(keys))
        with rig.notifier():
            rig.publish(*(resolved(alert(key)) for key in keys))
            eventually(lambda: len(set(rig.heard(0))) == 2 * len(keys))
    assert dict(rig.heard(0)) == dict.fromkeys(keys, "resolved")
