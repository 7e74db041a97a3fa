"""The notifier between a real broker and receivers that come and go."""

import json
import time
import uuid
from contextlib import closing
from dataclasses import replace

import pytest
from kafka import KafkaAdminClient, OffsetAndMetadata, TopicPartition

from monitor.cli.notifying import notifying
from monitor.config.settings import Settings
from monitor.core.alert_json import alert_fields, encode_alert
from monitor.core.entries import encode_entry
from monitor.core.types import SECOND
from monitor.export.registry import StatusRegistry
from monitor.notify import dispatcher, summary
from monitor.stream.client.connect import connect
from monitor.stream.incidents import feed
from tests.support.receiver import Receiver
from tests.support.registries import alert, entry, eventually, resolved


class Rig:
    def __init__(self, bootstrap, client, hook):
        self.name, self.hook, self.bootstrap = f"notify-{uuid.uuid4().hex[:8]}", hook, bootstrap
        self._kafka = {"bootstrap_servers": bootstrap, "topic": "unused", "client": client}
        self.client = connect(Settings(name=self.name, kafka=self._kafka).kafka)
        with closing(self.client.admin()) as admin:
            for topic in (f"{self.name}.incidents", f"{self.name}.alerts"):
                admin.create(topic, 1, 1, {})
                eventually(lambda topic=topic: admin.describe(topic))

    def notifier(self, **receivers):
        webhook = {"url": self.hook.url, "group_wait": "0s", "group_interval": "0s"}
        settings = Settings(name=self.name, kafka=self._kafka, notify={"webhook": webhook} | receivers)
        self.registry = StatusRegistry(self.name, settings.http)
        return notifying(settings, self.registry)

    def alert(self, key, **changes):
        return alert(key, monitor=self.name, **changes)

    def publish(self, *alerts, age=0, **changes):
        at = time.time_ns() - age * SECOND
        self.write("incidents", [encode_entry(entry(each, at, **changes)) for each in alerts])

    def write(self, suffix, values):
        with closing(self.client.writer()) as writer:
            writer.write((f"{self.name}.{suffix}", 0, b"", value) for value in values)

    def heard(self, count):
        eventually(lambda: len(self.hook.alerts) >= count)
        return [(each["key"], each["status"]) for each in self.hook.alerts]


@pytest.fixture
def rig(bootstrap, request):
    with Receiver() as hook:
        yield Rig(bootstrap, getattr(request, "param", "kafka-python"), hook)


@pytest.mark.parametrize("rig", ["kafka-python", "confluent"], indirect=True)
def test_a_restart_repeats_nothing_and_a_dead_receiver_loses_nothing(rig):
    rig.publish(rig.alert("a"), rig.alert("b", severity="critical"))
    with rig.notifier():
        rig.heard(2)
        rig.hook.status = 503
        rig.publish(resolved(rig.alert("a")))
        eventually(lambda: rig.registry.deliveries["webhook"].failing)
    rig.hook.status = 200
    with rig.notifier():
        assert rig.heard(3) == [("a", "firing"), ("b", "firing"), ("a", "resolved")]


def test_a_dead_receiver_does_not_hold_up_the_other_and_catches_up_when_it_is_back(rig):
    with Receiver() as alertmanager, rig.notifier(alertmanager={"urls": alertmanager.url}):
        alertmanager.status = 500
        rig.publish(rig.alert("a"))
        assert rig.heard(1) == [("a", "firing")]
        eventually(lambda: rig.registry.deliveries["alertmanager"].failing)
        alertmanager.status = 200
        assert eventually(lambda: alertmanager.alerts)[0]["labels"]["key"] == "a"
        eventually(lambda: not rig.registry.deliveries["alertmanager"].failing)


def test_other_messages_on_the_topic_are_passed_over(rig, caplog):
    rig.write("incidents", [b"{", None, b"[]", encode_entry(entry(alert("of another monitor")))])
    rig.publish(rig.alert(""))
    with rig.notifier():
        assert rig.heard(1) == [("", "firing")]
    assert "Skipped 3 messages" in caplog.text


def test_a_new_receiver_hears_what_is_open_and_is_spared_the_logs_history(rig, monkeypatch):
    rig.publish(rig.alert("over"), rig.alert("open"), resolved(rig.alert("over")))
    published_ms = time.time_ns() // 1_000_000
    eventually(lambda: time.time_ns() // 1_000_000 > published_ms + 1)
    monkeypatch.setattr(feed, "RECENT", 0)
    with rig.notifier():
        rig.heard(1)
        rig.publish(resolved(rig.alert("open")))
        assert rig.heard(2) == [("open", "firing"), ("open", "resolved")]


def test_a_summary_that_is_still_gathering_outlives_a_restart(rig, monkeypatch):
    monkeypatch.setattr(summary, "QUIET", 1000 * SECOND)
    rig.publish(resolved(rig.alert("a")), resolved(rig.alert("b")), age=3600, notified_before=None)
    rig.publish(rig.alert("c"))
    with rig.notifier():
        rig.heard(1)
    monkeypatch.setattr(summary, "QUIET", 0)
    with rig.notifier():
        assert rig.heard(2) == [("c", "firing"), ("", "firing")]
    assert "2 incidents (0 critical) came and went" in rig.hook.bodies[-1]["summary"]


def test_alerts_that_the_last_release_left_undelivered_go_out_once(rig):
    def logged(each):
        return json.dumps(alert_fields(each) | {"log": f"{rig.name}.incidents"}).encode()

    told, left, worse, new = map(rig.alert, ("told", "left", "worse", "new"))
    muted = rig.alert("muted", muted_until=time.time_ns() + 1000 * SECOND)
    rig.write("alerts", [*map(encode_alert, (told, resolved(told), left, worse, muted)), logged(new)])
    with closing(KafkaAdminClient(bootstrap_servers=rig.bootstrap)) as admin:
        place = {TopicPartition(f"{rig.name}.alerts", 0): OffsetAndMetadata(1, "", -1)}
        group = f"{rig.name}.notify.webhook"
        eventually(lambda: all(it.errno == 0 for it in admin.alter_group_offsets(group, place).values()))
    worse = replace(worse, severity="critical", escalated=True)
    for each in (left, worse):
        rig.publish(each, change="carried_over", notify=False, notified_before=each.severity)
    rig.publish(new)
    with rig.notifier():
        rig.heard(4)
    rig.publish(resolved(new))
    with rig.notifier():
        rig.heard(5)
    assert [(each["key"], each["status"], each["severity"]) for each in rig.hook.alerts] == [
        ("told", "resolved", "warning"),
        ("left", "firing", "warning"),
        ("worse", "firing", "critical"),
        ("new", "firing", "warning"),
        ("new", "resolved", "warning"),
    ]


def test_two_workers_deliver_a_large_backlog_once_and_each_key_in_order(rig, monkeypatch):
    monkeypatch.setattr(dispatcher, "MOST_WAITING", 100)
    keys = [str(n) for n in range(1500)]
    with rig.notifier():
        rig.publish(*map(rig.alert, keys))
        rig.heard(len(keys))
        with rig.notifier():
            rig.publish(*(resolved(rig.alert(key)) for key in keys))
            rig.heard(2 * len(keys))
    assert rig.heard(0) == [(key, status) for status in ("firing", "resolved") for key in keys]
