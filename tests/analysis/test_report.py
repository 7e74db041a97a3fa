"""The report: what its data keeps, and the page in Chromium."""

import json
import re
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from monitor.analysis.backtest.budget import Budget
from monitor.analysis.report import contents
from monitor.analysis.report.likeness import Alike, look_alikes
from monitor.core.types import SECOND, Batch
from monitor.simulate import FEATURES, START, Fault, Fleet
from tests.analysis.histories import backtest_of

FAULTS = [Fault(0, "water_hammer", 600, 603), Fault(1, "water_hammer", 700, 703)]
FAULTS += [Fault(1, "bearing_wear", 900, 960), Fault(2, "frozen_sensor", 800, 900)]


@pytest.fixture(scope="module")
def fleet():
    return Fleet(pumps=3, faults=FAULTS, interval=120 * SECOND).take(1100)


@pytest.fixture
def visit(browser):
    """Opens a report offline, and fails the test on a script error, a complaint or a second request."""
    mistakes = []

    def visit(done, **options):
        path = Path("report.html").resolve()
        path.write_text(done.report, encoding="utf-8")
        page = stack.enter_context(browser.new_context(offline=True, **options)).new_page()
        page.on("pageerror", lambda error: mistakes.append(error))
        page.on("console", lambda message: mistakes.append(message.text))
        page.on("request", lambda request: request.url == path.as_uri() or mistakes.append(request.url))
        page.goto(path.as_uri())
        return page

    with ExitStack() as stack:
        yield visit
    assert mistakes == []


def data_of(done):
    return json.loads(re.search(r'id="data">(.*?)</script>', done.report)[1])


def noise(rows, features, keys=1):
    values = np.random.default_rng(0).normal(size=(rows, features))
    names = [f"x{at}" for at in range(features)]
    return Batch.of(names, values, list(map(str, range(keys))), np.arange(rows, dtype=np.int32) % keys)


def test_no_peak_is_lost_when_many_records_share_a_point():
    batch, spikes = noise(300_000, 2), [1234, 100_001, 299_999]
    batch.values[spikes, 0] = 30, 50, 40
    done = backtest_of(batch, report=True)
    chart = data_of(done)["keys"][0]["chart"]
    score, position = np.array(chart["score"], float), np.cumsum(chart["positionSteps"])
    assert len(score) <= len(batch) / 10
    assert set(spikes) <= set(position[score > 10])
    assert np.nanmax(score) == pytest.approx(done.summary.keys[0].peak, rel=1e-3)


def test_a_fleet_that_fills_every_part_stays_under_15_mb_and_keeps_its_highest_peak():
    batch = noise(400 * 700, 8, keys=400)
    batch.time[:] = START + np.arange(len(batch)) * 1_234_567_891
    for step in (200, 350, 500, 650):
        batch.values[400 * step : 400 * (step + 2) - 1, step % 8] += 40
    batch.values[400 * 600 - 1, 0] = 1e4
    done = backtest_of(batch, rows=50_000, report=True, warmup=100)
    data = data_of(done)
    assert (len(data["keys"]), len(data["incidents"])) == (contents.MOST_KEYS, contents.MOST_INCIDENTS)
    assert len(done.report.encode()) < 15_000_000
    assert "399" in data["names"][: contents.MOST_KEYS]
    assert max(data["fleet"]["score"]) == pytest.approx(done.replay.per_key["peak"].max(), rel=1e-3)


def test_incidents_are_alike_by_the_cosine_of_shares_and_the_jaccard_of_features():
    shares = np.array([[0.8, 0.2, 0], [1, 0, 0], [0, 0, 1], [0, 0, 0]])
    assert look_alikes(shares) == [[Alike(1, 0.97, 0.5)], [Alike(0, 0.97, 0.5)], [], []]


def test_the_correlations_and_the_ellipse_are_those_of_the_normal_records():
    batch = noise(2500, 2)
    batch.values[:, 1] = 1000 * (0.8 * batch.values[:, 0] + 0.6 * batch.values[:, 1])
    batch.values[2000] = 500, 0
    portrait = data_of(backtest_of(batch, report=True))["keys"][0]["portrait"]
    assert portrait["percent"][0][1] == pytest.approx(80, abs=2)
    # The variances are 1 ± r, and 13.8 is the chi-square limit of two dimensions at 0.001.
    assert portrait["radii"] == pytest.approx(np.sqrt(13.8 * np.array([1.8, 0.2])), rel=0.05)


def test_the_page_shows_every_part_and_opens_on_the_worst_incident(visit, fleet):
    done = backtest_of(fleet, report=True, compare=True, budget=Budget.parse("3/day"))
    page = visit(done)
    worst = max(done.replay.incidents, key=lambda incident: incident.peak)
    expect(page.locator("#tiles b").first).to_have_text(str(done.summary.incidents))
    expect(page.locator("#incidents tbody tr")).to_have_count(len(done.replay.incidents))
    expect(page.locator("#incident h2")).to_contain_text(worst.opened.key)
    expect(page.locator("#incident td").first).to_have_text("pressure")
    expect(page.locator("#correlation text.middle")).to_have_count(len(FEATURES) ** 2)
    drawn = ["#score .limit", "#score rect.incident", "#score circle.outlier", "#fleet rect.broken"]
    for part in [*drawn, "#incident path.expected", "#components ellipse", "#budget tr", "#comparison tr"]:
        expect(page.locator(part).first).to_be_attached()


def test_a_look_alike_a_key_and_a_stretch_can_be_chosen(visit, fleet):
    page = visit(backtest_of(fleet, report=True))
    page.locator("#incidents tbody tr", has_text="pump-01").filter(has_text="pressure").first.click()
    page.locator("#alike tbody tr", has_text="pump-02").first.click()
    expect(page.locator("#incident h2")).to_contain_text("pump-02")
    page.select_option("#score select", "pump-03")
    expect(page.locator("#correlation h2")).to_contain_text("pump-03")

    page.locator("#score svg").scroll_into_view_if_needed()
    box = page.locator("#score svg").bounding_box()
    page.mouse.move(box["x"] + 0.6 * box["width"], box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.9 * box["width"], box["y"] + 50)
    page.mouse.up()
    expect(page.locator("#score rect.warmup")).to_have_count(0)
    page.locator("#score").get_by_text("Zoom out").click()
    expect(page.locator("#score rect.warmup")).to_have_count(1)


def test_names_stay_text_and_fit_a_phone(visit, fleet):
    names = ["</script><b id=made>", "<!-- $data", "long" * 100]
    batch = replace(fleet, keys=names, columns=tuple(f"<i id=made>{name}" for name in FEATURES))
    page = visit(backtest_of(batch, report=True), viewport={"width": 375, "height": 740})
    expect(page.locator("#keys")).to_contain_text(names[0])
    expect(page.locator("#incident td").first).to_have_text("<i id=made>pressure")
    expect(page.locator("#made")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_one_feature_with_no_time_no_label_and_no_incident_still_makes_a_page(visit):
    page = visit(backtest_of(noise(500, 1), report=True, sensitivity=0.1))
    expect(page.locator("#incidents")).to_contain_text("None would have opened")
    expect(page.locator("#score svg")).to_contain_text("row 200")
    expect(page.locator("#components")).to_contain_text("Not drawn")
