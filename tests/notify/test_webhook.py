import time

import pytest

from monitor.core.errors import UnavailableError
from monitor.core.types import SECOND
from monitor.export.registry import Deliveries
from monitor.export.settings import WebhookSettings
from monitor.notify.links import Links
from monitor.notify.notices import NoticeQueue
from monitor.notify.post import Poster
from monitor.notify.webhook import Webhook
from monitor.simulate import START
from tests.support.receiver import Receiver
from tests.support.registries import alert, entry, resolved

WORSE = alert(severity="critical", escalated=True)


class Rig:
    def __init__(self, server, **settings):
        self.server, self.queue, self.now = server, NoticeQueue(), START
        links = Links("http://page", "https://grafana.example/d/x?var-key={key}")
        settings = WebhookSettings(url=server.url, **settings)
        self.webhook = Webhook(settings, Poster(settings), links, Deliveries())

    def run(self, seconds, *entries):
        """Return the status and severity of each alert that was posted in so many seconds."""
        self.server.bodies.clear()
        for each in entries:
            self.queue.add(each, 0)
        for _ in range(seconds):
            self.now += SECOND
            self.queue.take(self.webhook.deliver(self.queue.due(self.now), self.now), self.now)
        return [f"{posted['status']} {posted['severity']}" for posted in self.server.alerts]


@pytest.fixture
def rig():
    with Receiver() as server:
        yield Rig(server)


def test_an_incident_is_posted_once_when_it_opens_and_once_when_it_resolves(rig):
    assert rig.run(100, entry(alert("a&b"))) == ["firing warning"]
    (body,) = rig.server.bodies
    assert body["summary"] == "a&b: flow 21.4, expected 32.0"
    assert body["alerts"][0]["link"] == "https://grafana.example/d/x?var-key=a%26b"
    assert rig.run(100, entry(resolved(alert("a&b")))) == ["resolved warning"]


def test_a_fleet_wide_event_takes_a_request_for_each_thousand_keys(rig):
    rig.run(1, *(entry(alert(f"a{n}")) for n in range(500)))
    rig.run(30, *(entry(alert(f"b{n}")) for n in range(2000)))
    assert [len(body["alerts"]) for body in rig.server.bodies] == [1000, 1000, 500]


def test_requests_keep_their_distance(rig):
    assert rig.run(3, entry(alert("a"))) == ["firing warning"]
    assert rig.run(9, entry(alert("b"))) == []
    assert rig.run(1) == ["firing warning"]


def test_an_escalation_fires_once_more_or_in_place_of_its_warning(rig):
    assert rig.run(20, entry(alert())) + rig.run(20, entry(WORSE)) == ["firing warning", "firing critical"]
    assert rig.run(20, entry(alert()), entry(WORSE)) == ["firing critical"]


def test_changes_that_do_not_notify_are_taken_unsent(rig):
    quiet = {"notify": False, "notified_before": "warning"}
    muted, update = entry(alert(), held="muted", **quiet), entry(alert(), change="updated", **quiet)
    assert rig.run(20, muted, update, entry(alert("b"), notify=False, held="history")) == []
    assert not rig.queue


def test_an_incident_that_was_held_until_it_ended_fires_and_resolves(rig):
    assert rig.run(20, entry(resolved(WORSE), notified_before=None)) == [
        "firing critical",
        "resolved critical",
    ]


def test_what_ended_long_before_it_could_be_sent_is_left_to_one_summary(rig):
    rig.now = START + 3600 * SECOND
    unheard = [
        entry(alert("a")),
        entry(resolved(alert("a"))),
        entry(resolved(alert("b")), notified_before=None),
    ]
    recent = entry(resolved(alert("c")), rig.now - 800 * SECOND, notified_before=None)
    rig.run(20, *unheard, entry(WORSE), entry(resolved(WORSE)), entry(alert("open")), recent)
    assert [(each["key"], each["status"]) for each in rig.server.alerts] == [
        ("pump-17", "resolved"),
        ("open", "firing"),
        ("c", "firing"),
        ("c", "resolved"),
    ]
    rig.webhook.summarize(rig.queue.summary, rig.now)
    (posted,) = rig.server.bodies[-1]["alerts"]
    assert (posted["kind"], posted["status"], posted["severity"]) == ("summary", "firing", "critical")
    assert posted["summary"].startswith("pumps: 3 incidents (1 critical) came and went during an outage")
    assert "Z: pump-17: flow 21.4, expected 32.0 | a: flow" in posted["summary"]


def test_a_summary_fits_into_an_offsets_metadata(rig):
    rig.now = START + 3600 * SECOND
    rig.run(1, *(entry(resolved(alert('"é' * 500 + str(n))), notified_before=None) for n in range(50)))
    assert rig.queue.summary.incidents == 50
    assert len(rig.queue.summary.note.encode()) < 4000


def test_a_receiver_that_finds_a_request_too_large_gets_smaller_ones(rig):
    rig.server.status = lambda body: 413 if len(body["alerts"]) > 5 else 200
    with pytest.raises(UnavailableError, match="413"):
        rig.run(5, *(entry(alert(str(n))) for n in range(10)))
    assert len(rig.run(30)) == 10


def test_a_slow_receiver_gets_everything_and_large_requests_again_once_it_is_quick(rig):
    def work(body):
        time.sleep(0.002 * len(body["alerts"]))
        return 200 if len(body["alerts"]) <= 500 else 503

    rig = Rig(rig.server, timeout="1.8s")
    rig.server.status = work
    with pytest.raises(UnavailableError, match="timed out"):
        rig.run(1, *(entry(alert(str(n))) for n in range(1200)))
    assert len(rig.run(30)) == 1200
    rig.server.status = 200
    rig.run(30, *(entry(alert(str(n))) for n in range(2500)))
    assert len(rig.server.bodies[-1]["alerts"]) == 1000
