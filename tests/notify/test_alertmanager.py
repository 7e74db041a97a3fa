from contextlib import ExitStack

import pytest

from monitor.core.errors import UnavailableError
from monitor.core.types import NO_TIME, SECOND, rfc3339
from monitor.export.registry import Deliveries
from monitor.export.settings import AlertmanagerSettings
from monitor.notify.alertmanager import Alertmanager
from monitor.notify.links import Links
from monitor.simulate import START
from tests.support.receiver import Receiver
from tests.support.registries import alert, resolved

NOW = START + 86400 * SECOND


class Rig:
    def __init__(self, servers):
        self.servers, self.deliveries = servers, Deliveries()
        settings = AlertmanagerSettings(urls=[server.url for server in servers], labels={"team": "plant"})
        self.notifier = Alertmanager(settings, Links("http://page"), self.deliveries, NOW)

    def turn(self, second, waiting=(), incidents=()):
        """Return the severity of each alert that was posted, and whether it is firing."""
        now = NOW + second * SECOND
        self.servers[0].bodies.clear()
        self.notifier.review(incidents, now)
        self.done = self.notifier.deliver(waiting, now)
        return sorted((a["labels"]["severity"], a["endsAt"] > rfc3339(now)) for a in self.servers[0].alerts)


@pytest.fixture
def rig():
    with ExitStack() as stack:
        yield Rig([stack.enter_context(Receiver()) for _ in range(2)])


def test_every_instance_gets_the_text_the_onset_and_a_link(rig):
    assert rig.turn(0, [alert("a b")]) == [("warning", True)]
    (posted,) = rig.servers[1].alerts
    assert rig.servers[1].paths == ["/api/v2/alerts"]
    assert posted["annotations"]["summary"] == "a b: flow 21.4, expected 32.0"
    assert (posted["startsAt"], posted["generatorURL"]) == (rfc3339(START), "http://page/?key=a%20b")
    assert posted["labels"]["team"] == "plant"


def test_an_incident_is_resent_while_open_and_for_five_minutes_after_with_the_same_labels(rig):
    assert rig.turn(0, [alert()], [alert()]) == [("warning", True)]
    assert rig.turn(30, [], [alert()]) == []
    assert rig.turn(60, [], [alert(score=99.0, features=())]) == [("warning", True)]
    assert rig.turn(70, [resolved(alert())]) == [("warning", False)]
    assert [rig.turn(second) for second in (130, 380, 440)] == [[("warning", False)]] * 2 + [[]]
    assert len({str(posted["labels"]) for posted in rig.servers[1].alerts}) == 1


def test_a_brief_incident_fires_long_enough_to_page_and_stays_unacknowledged_until_it_ends(rig):
    ending = resolved(alert())
    assert (rig.turn(100, [alert(), ending]), rig.done) == ([("warning", True)], [alert()])
    assert (rig.turn(159, [ending]), rig.done) == ([], [])
    assert (rig.turn(160, [ending]), rig.done) == ([("warning", False)], [ending])


def test_an_escalation_adds_a_critical_alert_and_both_resolve(rig):
    worse = alert(severity="critical", escalated=True)
    rig.turn(0, [alert()], [alert()])
    assert rig.turn(1, [], [worse]) == [("critical", True)]
    assert rig.turn(100, [resolved(worse)]) == [("critical", False), ("warning", False)]


def test_a_mute_ends_the_alert_and_its_end_brings_it_back(rig):
    muted = alert(muted_until=NOW + 20 * SECOND)
    rig.turn(0, [alert()], [alert()])
    assert rig.turn(1, [], [muted]) == [("warning", False)]
    assert rig.turn(2, [alert("other", muted_until=muted.muted_until)], [muted]) == []
    assert rig.turn(20, [], [muted]) == [("warning", True)]


def test_an_incident_within_a_mute_is_never_posted(rig):
    muted = alert(muted_until=NOW + 1000 * SECOND)
    assert rig.turn(0, [muted], [muted]) + rig.turn(100, [resolved(muted)]) == []
    assert rig.done == [resolved(muted)]


def test_a_backlog_from_within_a_mute_is_not_posted_after_it(rig):
    muted = alert(muted_until=NOW)
    assert rig.turn(100, [muted, resolved(muted)]) == []
    assert len(rig.done) == 2


@pytest.mark.parametrize("onset", [NO_TIME, NOW + 86400 * SECOND])
def test_an_alert_never_starts_after_it_ends(rig, onset):
    rig.turn(100, [resolved(alert(started_at=onset))])
    (posted,) = rig.servers[0].alerts
    assert posted["startsAt"] <= posted["endsAt"]


def test_one_instance_is_enough_and_none_is_a_failure_that_loses_nothing(rig):
    rig.servers[1].status = 503
    assert rig.turn(0, [alert()]) == [("warning", True)]
    rig.servers[0].status = 503
    with pytest.raises(UnavailableError, match="503"):
        rig.turn(100, [resolved(alert())])
    rig.servers[0].status = 200
    assert rig.turn(101, [resolved(alert())]) == [("warning", False)]


def test_a_partial_success_is_not_retried_but_a_proxys_400_is(rig):
    for server in rig.servers:
        server.status = lambda alerts: 400 if alerts else 200
    rig.turn(0, [alert()])
    assert (rig.done, rig.deliveries.failures > 0) == ([alert()], True)
    for server in rig.servers:
        server.status = 400
    with pytest.raises(UnavailableError, match="400"):
        rig.turn(1, [alert("other")])
