"""The status page in Chromium, on one worker with no broker. SCREENSHOTS may name a folder for pictures."""

import shlex
import time
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect
from typer.main import get_command

from monitor.cli.main import app
from monitor.core.entries import Evidence, SensorEvidence
from monitor.core.text import told_apart
from monitor.core.types import SECOND, Blame, Status
from monitor.export.registry import Deliveries
from monitor.export.server import serve
from monitor.simulate import FEATURES, Fault, Fleet
from tests.support.chromium import PHONE, fits, is_dark, picture
from tests.support.registries import Watched, alert, crowd, entry, resolved, with_blockage

HOUR = 3600 * SECOND


@pytest.fixture
def visit(open_page):
    def visit(watched, path="/", **options):
        page = open_page(stack.enter_context(serve(watched.registry, watched.settings)) + path, **options)
        expect(page.locator("#name")).to_have_text("pumps")
        return page

    with ExitStack() as stack:
        yield visit


@pytest.fixture(scope="module")
def plant():
    """Two pumps are failing, one has a frozen sensor, and one was blocked a while ago."""
    faults = [Fault(6, "bearing_wear", 900, 1250), Fault(2, "blockage", 1140, 1300)]
    faults += [Fault(9, "frozen_sensor", 1000, 1300), Fault(4, "blockage", 700, 800)]
    watched, fleet = Watched(stall_after="1h"), Fleet(12, faults=faults, start=time.time_ns() - 1200 * SECOND)
    for _ in range(12):
        watched.feed(fleet.take(100))
    return watched


def ended(plant):
    rows = plant.registry.incidents.rows()
    return next(it.listing.id for it in rows if it.listing.key == "pump-05" and not it.listing.is_open)


def test_the_page_opens_on_the_worst_incident_and_stays_there(visit):
    watched = with_blockage()
    page = visit(watched)
    expect(page.locator("#open .incident")).to_contain_text(["pump-02"])
    expect(page.locator("#detail .title")).to_contain_text("pump-02")
    expect(page.locator("#detail .blamed", has_text="flow")).to_contain_text("▼")
    expect(page.locator(".plot", has_text="flow").locator(".reading")).to_contain_text("expected")
    watched.registry.incidents.keep([entry(alert("worse", severity="critical", started_at=time.time_ns()))])
    expect(page.locator("#open .incident")).to_contain_text(["worse", "pump-02"])
    expect(page.locator("#detail .title")).to_contain_text("pump-02")


def test_the_charts_zoom_and_read_out_by_mouse_keyboard_and_touch(visit, plant):
    page = visit(plant, f"/?incident={ended(plant)}", has_touch=True)
    evidence = plant.registry.incidents.fetch(ended(plant), None).evidence
    charts, reading = page.locator(".charts"), page.locator(".reading").first
    expect(page.locator(".caption .name")).to_have_text([sensor.name for sensor in evidence.sensors])

    def span():
        return float(charts.get_attribute("data-to")) - float(charts.get_attribute("data-from"))

    whole, box = span(), page.locator(".u-over").first.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + 20
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + box["width"] / 4, y, steps=3)
    page.mouse.up()
    assert span() == pytest.approx(whole / 4, rel=0.05)
    page.get_by_label("Show all").click()

    page.locator(".plots").press("End")
    page.keyboard.press("ArrowLeft")
    top = evidence.sensors[0]
    expect(reading).to_have_text("{}, expected {}".format(*told_apart(top.value[-2], top.expected[-2])))
    expect(page.locator(".reading").last).to_have_text(f"{evidence.score[-2] + 1e-9:.2f}")
    page.keyboard.press("+")
    assert span() == pytest.approx(whole / 2)
    page.keyboard.press("0")

    screen = page.context.new_cdp_session(page)
    for kind, reach in (("touchStart", 30), ("touchMove", 60), ("touchMove", 90), ("touchEnd", 0)):
        fingers = [{"x": x + side * reach, "y": y, "id": side + 1} for side in (-1, 1) if reach]
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    assert span() == pytest.approx(whole / 3, rel=0.05)


def test_readings_of_any_size_are_drawn_and_told_apart_as_in_a_notification(visit):
    pairs = [(21.43, 32.0), (50.0012, 50.0043), (1234567.0, 1234560.0), (0.0, 0.0), (-3.0, 5.0)]
    extremes = [(2.00001e-9, 2e-9), (3e30, 1e30), (1e-30, 0.0)]
    blames = tuple(Blame(f"s{at}", *pair, 0.1) for at, pair in enumerate(pairs + extremes))
    sensors = [SensorEvidence(it.name, [it.expected, it.value], [it.expected] * 2) for it in blames]
    watched, evidence = Watched(), Evidence([1000, 2000], [0.0, 1e30], sensors, 1)
    watched.registry.incidents.keep([entry(alert(features=blames), evidence=evidence)])
    page = visit(watched)
    expect(page.locator(".plot canvas")).to_have_count(len(blames) + 1)
    texts = page.locator(".readings td > span:not(.share)").all_text_contents()
    assert texts[:6] + texts[8:10] == [text for at in (0, 1, 2, 4) for text in told_apart(*pairs[at])]
    assert list(map(float, texts[10:])) == [number for pair in extremes for number in pair]


def test_incidents_are_ordered_and_filtered_by_label_and_time_and_back_keeps_the_filters(visit):
    now, watched = time.time_ns(), Watched()

    def logged(key, hours, site, is_open=True, **changes):
        firing = alert(key, started_at=now - hours * HOUR, labels={"site": site}, **changes)
        return entry(firing if is_open else resolved(firing, ended_at=firing.started_at + SECOND))

    entries = [logged("old", 9, "north"), logged("grave", 50, "south", severity="critical")]
    entries += [
        logged("new", 1, "north"),
        logged("week", 99, "north", False),
        logged("day", 5, "north", False),
    ]
    watched.registry.incidents.keep(entries)
    page = visit(watched)
    names = page.locator("#fleet .incident .name")
    expect(names).to_have_text(["grave", "new", "old", "day", "week"])
    page.get_by_label("site").select_option("site=north")
    page.select_option("#period", "24h")
    expect(names).to_have_text(["new", "old", "day"])
    page.fill("#search", "D")
    expect(names).to_have_text(["old", "day"])
    page.click("#past a")
    page.fill("#search", "nothing")
    expect(page.locator("#open")).to_contain_text("None matches the filters")
    page.go_back()
    expect(page.locator("#search")).to_have_value("D")
    expect(names).to_have_text(["old", "day"])


def test_focus_and_scroll_follow_the_machine_while_ranks_change_and_on_back(visit):
    watched, fleet = crowd(300, peak_window="1ms"), Fleet(300, seed=1, faults=())

    def shuffle():
        batch = fleet.take(1)
        watched.feed(replace(batch, columns=FEATURES[:2], values=np.ascontiguousarray(batch.values[:, :2])))

    page = visit(watched, viewport=PHONE)
    rows, focused = page.locator("#keys .key"), page.locator("#keys :focus")
    expect(rows).to_have_count(50)
    page.locator("#keys .key").nth(38).press("ArrowDown")
    key, score = focused.locator(".name").text_content(), focused.locator(".number").text_content()
    shuffle()
    expect(focused.locator(".number")).not_to_have_text(score)
    expect(focused.locator(".name")).to_have_text(key)
    expect(focused).to_be_in_viewport()
    height = focused.bounding_box()["y"]
    page.keyboard.press("Enter")
    expect(page.locator("#detail .title bdi")).to_have_text(key)
    shuffle()
    page.go_back()
    expect(focused.locator(".name")).to_have_text(key)
    assert focused.bounding_box()["y"] == pytest.approx(height, abs=2)
    page.click("#keys button")
    expect(rows.nth(199)).to_be_attached()
    page.fill("#search", "P-299")
    expect(page.locator("#keys .name")).to_have_text(["pump-299"])


def test_names_stay_text_in_the_page_and_in_the_commands_and_long_ones_keep_their_ends(visit):
    key, feature = "-<img src=x> & 'q' $(x) #?", "<b>flow</b>"
    names = (FEATURES[0], feature, *FEATURES[2:])
    watched = with_blockage(keys=["w" * 250 + "-left", key, "w" * 250 + "-right", "d"], features=names)
    page = visit(watched, viewport=PHONE, permissions=["clipboard-read"])
    expect(page.locator("#open .name")).to_have_text(key)
    for end in ("-left", "-right"):
        tail = page.locator("#keys .name > :last-child", has_text=end)
        tail.scroll_into_view_if_needed()
        expect(tail).to_be_in_viewport(ratio=0.99)
    assert fits(page)
    page.click("#open a")
    expect(page.locator("#detail .title bdi")).to_have_text(key)
    expect(page.locator("#detail .caption", has_text=feature)).to_be_visible()
    assert page.locator("main img, bdi b").count() == 0
    page.locator(".command", has_text="mute").get_by_text("Copy").click()
    copied = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    assert copied == ["outlier-monitor", "ctl", "mute", "--for", "2h", "--", key]
    verbs = get_command(app).commands["ctl"].commands
    for _, _, verb, *words in map(shlex.split, page.locator(".command code").all_text_contents()):
        given = verbs[verb].make_context(verb, ["-c", "monitor.yaml", *words]).params
        assert list(given.get("keys", ())) == [key] or given["id"] in page.url


def test_the_page_says_what_it_does_not_know(visit):
    watched = with_blockage()
    page = visit(watched, "/?incident=p0")
    expect(page.locator("#detail")).to_contain_text("no incident with this id")
    expect(page.locator("#health")).to_have_text("Watching")
    batch = Fleet(4, faults=()).take(5)
    batch.reject(np.arange(len(batch)), Status.BAD_TIME, "no time")
    watched.feed(batch)
    watched.registry.deliveries["webhook"] = Deliveries(failing=True)
    expect(page.locator("#health")).to_have_text("Rejecting every record")
    expect(page.locator(".problem")).to_contain_text(["20 for bad time", "not reaching the webhook"])

    page.context.set_offline(True)
    expect(page.locator("#health")).to_have_text("Unreachable")
    expect(page.locator("#figures")).to_contain_text("?1 when last known")
    age = page.locator("#figures time").last
    expect(age).not_to_have_text(age.text_content())
    page.locator("#keys .key", has_text="pump-03").click()
    expect(page.locator("#detail")).to_contain_text("pump-03This cannot be shown")


@pytest.mark.parametrize(("size", "scheme"), [("desk", "light"), ("phone", "dark")])
def test_each_view_fits_the_screen_and_a_faulty_sensor_is_marked(visit, plant, size, scheme):
    viewport = PHONE if size == "phone" else {"width": 1280, "height": 900}
    page = visit(plant, viewport=viewport, color_scheme=scheme)
    assert is_dark(page) == (scheme == "dark")
    home = page.url
    for name, query in {"home": "", "incident": f"?incident={ended(plant)}", "key": "?key=pump-10"}.items():
        page.goto(home + query)
        expect(page.locator("#keys .key" if name == "home" else ".plot canvas").first).to_be_visible()
        assert fits(page)
        picture(page, f"page-{name}-{size}")
    expect(page.locator(".readings .broken")).to_contain_text("pressure frozen")
    page.get_by_label("Chart vibration").check()
    expect(page.locator(".caption .name").last).to_have_text("vibration")
