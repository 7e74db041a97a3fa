import re
import time

import numpy as np
import pytest

from monitor.core.types import SECOND, Status
from monitor.export.server import serve
from monitor.simulate import Fault, Fleet
from tests.support.registries import WARMUP, Scrape, Watched, crowd, with_blockage
from tests.support.tools import ROOT, run_tool

ODD_KEYS = ['say "hi"', "back\\slash\nbreak", "насос 泵", "}{,="]


def scrape(watched):
    with serve(watched.registry, watched.settings) as address:
        return Scrape(address)


def test_every_record_is_counted_once_by_outcome():
    watched, batch = Watched(), Fleet(2, faults=()).take(500)
    batch.status[-3:] = Status.TOMBSTONE
    batch.reject(np.array([990, 991]), Status.BAD_VALUE, "flow: not a number")
    scores = watched.feed(batch).scores
    seen = scrape(watched)
    outcomes = {"warming": 2 * WARMUP, "scored": 195, "skipped": 3, "rejected": 2}
    assert seen.by("records_total", "outcome") == outcomes
    assert seen.by("rejections_total", "reason")["bad_value"] == 2
    assert seen.by("skips_total", "reason")["tombstone"] == 3
    assert seen.value("outliers_total") == scores.outlier.sum()
    assert seen.value("score_sum") == pytest.approx(np.nansum(scores.score))
    for bound, count in seen.by("score_bucket", "le").items():
        assert count == (scores.score <= float(bound)).sum()


def test_an_incident_has_series_that_name_its_key_and_blame_a_feature():
    seen = scrape(with_blockage())
    assert list(seen.by("incident_start_timestamp_seconds", "key")) == ["pump-02"]
    assert seen.by("feature_value", "feature")["flow"] < seen.by("feature_expected", "feature")["flow"]
    scores = seen.by("key_score", "key")
    assert max(scores, key=scores.get) == "pump-02"
    assert seen.by("models", "state") == {"warming": 0, "ready": 4, "pinned": 0}


def test_an_incident_between_two_scrapes_is_still_seen_and_then_goes():
    watched = Watched(peak_window="1h")
    alerts = watched.feed(Fleet(1, faults=[Fault(0, "water_hammer", 600, 602)]).take(900)).scores.alerts
    assert [alert.status for alert in alerts] == ["firing", "resolved"]
    assert list(scrape(watched).by("incident_start_timestamp_seconds", "incident")) == [alerts[0].id]
    assert watched.registry.just_resolved(time.time_ns() + 3600 * SECOND) == []


def test_a_muted_key_has_no_incident_series_until_the_mute_ends():
    watched = with_blockage()
    watched.pipeline.mute("pump-02", time.time_ns() + 3600 * SECOND)
    seen = scrape(watched)
    assert (seen.by("incident_start_timestamp_seconds", "key"), seen.value("muted_keys")) == ({}, 1)
    watched.pipeline.mute("pump-02", time.time_ns())
    assert list(scrape(watched).by("incident_start_timestamp_seconds", "key")) == ["pump-02"]


def test_the_cap_keeps_the_highest_scores_and_counts_the_rest():
    everything = scrape(crowd(300)).by("key_score", "key")
    watched = crowd(300, max_key_series=100)
    troubled = {alert.key for alert in watched.registry.open_incidents()}
    seen = scrape(watched)
    ranked = sorted(everything, key=lambda key: (key in troubled, everything[key]), reverse=True)
    assert set(seen.by("key_score", "key")) == set(ranked[:100])
    assert seen.value("hidden_keys") == 200


def test_a_key_in_an_incident_keeps_its_series_though_others_score_higher():
    watched, fleet = Watched(max_key_series=1), Fleet(2, faults=[Fault(0, "water_hammer", 500, 502)])
    watched.feed(fleet.take(800))
    batch = fleet.take(200)
    batch.values[batch.key == 1, 4] = batch.values[1, 4]
    watched.feed(batch)
    assert {alert.key for alert in watched.registry.open_incidents()} == {"pump-02"}
    peaks = watched.registry.shares[0].recents.peaks(time.time_ns()).score
    assert peaks[0] > peaks[1]
    assert list(scrape(watched).by("key_score", "key")) == ["pump-02"]


def test_incidents_past_the_cap_are_counted():
    seen = scrape(with_blockage(blocked=range(4), max_key_series=1))
    assert len(seen.by("incident_start_timestamp_seconds", "incident")) == 1
    assert sum(seen.by("hidden_incidents", "severity").values()) == 3


def test_series_go_with_their_key_and_their_partition():
    watched = with_blockage()
    watched.registry.forget(0, ["pump-01"])
    assert sorted(scrape(watched).by("key_score", "key")) == ["pump-02", "pump-03", "pump-04"]
    watched.registry.detach(0)
    assert "pump-0" not in scrape(watched).text


def test_any_key_survives_as_a_label_and_promtool_finds_no_fault():
    seen = scrape(with_blockage(blocked=range(4), keys=ODD_KEYS))
    assert set(seen.by("key_score", "key")) == set(ODD_KEYS)
    assert run_tool("promtool", "check", "metrics", input=seen.text) == ""


def test_the_docs_list_exactly_the_metrics_that_exist():
    served = set(re.findall(r"# TYPE outlier_monitor_(\w+)", scrape(Watched()).text))
    tables = (ROOT / "docs/metrics.md").read_text().partition("\n## Metrics\n")[2]
    assert set(re.findall(r"^\| `(\w+)` \|", tables, re.M)) == served
