"""Who is told what, from a real Kafka through `run` to a webhook and a real Alertmanager."""

import json
import re
import signal
import time
from collections import Counter
from concurrent.futures import Future
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from monitor.core.types import SECOND
from monitor.export.registry import Deliveries
from monitor.export.settings import AlertmanagerSettings
from monitor.notify import alertmanager_api, summary
from monitor.notify.alertmanager import Alertmanager
from monitor.notify.links import Links
from monitor.notify.notices import notices_of
from monitor.notify.post import Poster
from tests.stream.plant import FAULT, REPAIR, heard
from tests.support.broker import free_port
from tests.support.receiver import Receiver
from tests.support.registries import alert, entry, resolved
from tests.support.rig import get, wait_for
from tests.support.servers import alertmanager

WEEK = 7 * 86400


@pytest.fixture
def outside(tmp_path):
    with ExitStack() as stack:
        pager, hook, port = stack.enter_context(Receiver()), stack.enter_context(Receiver()), free_port()
        stack.enter_context(alertmanager(tmp_path, f"127.0.0.1:{port}", pager.url, group_wait="4s"))
        notify = {
            "alertmanager": {"urls": f"http://127.0.0.1:{port}", "min_firing": "6s", "resend_interval": "1s"},
            "webhook": {"url": hook.url, "group_wait": "0s", "group_interval": "0s"},
        }

        def wait_for_resends():
            def received():
                pattern = r'^alertmanager_alerts_received_total\{status="firing".* (\S+)$'
                return sum(map(float, re.findall(pattern, get(port, "/metrics")[1], re.M)))

            for _ in range(3):
                wait_for(lambda before=received(): received() > before)  # noqa: B008

        def pages():
            return [body for body in pager.bodies if body["receiver"] == "pager"]

        yield SimpleNamespace(
            pager=pager, hook=hook, port=port, notify=notify, pages=pages, wait_for_resends=wait_for_resends
        )


def test_two_workers_page_a_fleet_once_through_a_kill_and_a_restart(make_plant, outside):
    fleet = [f"pump-{number}" for number in range(30)]
    plant = make_plant([*fleet, "muted", "serviced"], 4, notify=outside.notify, keys={"silence": False})
    rig, hook, once = plant.rig, outside.hook, Counter(fleet)
    rig.outcome = Future()

    def metric(worker, series):
        return sum(
            map(float, re.findall(rf"^outlier_monitor_{series}.* (\S+)$", get(worker, "/metrics")[1], re.M))
        )

    plant.send(200)
    workers = [rig.spawn(), rig.spawn()]
    wait_for(lambda: all(0 < metric(each, r"keys\{") < len(plant.keys) for each in workers))
    plant.wait_until_live()
    plant.ctl("mute", "muted", "--for", "1h")
    plant.ctl("maintenance", "serviced", "--for", "1h")

    plant.feed(FAULT, shift=300)
    (page,) = wait_for(outside.pages)
    assert sorted(each["labels"]["key"] for each in page["alerts"]) == sorted(fleet)
    wait_for(lambda: heard(hook, "firing") == once)
    outside.wait_for_resends()

    notifier = max(workers, key=lambda each: metric(each, 'notifications_total.*"alertmanager"'))
    notifier.send_signal(signal.SIGKILL)
    (survivor,) = (each for each in workers if each is not notifier)
    plant.feed(5, shift=300)
    outside.wait_for_resends()
    survivor.terminate()
    assert survivor.wait(60) == 0
    rig.spawn()
    plant.feed(5, shift=300)
    outside.wait_for_resends()
    assert (len(outside.pages()), heard(hook, "firing")) == (1, once)

    plant.ctl("unmute", "muted")
    once["muted"] = 1
    wait_for(lambda: heard(hook, "firing") == once and heard(outside.pager, "firing")["muted"])
    plant.feed(REPAIR)
    wait_for(lambda: heard(hook, "resolved").keys() == heard(outside.pager, "resolved").keys() == once.keys())
    assert max(Counter((it["id"], it["status"], it["severity"]) for it in hook.alerts).values()) == 1
    assert plant.changes("pump-7") == ["opened", "escalated", "resolved"]
    assert plant.changes("muted") == ["opened", "escalated", "unmuted", "resolved"]
    assert plant.changes("serviced") == []
    alerts = Counter((it["id"], it["status"]) for it in rig.read("alerts"))
    assert alerts == Counter(
        (it["id"], status) for it in plant.incidents() for status in ("firing", "resolved")
    )


def test_a_first_start_pages_what_is_still_there_and_an_outage_leaves_nothing_untold(
    make_plant, outside, monkeypatch
):
    monkeypatch.setattr(summary, "QUIET", 2 * SECOND)
    plant = make_plant(["a", "b", "c", "broken"], 2, notify=outside.notify, keys={"silence": False})
    rig, hook, pager, others = plant.rig, outside.hook, outside.pager, ["a", "b", "c"]
    plant.send(200, age=3 * WEEK)
    plant.send(FAULT, shift=300, keys=others, age=2 * WEEK)
    plant.send(REPAIR, age=2 * WEEK - 60)
    plant.send(FAULT, shift=300, keys=["broken"], age=7200)
    with rig.running():
        rig.wait(lambda: heard(hook, "firing") and outside.pages())
        plant.wait_until_live()
        outside.wait_for_resends()
    assert [(each["key"], each["status"]) for each in hook.alerts] == [("broken", "firing")]
    assert {each["labels"]["key"] for each in pager.alerts} == {"broken"}
    listed = {each["key"]: (each["severity"], each["notified"]) for each in plant.incidents()}
    assert listed == dict.fromkeys(others, ("critical", None)) | {"broken": ("critical", "critical")}

    plant.send(FAULT, shift=-3000, keys=others, age=3600)
    plant.send(REPAIR, keys=["a", "b", "broken"], age=1800)
    plant.send(REPAIR, keys=["c"], age=300)
    with rig.running():
        rig.wait(lambda: heard(hook, "firing")[""] and heard(pager, "firing")[""])
        rig.wait(lambda: {"c", "broken"} <= heard(pager, "resolved").keys())
    assert heard(hook, "firing") == {"broken": 1, "c": 1, "": 1}
    assert heard(hook, "resolved") == {"broken": 1, "c": 1}
    assert heard(pager, "firing").keys() == {"broken", "c", ""}
    texts = {it["annotations"]["summary"] for it in pager.alerts if it["labels"]["kind"] == "summary"}
    assert texts == {hook.bodies[-1]["summary"]}
    assert "2 incidents (2 critical) came and went during an outage" in texts.pop()


def test_a_first_start_raises_no_silence_for_a_machine_long_gone(make_plant):
    plant = make_plant(["running", "stops", "gone"], keys={"silence_after": "2s"})
    rig = plant.rig

    def silent_keys():
        plant.send(1, keys=["running"])
        return [
            it["key"] for it in rig.read("alerts") if it["kind"] == "silence" and it["key"] in plant.keys[1:]
        ]

    plant.send(20, age=WEEK)
    plant.send(20, keys=["running", "stops"])
    with rig.running():
        assert rig.wait(silent_keys) == ["stops"]
        plant.send(1, keys=["gone"])
        rig.wait(lambda: silent_keys() == ["stops", "gone"])


@pytest.mark.parametrize("skew", [-3600, 3600])
def test_a_wrong_clock_neither_splits_a_page_nor_delays_its_end(outside, monkeypatch, skew):
    clock = SimpleNamespace(time_ns=lambda: time.time_ns() + skew * SECOND)
    monkeypatch.setattr(alertmanager_api, "time", clock)
    settings = AlertmanagerSettings(urls=outside.notify["alertmanager"]["urls"], min_firing="0s")
    cluster = alertmanager_api.Cluster(settings, Poster(settings), Deliveries())
    notifier = Alertmanager(settings, cluster, Links("http://page"), [], clock.time_ns())
    alerts = [alert(key, severity="critical") for key in "abc"]
    for each in alerts:
        notifier.deliver(notices_of(entry(each)), clock.time_ns())
        time.sleep(0.2)
    assert len(wait_for(outside.pages)[0]["alerts"]) == 3
    notifier.deliver([notices_of(entry(resolved(each)))[0] for each in alerts], clock.time_ns())
    assert json.loads(get(outside.port, "/api/v2/alerts")[1]) == []
