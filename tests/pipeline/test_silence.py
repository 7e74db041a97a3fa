import numpy as np
import pytest

from monitor.core.types import SECOND, Batch
from monitor.detect.settings import DetectorSettings
from monitor.pipeline.pipeline import Pipeline
from monitor.pipeline.registry import KeySettings
from monitor.records.settings import RecordsSettings

START, HOUR = 1_700_000_000, 3600


@pytest.fixture
def pipeline():
    return Pipeline("m", RecordsSettings(features=["a"]), DetectorSettings(), KeySettings())


def hear(pipeline, key, second, read_at=None):
    stamp = np.array([(START + second) * SECOND])
    batch = Batch.of(
        ["a"], np.ones((1, 1)), [key], np.zeros(1, np.int32), arrived=stamp, position=np.array([second])
    )
    return pipeline.process(batch, (START + (read_at or second)) * SECOND).scores.alerts


def overdue(pipeline, second):
    return [alert.key for alert in pipeline.judge_silence((START + second) * SECOND)]


def test_each_key_is_judged_against_its_own_rhythm(pipeline):
    for beat in range(20):
        hear(pipeline, "hourly", beat * HOUR)
    for beat in range(20):
        hear(pipeline, "quick", 19 * HOUR - 19 + beat)
    assert overdue(pipeline, 19 * HOUR + 59) == []
    assert overdue(pipeline, 19 * HOUR + 61) == ["quick"]
    assert overdue(pipeline, 23 * HOUR) == []
    assert overdue(pipeline, 25 * HOUR) == ["hourly"]


def test_an_alert_resolves_once_when_the_key_returns_and_one_outage_teaches_nothing(pipeline):
    for second in range(20):
        hear(pipeline, "k", second)
    (fired,) = pipeline.judge_silence((START + 100) * SECOND)
    (resolved,) = hear(pipeline, "k", HOUR)
    assert (resolved.id, resolved.status, resolved.reason) == (fired.id, "resolved", "recovered")
    assert hear(pipeline, "k", HOUR + 1) == []
    assert overdue(pipeline, HOUR + 100) == ["k"]


def test_a_gateway_that_uploads_in_bursts_is_not_silent_between_them(pipeline):
    for second in range(1800):
        hear(pipeline, "k", second, read_at=second // 600 * 600 + 600)
    assert overdue(pipeline, 2400) == []


def test_a_key_seen_only_a_few_times_has_no_rhythm_to_miss(pipeline):
    hear(pipeline, "k", 0)
    assert overdue(pipeline, 100 * HOUR) == []
