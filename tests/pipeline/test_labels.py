"""Labels, and the groups that they choose."""

import random

import pytest
from numpy.testing import assert_array_equal
from pydantic import ValidationError

from monitor.config.settings import FileSettings
from monitor.core.types import SECOND
from monitor.pipeline.pipeline import Pipeline
from monitor.pipeline.results import joined_results
from monitor.records.decoder import Decoder
from tests.records.helpers import T0, listing, messages


def settings_with(groups=(), **records):
    records = {"time": "ts", "features": ["a", "b"], "labels": ["site", "tags.type"]} | records
    return FileSettings(records=records, detector={"warmup": 100}, groups=groups)


def pipeline_for(settings):
    return Pipeline("m", settings.records, settings.detector)


def process(pipeline, records, first=0, now=None):
    keys = [record.get("unit", "k").encode() for record in records]
    return pipeline.process(Decoder(pipeline.records).decode(messages(records, keys, first)), now)


def records_of(rows, shift=0, **more):
    rng = random.Random(rows[0])
    return [{"ts": T0 + row, "a": rng.gauss(shift, 1), "b": rng.gauss(0, 1)} | more for row in rows]


def test_an_incident_keeps_its_labels_through_a_change_and_a_restart():
    settings = settings_with()
    pipeline = pipeline_for(settings)
    process(pipeline, records_of(range(1), site="007", tags={"type": 3}) + records_of(range(1, 500)))
    fault = records_of(range(500, 560), 300) + records_of(range(560, 570), 300, site="south")
    alerts = process(pipeline, fault, 500).scores.alerts
    assert [alert.labels for alert in alerts] == [{"site": "007", "type": "3"}]
    assert pipeline.describe("k").labels == {"site": "south", "type": "3"}

    restarted = pipeline_for(settings_with(labels=["site"]))
    restarted.restore("k", pipeline.snapshot("k"))
    assert [alert.labels for alert in restarted.open_incidents()] == [alerts[0].labels]
    later = process(restarted, records_of(range(570, 1500)) + records_of(range(1500, 1560), 300), 570)
    assert [(alert.status, alert.labels) for alert in later.scores.alerts] == [
        ("resolved", alerts[0].labels),
        ("firing", {"site": "south"}),
    ]


def test_a_silence_alert_has_labels_to_its_end():
    pipeline = pipeline_for(settings_with())
    process(pipeline, records_of(range(20), site="north"), now=T0 * SECOND)
    alerts = pipeline.judge_silence((T0 + 999) * SECOND) + pipeline.forget("k", (T0 + 999) * SECOND, "gone")
    assert [(alert.status, alert.labels) for alert in alerts] == [
        (status, {"site": "north"}) for status in ("firing", "resolved")
    ]


def test_a_group_applies_from_the_record_that_gives_the_label():
    groups = [{"match": {"site": ["n*h", "east"], "key": "k"}, "records": {"running": {"when": "a > 99"}}}]
    sites = [
        {},
        {"site": "north"},
        {},
        {"site": "North"},
        {"site": "east"},
        {"site": "east", "unit": "other"},
    ]
    rows = listing(process(pipeline_for(settings_with(groups)), [{"a": 1} | it for it in sites]).batch)
    assert [row == "stopped" for row in rows] == [False, True, True, False, True, False]


@pytest.mark.parametrize("more", [{}, {"assemble": {"window": "2s"}}])
def test_labels_that_keep_changing_give_the_same_results_however_batches_are_cut(more):
    rng = random.Random(1)
    settings = settings_with([{"match": {"site": "x"}, "records": {"valid": {"b": {"min": -1}}}}], **more)
    records = records_of(range(2400)) + records_of(range(2400, 2700), 300) + records_of(range(2700, 4000))
    for record in records:
        record |= {"unit": rng.choice("kl")} | ({"site": rng.choice("xyz")} if rng.random() < 0.03 else {})
    whole, pipeline = process(pipeline_for(settings), records), pipeline_for(settings)
    parts = joined_results([process(pipeline, records[at : at + 7], at) for at in range(0, 4000, 7)])
    assert whole.scores.alerts and whole.scores.alerts == parts.scores.alerts
    assert listing(whole.batch) == listing(parts.batch)
    for name in ("score", "status", "outlier_rows", "share"):
        assert_array_equal(getattr(whole.scores, name), getattr(parts.scores, name))
    assert len(whole.scores.outlier_rows) and (whole.scores.score[whole.scores.outlier_rows] > 1).all()


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ({"labels": ["kind"]}, "labels: {machine_kind: kind}"),
        ({"labels": ["Site name"]}, "labels: {NAME: Site name}"),
        ({"groups": [{"match": {"hall": "a"}}]}, "hall, which records.labels does not"),
        ({"groups": [{"match": {"key": "a"}, "records": {"valid": {"z": {}}}}]}, "z, which no feature uses"),
        ({"renamed": {"a": "b"}}, "b has been renamed to a"),
    ],
)
def test_a_mistake_in_labels_or_groups_is_explained(given, advice):
    with pytest.raises(ValidationError) as raised:
        settings_with(**given)
    assert advice in str(raised.value)
