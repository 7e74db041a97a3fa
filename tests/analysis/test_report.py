"""The report: what its data keeps, and the page in Chromium."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from monitor.analysis.backtest.budget import Budget
from monitor.analysis.report import contents
from monitor.analysis.report.likeness import Alike, look_alikes
from monitor.core.text import told_apart
from monitor.core.types import SECOND, Batch
from monitor.simulate import FEATURES, START, Fault, Fleet, json_messages
from tests.analysis.histories import backtest_of, command, fill_topic, write_columns
from tests.support.chromium import PHONE, fits, is_dark, picture

FAULTS = [Fault(0, "water_hammer", 600, 603), Fault(1, "water_hammer", 700, 703)]
FAULTS += [Fault(1, "bearing_wear", 900, 960), Fault(2, "frozen_sensor", 800, 900)]


@pytest.fixture(scope="module")
def fleet():
    return Fleet(pumps=3, faults=FAULTS, interval=120 * SECOND).take(1100)


@pytest.fixture
def visit(open_page):
    def visit(done=None, **options):
        if done:
            Path("report.html").write_text(done.report, encoding="utf-8")
        return open_page(Path("report.html").resolve().as_uri(), offline=True, **options)

    return visit


def assert_the_table_agrees_with_the_charts(page):
    rows = page.locator(".readings tbody tr")
    for at, reading in enumerate(page.locator("#incident .reading").all_text_contents()[:-1]):
        value, expected = rows.nth(at).locator("td > span:not(.share)").all_text_contents()
        assert reading == (value if expected == "–" else f"{value}, expected {expected}")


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


def test_the_page_opens_on_the_worst_incident_and_every_listed_one_opens_by_keyboard(visit, fleet):
    done = backtest_of(fleet, report=True)
    page = visit(done)
    worst = max(done.replay.incidents, key=lambda incident: incident.peak)
    expect(page.locator("#tiles b").first).to_have_text(str(done.summary.incidents))
    expect(page.locator("#incident .title")).to_contain_text(worst.opened.key)
    expect(page.locator("#incident .caption .name").first).to_have_text("pressure")
    expect(page.locator("#correlation text.middle")).to_have_count(len(FEATURES) ** 2)
    expect(page.locator("#components canvas")).to_be_visible()

    assert {incident.opened.kind for incident in done.replay.incidents} == {"process", "sensor"}
    page.locator("#incidents [tabindex='0']").press("Home")
    for incident in sorted(done.replay.incidents, key=lambda it: (it.opened.started_at, it.opened.offset)):
        page.keyboard.press("Enter")
        expect(page.locator("#incident .title")).to_contain_text(incident.opened.key)
        expect(page.locator("#score select option:checked")).to_have_text(incident.opened.key)
        expect(page.locator("#incident .plot canvas").nth(1)).to_be_visible()
        expect(page.locator(".readings .broken")).to_have_count(int(not incident.is_process))
        assert_the_table_agrees_with_the_charts(page)
        page.keyboard.press("ArrowDown")


def test_a_look_alike_can_be_chosen_and_a_key_shows_no_other_keys_incident(visit):
    batch = noise(3 * 1000, 3, keys=3)
    batch.values[1800:1830][batch.key[1800:1830] < 2, 1] += 50
    page = visit(backtest_of(batch, report=True, sensitivity=0.5))
    page.select_option("#score select", label="0")
    page.locator("#alike [data-row]").first.click()
    expect(page.locator("#incident .title bdi")).to_have_text("1")
    page.select_option("#score select", label="2")
    expect(page.locator("#correlation h2")).to_have_text("Correlations of 2")
    expect(page.locator("#incident")).to_contain_text("2No incident would have opened")
    expect(page.locator("#incident .charts")).to_be_hidden()


def test_the_table_shows_the_blamed_sensor_where_it_is_off_and_not_at_anothers_spike():
    batch = noise(1000, 3)
    batch.values[700:730, 0] += 30
    batch.values[710] = 0, 500, 0
    trace = max(data_of(backtest_of(batch, report=True))["incidents"], key=lambda it: it["peak"])["trace"]
    feature, values, expected = trace["sensors"][0]
    assert feature == 0
    assert values[trace["worst"]] - expected[trace["worst"]] > 20


def test_missed_faults_and_those_in_a_warm_up_open_with_their_sensors_and_their_files_rows(visit):
    for name, faulty in (("a.csv", slice(50, 60)), ("b.csv", slice(300, 340))):
        values, label = np.random.default_rng(faulty.start).normal(size=(2, 600)), np.zeros(600, int)
        label[faulty] = 1
        values[1, faulty] += 1.5
        write_columns(Path(name), calm=values[0], moved=values[1], fault=label)
    Path("blind.yaml").write_text("detector: {sensitivity: 0.1}")
    command("backtest", "a.csv", "b.csv", "-c", "blind.yaml", "--label", "fault", "--report", "report.html")
    page = visit()
    tile = page.locator(".tile", has_text="Faults missed")
    expect(tile.locator("b")).to_have_text("1")
    expect(tile).to_contain_text("1 more in a warm-up10 fault records not scored")
    expect(page.locator("#faults .tag")).to_have_text(["missed", "in the warm-up"])
    expect(page.locator("#incident .caption .name")).to_have_text(["moved", "calm"])
    page.locator("#incident .plots").press("Home")
    expect(page.locator("#incident .reading").first).to_contain_text("expected")
    page.locator("#incident .u-over").first.hover()
    page.mouse.move(0, 0)
    expect(page.locator("#incident .facts")).to_contain_text("Lasted40 recordsFirst recordb.csv, row 300")
    assert_the_table_agrees_with_the_charts(page)
    page.locator("#faults [data-row]").last.click()
    expect(page.locator("#incident .facts")).to_contain_text("a.csv, row 50")
    expect(page.locator("#incident .plot canvas")).to_have_count(3)


def test_a_report_from_a_topic_gives_offsets_and_says_where_its_list_is_cut(
    visit, fleet, bootstrap, monkeypatch
):
    monkeypatch.setattr(contents, "_MOST_SENSOR_INCIDENTS", 0)
    messages = zip(json_messages(fleet), (fleet.time // 1_000_000).tolist(), strict=True)
    topic = fill_topic(bootstrap, [(key, payload, stamp, None) for (key, payload), stamp in messages])
    command(
        "backtest",
        "--topic",
        topic,
        "--bootstrap-servers",
        bootstrap,
        "--time",
        "ts",
        "--report",
        "report.html",
    )
    page = visit()
    expect(page.locator("#incidents > .note")).to_contain_text("are listed")
    expect(page.locator("#incident .facts")).to_contain_text("First recordoffset")
    key, sensor = (page.locator(f"#incident {part}").first.text_content() for part in (".title bdi", ".name"))
    time = np.datetime64(page.locator("#incident .readout b").text_content(), "ns").astype(np.int64)
    (row,) = fleet.values[(fleet.time == time) & (fleet.key == fleet.keys.index(key))]
    value, expected = page.locator("#incident .reading").first.text_content().split(", expected ")
    assert value == told_apart(row[FEATURES.index(sensor)], float(expected))[0]


def test_names_stay_text_and_no_number_is_cut_on_a_phone_or_a_tablet(visit, fleet):
    names = ["</script><b id=made><!-- $data", "משאבה 7", "long" * 100]
    batch = replace(fleet, keys=names, columns=tuple(f"<i id=made>{name}" for name in FEATURES))
    done = backtest_of(batch, report=True, compare=True, budget=Budget.parse("10/day"))
    for viewport, scheme in ((PHONE, "dark"), ({"width": 1024, "height": 800}, "light")):
        page = visit(done, viewport=viewport, color_scheme=scheme)
        expect(page.locator("#keys")).to_contain_text(names[0])
        expect(page.locator(".readings tbody th").first).to_have_text("<i id=made>pressure")
        expect(page.locator("#made")).to_have_count(0)
        expect(page.locator("#budget td, #comparison td").first).to_be_visible()
        row = page.locator("#incidents .incident", has_text=names[1]).first
        assert row.locator(".name").bounding_box()["x"] < row.locator(".when").bounding_box()["x"]
        boxes = page.locator(".scroll, section, .tile, td:not(:has(.name))")
        assert boxes.evaluate_all("all => all.filter(it => it.scrollWidth > it.clientWidth + 1).length") == 0
        assert fits(page)
        assert is_dark(page) == (scheme == "dark")
        picture(page, f"report-{viewport['width']}")


def test_one_feature_with_no_time_no_label_and_no_incident_still_makes_a_page(visit):
    page = visit(backtest_of(noise(500, 1), report=True, sensitivity=0.1))
    expect(page.locator("#incidents")).to_contain_text("None would have opened")
    expect(page.locator("#score .readout")).to_contain_text("record 500")
    expect(page.locator("#components")).to_contain_text("Not drawn")
