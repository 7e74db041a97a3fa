"""A key whose records arrive while none is scored. The clock is the test's, and ticks once a record."""

import pytest

from monitor.core.types import SECOND, Status
from monitor.core.views import Tally
from monitor.detect.settings import DetectorSettings
from monitor.pipeline.pipeline import Pipeline
from monitor.records.decoder import Decoder
from tests.records.helpers import T0, messages, settings_of

ASSEMBLED = {"assemble": {"window": "1s"}}


class Live:
    def __init__(self, **records):
        self.records = settings_of({"time": "ts", "features": ["a", "b"]} | records)
        self.decoder, self.second, self.sent, self.tally = Decoder(self.records), 0, 0, Tally()
        self.pipeline = Pipeline("m", self.records, DetectorSettings())

    def send(self, seconds, change=lambda record: record):
        """Return each alert's status and reason."""
        alerts = []
        for self.second in range(self.second + 1, self.second + 1 + seconds):  # noqa: B020
            record = change(
                {"ts": T0 + self.second, "a": self.second % 7, "b": self.second % 5, "is": "data"}
            )
            now = (T0 + self.second) * SECOND
            batch = self.decoder.decode(messages([record], first=self.sent, arrived_ms=now // 10**6))
            self.sent += 1
            for result in (self.pipeline.process(batch, now), self.pipeline.close_idle(now)):
                self.tally.count(result.batch, result.scores.status)
                self.tally.bad_readings += result.bad_readings
                alerts += result.scores.alerts
            alerts += self.pipeline.judge_silence(now)
        return [(alert.status, alert.reason) for alert in alerts if alert.kind == "silence"]

    def restart(self):
        snapshot, before = self.pipeline.snapshot("k"), self.pipeline.open_incidents()
        self.pipeline = Pipeline("m", self.records, DetectorSettings())
        self.pipeline.restore("k", snapshot)
        assert self.pipeline.open_incidents() == before


@pytest.mark.parametrize(
    ("records", "change", "cause"),
    [
        ({}, lambda it: b"garbage", "undecodable"),
        ({}, lambda it: it | {"ts": "soon"}, "bad_time"),
        ({}, lambda it: {"ts": it["ts"], "renamed": 1}, "no_values"),
        ({"where": {"is": "data"}}, lambda it: it | {"is": "status"}, "filtered"),
        ({"sample": "2s"}, lambda it: it | {"ts": T0 + 30}, "sampled_out"),
        (ASSEMBLED, lambda it: it | {"ts": 0}, "late"),
        (ASSEMBLED, lambda it: it | {"ts": T0 + 30}, "frozen_time"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_it_alerts_once_names_the_cause_and_resolves(records, change, cause):
    live = Live(**records)
    assert live.send(30) + live.send(55, change) == []
    assert live.send(100, change) == [("firing", f"unscored_{cause}")]
    assert live.tally.records.sum() == live.sent
    assert live.pipeline.describe("k").incidents
    live.restart()
    assert live.send(100, change) == []
    assert live.send(5) == [("resolved", "recovered")]


def test_a_clock_that_never_moved_alerts_too():
    live = Live(**ASSEMBLED)
    assert live.send(700, lambda it: it | {"ts": 0}) == [("firing", "unscored_frozen_time")]
    assert live.tally.records.sum() == live.sent


@pytest.mark.parametrize(
    ("records", "change"),
    [
        ({"running": {"when": "a < 0"}}, lambda it: it),
        ({"assemble": {"window": "5m"}}, lambda it: it),
        ({"sample": "15m"}, lambda it: it),
        ({"sample": "900 records"}, lambda it: it),
        ({"where": {"is": "data"}}, lambda it: it | {"is": "status"} if it["ts"] % 100 else it),
    ],
)
def test_records_that_give_no_row_by_design_raise_nothing(records, change):
    assert Live(**records).send(1500, change) == []


def test_one_bad_record_after_a_pause_is_no_run():
    live = Live()
    live.send(30)
    live.send(1, lambda it: b"?")
    live.second += 3600
    assert live.send(1, lambda it: b"?") == []


@pytest.mark.parametrize("records", [{}, ASSEMBLED])
def test_a_word_costs_its_reading_and_is_counted(records, caplog):
    live = Live(**records)
    assert live.send(100, lambda it: it | {"b": "ERR"}) == []
    assert (live.tally.bad_readings, live.tally.records[Status.UNDECODABLE :].sum()) == (100, 0)
    assert caplog.text.count("b: expected a number, got 'ERR'") == 1
