"""The status page in Chromium. With SCREENSHOTS set to a folder, one test saves its pictures there."""

import os
import time
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from monitor.core.types import SECOND
from monitor.export.registry import Deliveries
from monitor.export.server import serve
from monitor.simulate import FEATURES, Fault, Fleet
from tests.support.registries import Watched, crowd, with_blockage

PHONE = {"width": 375, "height": 740}
expect.set_options(timeout=20_000)


@pytest.fixture
def visit(browser):
    """Opens a fleet's page, and fails the test on a script error or a request to another address."""
    mistakes = []

    def visit(watched, path="/", **options):
        address = stack.enter_context(serve(watched.registry, watched.settings))
        page = stack.enter_context(browser.new_context(**options)).new_page()
        page.on("pageerror", lambda error: mistakes.append(error))
        page.on("request", lambda request: request.url.startswith(address) or mistakes.append(request.url))
        page.goto(address + path)
        expect(page.locator("#name")).to_have_text("pumps")
        return page

    with ExitStack() as stack:
        yield visit
    assert mistakes == []


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_page_opens_on_the_worst_key_and_names_the_sensor(visit):
    page = visit(with_blockage())
    expect(page.locator("#incidents .incident")).to_contain_text(["pump-02"])
    expect(page.locator("#detail .title")).to_contain_text("pump-02")
    expect(page.locator("#detail .blamed", has_text="flow")).to_contain_text("▼")
    expect(page.locator(".chart .outlier").first).to_be_visible()


def test_a_key_can_be_searched_for_chosen_and_left(visit):
    page = visit(with_blockage())
    page.fill("#search", "P-03")
    expect(page.locator("#keys .name")).to_have_text(["pump-03"])
    page.click("#keys .key")
    expect(page.locator("#detail .title")).to_contain_text("pump-03")
    assert page.url.endswith("?key=pump-03")
    page.go_back()
    page.fill("#search", "")
    expect(page.locator("#detail .title")).to_contain_text("pump-02")


def test_keys_and_feature_names_stay_text(visit):
    key, feature = '<img src=x> & "q" #?', "<b>flow</b>"
    names = (FEATURES[0], feature, *FEATURES[2:])
    page = visit(with_blockage(keys=["a", key, "w" * 250, "d"], features=names), viewport=PHONE)
    expect(page.locator("#incidents .name")).to_have_text(key)
    assert fits(page)
    page.click("#incidents a")
    expect(page.locator("#detail .title bdi")).to_have_text(key)
    expect(page.locator("#detail tbody th", has_text=feature)).to_be_visible()
    assert page.locator("main img, main b").count() == 0


def test_a_link_to_an_unknown_key_says_so(visit):
    expect(visit(with_blockage(), "/?key=gone").locator("#detail")).to_contain_text("holds no key gone")


def test_the_page_says_when_the_monitor_is_blind_unheard_or_gone(visit):
    watched = Watched()
    watched.registry.vitals.consuming, watched.registry.vitals.problem = False, "Kafka does not answer"
    watched.registry.deliveries["webhook"] = Deliveries(failing=True)
    page = visit(watched)
    expect(page.locator(".problem")).to_contain_text(["Kafka does not answer", "not reaching the webhook"])
    page.context.set_offline(True)
    expect(page.locator("#health")).to_have_text("Unreachable")


def test_ten_thousand_keys_put_one_screenful_in_the_page(visit):
    page = visit(crowd(10_000))
    expect(page.locator("#keys .key")).to_have_count(50)
    page.click("#keys button")
    expect(page.locator("#keys .key")).to_have_count(200)
    page.fill("#search", "09999")
    expect(page.locator("#keys .name")).to_have_text(["pump-09999"])


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_page_fits_a_desk_and_a_phone_in_either_scheme(visit, scheme):
    faults = [Fault(6, "bearing_wear", 900, 1250), Fault(2, "blockage", 1140, 1300)]
    faults.append(Fault(9, "frozen_sensor", 1000, 1300))
    watched = Watched()
    watched.feed(Fleet(12, faults=faults, start=time.time_ns() - 1200 * SECOND).take(1200))
    views = {"desk": ("/?key=pump-07", {"width": 1280, "height": 800}), "phone": ("/", PHONE)}
    for name, (path, viewport) in (views | {"phone-key": ("/?key=pump-07", PHONE)}).items():
        page = visit(watched, path, viewport=viewport, color_scheme=scheme)
        expect(page.locator("#detail")).to_be_visible(visible=name != "phone")
        red = page.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")
        assert (red < 128) == (scheme == "dark")
        assert fits(page)
        if folder := os.environ.get("SCREENSHOTS"):
            page.wait_for_event("requestfinished")
            page.screenshot(path=f"{folder}/{name}-{scheme}.png")
