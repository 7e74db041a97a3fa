import pytest

from monitor.core.errors import UnavailableError
from monitor.core.types import SECOND
from monitor.export.registry import Deliveries
from monitor.export.settings import WebhookSettings
from monitor.notify.links import Links
from monitor.notify.webhook import Webhook
from monitor.simulate import START
from tests.support.receiver import Receiver
from tests.support.registries import alert, resolved


class Rig:
    """Keeps alerts waiting until they are acknowledged, as the feed does."""

    def __init__(self, server):
        self.server, self.waiting, self.now = server, [], START
        links = Links("http://page", "https://grafana.example/d/x?var-key={key}")
        self.webhook = Webhook(WebhookSettings(url=server.url), links, Deliveries())

    def run(self, seconds, alerts=(), incidents=()):
        """Return the status and severity of each alert that was posted in so many seconds."""
        self.server.bodies.clear()
        self.waiting += alerts
        for _ in range(seconds):
            self.now += SECOND
            self.webhook.review(incidents, self.now)
            done = set(self.webhook.deliver(self.waiting, self.now))
            self.waiting = [each for each in self.waiting if each not in done]
        return [f"{posted['status']} {posted['severity']}" for posted in self.server.alerts]


@pytest.fixture
def rig():
    with Receiver() as server:
        yield Rig(server)


def test_an_incident_is_posted_once_when_it_opens_and_once_when_it_resolves(rig):
    assert rig.run(100, [alert("a&b")], [alert("a&b")]) == ["firing warning"]
    (body,) = rig.server.bodies
    assert body["summary"] == "a&b: flow 21.4, expected 32.0"
    assert body["alerts"][0]["link"] == "https://grafana.example/d/x?var-key=a%26b"
    assert rig.run(100, [resolved(alert("a&b"))]) == ["resolved warning"]


def test_a_fleet_wide_event_takes_a_request_for_each_thousand_keys(rig):
    rig.run(1, [alert(f"a{n}") for n in range(500)])
    rig.run(30, [alert(f"b{n}") for n in range(2000)])
    assert [len(body["alerts"]) for body in rig.server.bodies] == [1000, 1000, 500]


def test_requests_keep_their_distance(rig):
    assert rig.run(3, [alert("a")]) == ["firing warning"]
    assert rig.run(9, [alert("b")]) == []
    assert rig.run(1) == ["firing warning"]


def test_an_escalation_fires_once_more(rig):
    rig.run(20, [alert()], [alert()])
    assert rig.run(100, [], [alert(severity="critical", escalated=True)]) == ["firing critical"]


def test_an_incident_within_a_mute_is_never_posted(rig):
    muted = alert(muted_until=START + 1000 * SECOND)
    assert rig.run(20, [muted], [muted]) + rig.run(20, [resolved(muted)]) == []
    assert rig.waiting == []


def test_a_backlog_from_within_a_mute_is_not_posted_after_it(rig):
    muted = alert(muted_until=START)
    assert rig.run(20, [muted, resolved(muted)]) == rig.waiting == []


def test_an_incident_that_outlasts_its_mute_fires_then(rig):
    muted = alert(muted_until=START + 50 * SECOND)
    assert rig.run(49, [muted], [muted]) == []
    assert rig.run(100, [], [muted]) == ["firing warning"]
    assert rig.run(20, [resolved(muted)]) == ["resolved warning"]


def test_a_firing_that_was_posted_gets_its_end_in_spite_of_a_mute(rig):
    muted = alert(muted_until=START + 1000 * SECOND)
    rig.run(20, [alert()], [alert()])
    assert rig.run(20, [], [muted]) + rig.run(20, [resolved(muted)]) == ["resolved warning"]


def test_a_receiver_that_finds_a_request_too_large_gets_smaller_ones(rig):
    rig.server.status = lambda body: 413 if len(body["alerts"]) > 5 else 200
    with pytest.raises(UnavailableError, match="413"):
        rig.run(5, [alert(str(n)) for n in range(10)])
    assert len(rig.run(30)) == 10
