"""The status page in Chromium, with two workers and a broker that stops answering."""

import signal
import threading
from contextlib import contextmanager

from playwright.sync_api import expect

from monitor.cli.service import serve_monitor
from monitor.config.settings import load_settings
from monitor.export.registry import StatusRegistry
from monitor.export.server import serve
from monitor.stream.client.watchdog import in_background
from tests.support.broker import Broker
from tests.support.rig import readings, wait_for

KEYS = ["left", "right"]


@contextmanager
def worker(rig):
    settings, stop = load_settings(rig.config), threading.Event()
    registry = StatusRegistry(settings.name, settings.http)
    with serve(registry, settings.http):
        outcome = in_background(lambda: serve_monitor(settings, stop, registry))
        try:
            yield registry
        finally:
            stop.set()
            outcome.result(60)


def test_any_worker_shows_any_incident_and_key_and_admits_an_outage(java, make_rig, tmp_path, open_page):
    with Broker(tmp_path / "kafka") as broker:
        rig = make_rig(2, on=broker.bootstrap)
        rig.send(readings(KEYS, 400, faults=range(200, 205)), partition=lambda row: row % 2)
        rig.catch_up()
        past = {alert["key"]: alert["id"] for alert in rig.read("alerts") if alert["status"] == "resolved"}
        with worker(rig) as first, worker(rig) as second:
            wait_for(lambda: len(first.shares) == len(second.shares) == 1)
            elsewhere = KEYS[1 - min(first.shares)]
            page = open_page(f"{first.url}/?incident={past[elsewhere]}")
            expect(page.locator("#detail .title")).to_contain_text([elsewhere])
            expect(page.locator("#detail .title")).to_contain_text("ended")
            expect(page.locator(".caption .name").first).to_have_text("b")
            expect(page.locator("#open")).to_contain_text("No incident is open")

            rig.send(readings(KEYS, 5, first=400, faults=range(400, 405)), partition=lambda row: row % 2)
            expect(page.locator("#open .incident")).to_have_count(2)
            page.get_by_text("Its sensors and incidents").click()
            expect(page.locator("#detail .facts")).to_contain_text("Records405")
            expect(page.locator(".caption .name")).to_have_count(3)
            expect(page.locator(f"#detail [data-id='incident {past[elsewhere]}']")).to_be_visible()
            expect(page.locator("#keys")).not_to_contain_text(elsewhere)

            broker.process.send_signal(signal.SIGSTOP)
            try:
                expect(page.locator("#problems")).to_contain_text("incidents may have opened or ended unseen")
                expect(page.locator("#figures")).to_contain_text("?2 when last known")
                expect(page.locator("#open .incident")).to_have_count(2)
                expect(page.locator("#health")).not_to_have_text("Watching")
                expect(page.locator("#detail")).to_contain_text("Its present state is not known")
            finally:
                broker.process.send_signal(signal.SIGCONT)
            expect(page.locator("#figures")).to_contain_text("Open incidents2")
