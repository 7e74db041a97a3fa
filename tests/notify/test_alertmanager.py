"""What is posted, and when. tests/stream/test_notifications.py has the real Alertmanager."""

from contextlib import ExitStack
from datetime import datetime

import pytest

from monitor.core.errors import UnavailableError
from monitor.core.types import NO_TIME, SECOND, rfc3339
from monitor.export.registry import Deliveries
from monitor.export.settings import AlertmanagerSettings
from monitor.notify.alertmanager import Alertmanager
from monitor.notify.alertmanager_api import Cluster
from monitor.notify.links import Links
from monitor.notify.notices import notices_of
from monitor.notify.post import Poster
from monitor.simulate import START
from tests.support.receiver import Receiver
from tests.support.registries import alert, entry, resolved

NOW = START + 86400 * SECOND
FIRING, ENDED = [("warning", True)], [("warning", False)]
QUIET = {"notify": False, "notified_before": "warning"}


class Rig:
    def __init__(self, servers):
        self.servers, self.deliveries = servers, Deliveries()
        self.take_over()

    def take_over(self, *known):
        settings = AlertmanagerSettings(
            urls=[server.url for server in self.servers], labels={"team": "plant"}
        )
        cluster = Cluster(settings, Poster(settings), self.deliveries)
        self.notifier = Alertmanager(settings, cluster, Links("http://page"), known, NOW)

    def turn(self, second, *entries):
        """Return the severity of each alert that was posted, and whether it is firing."""
        self.servers[0].bodies.clear()
        notices = [notice for each in entries for notice in notices_of(each)]
        assert self.notifier.deliver(notices, NOW + second * SECOND) == len(notices)
        return sorted(
            (each["labels"]["severity"], datetime.fromisoformat(each["endsAt"]) > datetime.now().astimezone())
            for each in self.servers[0].alerts
        )


@pytest.fixture
def rig():
    with ExitStack() as stack:
        yield Rig([stack.enter_context(Receiver()) for _ in range(2)])


def test_every_instance_gets_the_text_the_onset_and_a_link(rig):
    assert rig.turn(0, entry(alert())) == FIRING
    (posted,) = rig.servers[1].alerts
    assert set(rig.servers[1].paths) == {"/api/v2/alerts"}
    assert posted["annotations"]["summary"] == "pump-17: flow 21.4, expected 32.0"
    assert posted["annotations"]["onset"] == rfc3339(START)
    assert posted["generatorURL"] == "http://page/?incident=p-pump-17"
    assert posted["labels"]["team"] == "plant"


def test_an_incident_is_resent_while_open_and_for_five_minutes_after_with_the_same_labels(rig):
    assert rig.turn(0, entry(alert())) == FIRING
    assert rig.turn(30, entry(alert(score=99.0, features=()), **QUIET)) == []
    assert rig.turn(60) == FIRING
    assert rig.servers[0].alerts[0]["annotations"]["score"] == "99"
    assert rig.turn(70, entry(resolved(alert()))) == ENDED
    assert [rig.turn(second) for second in (130, 380, 440)] == [ENDED, ENDED, []]
    assert len({str(posted["labels"]) for posted in rig.servers[1].alerts}) == 1


def test_a_brief_incident_fires_long_enough_to_page(rig):
    assert rig.turn(100, entry(alert()), entry(resolved(alert()))) == FIRING
    assert [rig.turn(159), rig.turn(160)] == [[], ENDED]


def test_an_escalation_adds_a_critical_alert_and_both_resolve(rig):
    worse = alert(severity="critical", escalated=True)
    rig.turn(0, entry(alert()))
    assert rig.turn(1, entry(worse, held="backlog", **QUIET)) == []
    assert ("critical", True) in rig.turn(2, entry(worse))
    assert rig.turn(100, entry(resolved(worse))) == [("critical", False), ("warning", False)]


def test_a_mute_ends_the_alert_and_its_end_brings_it_back(rig):
    rig.turn(0, entry(alert()))
    assert rig.turn(1, entry(alert(), held="muted", **QUIET)) == ENDED
    assert rig.turn(2, entry(alert("other"), held="muted", notify=False)) == []
    assert rig.turn(20, entry(alert(), notified_before="warning")) == FIRING


def test_the_next_worker_resends_what_is_open_and_ends_what_the_last_one_was_holding(rig):
    held = entry(alert("held"), held="history", notify=False)
    rig.take_over(entry(alert(), **QUIET), held, entry(resolved(alert("brief")), NOW - 10 * SECOND))
    assert [rig.turn(0), rig.turn(49), rig.turn(50)] == [FIRING, [], ENDED]


@pytest.mark.parametrize("onset", [NO_TIME, NOW + 10**8 * SECOND])
def test_an_alert_never_starts_after_it_ends(rig, onset):
    rig.turn(100, entry(resolved(alert(started_at=onset))))
    (posted,) = rig.servers[0].alerts
    assert posted["startsAt"] <= posted["endsAt"]


def test_one_instance_is_enough_and_none_is_a_failure_that_loses_nothing(rig):
    rig.servers[1].status = 503
    assert rig.turn(0, entry(alert())) == FIRING
    rig.servers[0].status = 503
    with pytest.raises(UnavailableError, match="503"):
        rig.turn(100, entry(resolved(alert())))
    rig.servers[0].status = 200
    assert rig.turn(101, entry(resolved(alert()))) == ENDED


def test_a_partial_success_is_not_retried_but_a_proxys_400_is(rig):
    for server in rig.servers:
        server.status = lambda alerts: 400 if alerts else 200
    rig.turn(0, entry(alert()))
    assert rig.deliveries.failures > 0
    for server in rig.servers:
        server.status = 400
    with pytest.raises(UnavailableError, match="400"):
        rig.turn(1, entry(alert("other")))
