import math
import random
from dataclasses import astuple

import numpy as np
import pytest
from pydantic import ValidationError

from monitor.core.angles import as_modelled
from monitor.core.errors import MonitorError
from monitor.core.types import SECOND, Status
from monitor.detect.settings import DetectorSettings
from monitor.export.scores import score_table
from monitor.pipeline.pipeline import Pipeline
from monitor.records.decoder import Decoder
from monitor.records.rows import RowBuilder
from tests.records.helpers import T0, build, decode, details, example, listing, messages, settings_of

DAY = 86400


def tagged(features=("a", "b"), **assemble):
    return {"time": "t", "tag": {"name": "n"}, "features": features, "assemble": {"window": "1s"} | assemble}


def readings(*triples):
    return [{"t": T0 + time, "n": name, "value": value} for time, name, value in triples]


def values(given, payloads, **more):
    return [row if isinstance(row, str) else row[1:] for row in listing(*build(given, payloads, **more))]


def derived(formula, *records):
    payloads = [{"t": T0 + at} | record for at, record in enumerate(records)]
    return [row[1] for row in values({"time": "t", "features": ["f"], "derive": {"f": formula}}, payloads)]


def run(given, payloads, **more):
    pipeline = Pipeline("test", settings_of(given), DetectorSettings())
    return pipeline.process(decode(given, payloads, **more))


@pytest.mark.parametrize(("aggregate", "expected"), [("last", 2), ("mean", 3), ("min", 1), ("max", 6)])
def test_a_window_aggregates_and_then_holds_its_last_value(aggregate, expected):
    sent = readings((0.1, "a", 6), (0.9, "a", 2), (0.5, "a", 1), (0.6, "a", None), (1, "b", 9))
    assert values(tagged(aggregate=aggregate), sent) == [(0, expected, None), (1, 2, 9)]


def test_a_held_value_expires():
    sent = readings((0, "a", 1), *((time, "b", time) for time in (1, 2, 3)))
    assert [row[1] for row in values(tagged(max_age="2s"), sent)] == [1, 1, 1, None]


def test_lateness_is_allowed_up_to_its_limit():
    sent = readings((0, "a", 1), (1, "a", 2), (2.4, "a", 3), (0.5, "b", 7), (2.5, "a", 4), (0.6, "b", 8))
    batches = build(tagged(lateness="1500ms"), sent)
    assert listing(*batches) == [("k", 0, 1, 7), "late", ("k", 1, 2, 7), ("k", 2, 4, 7)]
    assert "records.assemble.lateness" in details(*batches)[0]
    assert sum(batch.weight.sum() for batch in batches) == 6
    assert batches[0].index.tolist() == [0, -1]


@pytest.mark.parametrize("place", [0, 1, 2, 7])
@pytest.mark.parametrize("ahead", [DAY, 30])
def test_a_row_dated_ahead_makes_no_other_late(place, ahead):
    sent = readings(*((time, name, time) for time in range(8) for name in "ab"))
    sent[place:place] = readings((ahead, "a", -1), (ahead, "b", -1))
    assert values(tagged(), sent) == [*((time, time, time) for time in range(8)), (ahead, -1, -1)]


def test_many_strays_make_no_other_row_late():
    sent = readings(
        *(each for time in range(20) for each in ((time, "a", time), (DAY * (time + 1), "b", -1)))
    )
    got = values(tagged(), sent)
    assert [row for row in got if row[0] < DAY] == [(time, time, None) for time in range(20)]
    assert len(got) == 40


def test_a_slow_key_gives_a_row_for_each_report_whether_or_not_a_timer_closes_it():
    given, sent = tagged(max_age="1h"), readings((0, "b", 5), (600, "a", 1), (1200, "a", 2), (1201, "a", 3))
    builder, timed = RowBuilder(settings_of(given)), []
    for at, reading in enumerate(sent):
        timed += listing(builder.build(decode(given, [reading])), builder.close_idle(10 * at * SECOND))
        assert len(timed) == at
        timed += listing(builder.close_idle((10 * at + 1) * SECOND))
        assert listing(builder.build(decode(given, [reading]))) == ["late"]
    assert (
        timed
        == listing(*build(given, sent))
        == [("k", 0, None, 5), ("k", 600, 1, 5), ("k", 1200, 2, 5), ("k", 1201, 3, 5)]
    )


def test_a_live_key_recovers_when_its_clock_is_set_back():
    sent = readings(*((time, "a", 1) for time in (DAY, DAY + 1, *range(14))))
    got = values(tagged(), sent, arrived_ms=T0 * 1000)
    assert got.count("late") == 10
    assert [row[0] for row in got if row != "late"] == [DAY, DAY + 1, 10, 11, 12, 13]


def test_a_held_value_is_not_a_frozen_sensor_but_a_repeated_one_is():
    rng = np.random.default_rng(1)

    def faults(repeat):
        sent = [(time, "a", rng.normal()) for time in range(1200)]
        sent += [(time, "b", rng.normal() * (time < 599)) for time in range(1200 if repeat else 600)]
        return run(tagged(max_age="1h"), readings(*sorted(sent))).scores.sensor_faults

    assert (faults(repeat=False), faults(repeat=True)) == ([], ["b"])


def test_the_table_has_only_assembled_rows():
    result = run(tagged(), readings((0, "a", 1), (0, "z", 1), (0, "b", "x"), (0, "b", 2), (1, "a", 1)))
    assert score_table(result, "file").select("row", "status").rows() == [(3, "warming")]


def test_rows_that_share_a_second_are_all_kept_and_only_true_duplicates_dropped():
    sent = [{"t": T0, "x": x} for x in (*range(10), 3)] + [{"t": T0 + 1, "x": 3}, {"x": 3}, {"x": 3}]
    given = {"time": "t", "features": ["x"]}
    assert "duplicate" not in values(given, sent)
    got = values(given | {"drop_duplicates": True}, sent)
    assert [at for at, row in enumerate(got) if row == "duplicate"] == [10]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("weight / height^2", 20), ("-height^2", -4), ("abs(1 - weight) % 7", 2),
        ("log(weight)", math.log(80)),
        ("max(height, `flow rate`)", 3), ("1 < height <= 2", 1), ("state == 'on' and not height > 5", 1),
        ("log(-height)", None), ("1 / (weight / 0)", None), ("9^9^9 * height", None), ("gone > 1", None),
        ("gone > 1 or height > 1", 1), ("gone ^ 0", None),
    ],
)  # fmt: skip
def test_derived_features(formula, expected):
    assert derived(formula, {"weight": 80, "height": 2, "flow rate": 3, "state": "on"}) == [
        pytest.approx(expected)
    ]


@pytest.mark.parametrize("formula", ["open('f')", "x[0]", "(lambda: x)()", "x.y()", "3", "x +", "(" * 300])
def test_anything_but_arithmetic_is_refused(formula):
    with pytest.raises(ValidationError, match="derive"):
        settings_of({"derive": {"f": formula}})


def test_the_rate_of_a_counter_skips_a_reset_and_bridges_a_gap():
    counts = [{"c": count} for count in (10, 12, None, 18, 1, 4)]
    assert derived("rate(c)", *counts) == [None, 2, None, 3, None, 3]
    assert derived("rate(c)", {"c": 0}, {"c": 5}, {"c": 6, "t": T0 + 1}, {"c": 9}) == [None, 5, 5, 2]


@pytest.mark.parametrize("dip", [[0], [0, 0, 0], [40, 0], [90]])
def test_a_counter_that_dips_and_returns_has_no_rate_meanwhile(dip):
    counts = [{"c": count} for count in (100, 102, *dip, 104, 106, 106)]
    assert derived("rate(c)", *counts) == [None, 2, *[None] * len(dip), None, 2, 0]


def test_a_counter_that_rests_after_a_reset_soon_has_a_rate_again():
    assert derived("rate(c)", *({"c": count} for count in (100, *[0] * 7, 3)))[-3:] == [0, 0, 3]


def test_a_value_outside_its_valid_range_is_missing_before_it_is_aggregated():
    given = tagged(aggregate="mean") | {"valid": {"a": {"min": 0}, "b": {"max": 5}}}
    assert values(given, readings((0, "a", 2), (0, "a", -9999), (0, "a", 0), (0, "b", 6))) == [(0, 1, None)]


@pytest.mark.parametrize(("every", "kept"), [("3 records", [0, 3, 6]), ("2s", [0, 4])])
def test_sampling(every, kept):
    got = values(
        {"time": "t", "features": ["x"], "sample": every}, [{"t": T0 + x / 2, "x": x} for x in range(8)]
    )
    assert [row[1] for row in got if row != "sampled_out"] == kept


def test_an_angle_is_blamed_by_its_own_name_in_degrees():
    rng = np.random.default_rng(4)
    wind = rng.uniform(0, 360, 1500)
    nacelle = wind + rng.normal(0, 2, 1500)
    wind[1450:], nacelle[1450:] = 350, 350 + rng.normal(0, 2, 50)
    nacelle[1460:] += 60
    given = {"features": ["n", "east", "north"], "derive": {"n": "angle(nacelle)"}}
    east, north = (part(np.radians(wind)) + rng.normal(0, 0.02, 1500) for part in (np.sin, np.cos))
    rows = zip(nacelle % 360, east, north, strict=True)
    result = run(given, [dict(zip(("nacelle", "east", "north"), row, strict=True)) for row in rows])
    top, row = result.scores.alerts[-1].features[0], score_table(result, "file").row(1460, named=True)
    for name, value, expected in (
        astuple(top)[:3],
        [row[f"top_{it}"] for it in ("feature", "value", "expected")],
    ):
        assert (name, value, expected) == ("n", pytest.approx(50, abs=8), pytest.approx(350, abs=8))
    sine, cosine = as_modelled([top], result.batch.columns)
    assert (sine.name, cosine.value) == ("n_sin", pytest.approx(np.cos(np.radians(top.value))))


def test_counters_and_angles_that_wrap_raise_nothing():
    rng = np.random.default_rng(2)
    energy = np.cumsum(rng.normal(5, 0.1, 4000)) % 3000
    columns = {
        "wind_direction": rng.normal(0, 8, 4000) % 360,
        "energy_kwh": energy,
        "ts": T0 + np.arange(4000.0),
    }
    columns |= {name: rng.normal(10, 0.2, 4000) for name in ("pressure", "flow", "current", "vibration_rms")}
    columns["pressure"][::500] = -9999
    result = run(
        example("transforms"),
        [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)],
    )
    assert result.batch.columns == (
        "pressure",
        "power",
        "heading_sin",
        "heading_cos",
        "vibration",
        "efficiency",
    )
    assert np.nanmean(result.batch.values[:, 1]) == pytest.approx(5 * 3600, rel=0.01)
    resets = np.flatnonzero(np.diff(energy) < 0) + 1
    assert len(resets) == 6
    assert not result.scores.outlier[resets].any()
    assert result.scores.alerts == []


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ({"field": "m"}, ["1", "5", "5", "9.5"]),
        ({"field": "m", "bins": [5, 9]}, ["below 5", "5 to 9", "5 to 9", "from 9"]),
        ({"time": "hour"}, ["23:00", "00:00", "01:00", "02:00"]),
        ({"time": "weekday"}, ["Tuesday", "Wednesday", "Wednesday", "Wednesday"]),
    ],
)
def test_modes(mode, expected):
    sent = [{"t": T0 + 3600 * at, "x": 1, "m": m} for at, m in enumerate((1, 5, None, 9.5))]
    batch, _ = build({"time": "t", "features": ["x"], "mode": mode, "timezone": "Europe/Berlin"}, sent)
    assert [batch.modes[code] for code in batch.mode] == expected


def test_a_mode_sent_as_a_tag_stands_until_it_changes():
    sent = readings(
        (0, "a", 1), (1, "m", "eco"), (1, "a", 1), (500, "a", 1), (501, "m", "max"), (502, "a", 1)
    )
    batches = build(tagged() | {"mode": {"field": "m"}}, sent)
    assert [each.modes[code] for each in batches for code in each.mode if code >= 0] == [
        "",
        "eco",
        "eco",
        "max",
        "max",
    ]


@pytest.mark.parametrize("settle", ["2 records", "2s"])
def test_a_run_condition_with_settling(settle):
    sent = [{"t": T0 + at, "x": 1, "on": on} for at, on in enumerate((None, 1, 1, 1, None, 0, None, 1))]
    got = values({"time": "t", "features": ["x"], "running": {"when": "on", "settle": settle}}, sent)
    assert got == ["stopped", "settling", "settling", (3, 1), (4, 1), "stopped", "stopped", "settling"]


def pump(fault):
    rng = np.random.default_rng(3)
    phase = np.arange(20_000) % 1000
    load = np.where(phase < 600, 1 - np.exp(-phase / 3), 0)
    rows = load[:, None] * [50, 4, 12] + rng.normal(size=(20_000, 3)) * [0.5, 0.05, 0.1]
    rows[15_200:15_300, 1] += fault
    names = ("flow", "pressure", "current")
    return [
        {
            "ts": T0 + at,
            "speed": 1500 * (at % 1000 < 600),
            "state": "auto",
            **dict(zip(names, row, strict=True)),
        }
        for at, row in enumerate(rows.tolist())
    ]


def test_a_pump_that_cycles_raises_nothing_and_a_fault_while_it_runs_is_caught():
    assert run(example("modes"), pump(0)).scores.alerts == []
    firing, resolved = run(example("modes"), pump(0.4)).scores.alerts
    assert 15_200 <= firing.offset < 15_210
    assert (firing.features[0].name, resolved.status) == ("pressure", "resolved")


def test_an_incident_belongs_to_the_key_across_modes():
    rng = np.random.default_rng(4)
    sent = [
        {"m": at // 10 % 2, "x": rng.normal(at // 10 % 2 * 100) + 30 * (at >= 2000)} for at in range(2100)
    ]
    alerts = run({"features": ["x"], "mode": {"field": "m"}}, sent).scores.alerts
    assert [(alert.status, alert.offset) for alert in alerts] == [("firing", 2001)]


EVERYTHING = tagged(["a", "r", "w"], aggregate="mean", lateness="2s", max_age="5s") | {
    "derive": {"r": "rate(b)", "w": "angle(a)"},
    "drop_duplicates": True,
    "running": {"when": "a < 8", "settle": "1 record"},
    "sample": "2 records",
    "mode": {"field": "m"},
}


def _by_key(batches):
    rows = {}
    for batch in batches:
        for at, row in enumerate(listing(batch)):
            mode = batch.modes[batch.mode[at]] if batch.status[at] == Status.SCORED else None
            unsent = batch.unsent[at].tolist() if mode else None
            rows.setdefault(batch.keys[batch.key[at]], []).append(
                (row, mode, unsent, batch.position[at], batch.weight[at])
            )
    return rows


@pytest.mark.parametrize("seed", range(8))
def test_batches_and_restarts_change_no_row_and_each_record_counts_once(seed):
    draw, settings = random.Random(seed), settings_of(EVERYTHING)
    jitter = [0] * 30 + [-1, -3, -50, 4, DAY]
    sent = readings(
        *((at // 12 + draw.choice(jitter), draw.choice("aabbmz"), draw.randrange(10)) for at in range(900))
    )
    keys = [draw.choice([b"p", b"q", b"r"]) for _ in sent]
    decoder, builder, batches, start = Decoder(settings), RowBuilder(settings), [], 0
    while start < len(sent):
        stop = start + draw.choice([1, 2, 9, 70])
        batches.append(builder.build(decoder.decode(messages(sent[start:stop], keys[start:stop], start))))
        dumps, builder, start = {key: builder.dump(key) for key in "rqp"}, RowBuilder(settings), stop
        for key, dump in dumps.items():
            builder.load(key, dump)
    batches.append(builder.finish())
    assert _by_key(batches) == _by_key(build(settings, sent, keys=keys))
    assert sum(batch.weight.sum() for batch in batches) == len(sent)
    assert sum((batch.status == Status.SCORED).sum() for batch in batches) > 20


def test_half_built_rows_survive_a_lower_lateness_and_damage_is_named():
    before, after = (RowBuilder(settings_of(tagged(lateness=lateness))) for lateness in ("20s", "0s"))
    before.build(decode(tagged(), readings(*((time, "a", time) for time in range(10)))))
    after.load("k", before.dump("k"))
    assert listing(after.finish()) == [("k", time, time, None) for time in range(10)]
    with pytest.raises(MonitorError, match="half-built rows of key 'k'"):
        after.load("k", before.dump("k")[:-9])


def test_a_forgotten_key_leaves_nothing_behind():
    builder = RowBuilder(settings_of(tagged()))
    builder.build(decode(tagged(), readings((5, "a", 1), (6, "a", 1))))
    builder.forget("k")
    assert (builder.dump("k"), len(builder.finish())) == (b"", 0)
    builder.build(decode(tagged(), readings((0, "b", 2)), keys=b"new"))
    assert listing(builder.finish()) == [("new", 0, None, 2)]


def test_a_flood_of_mode_names_loses_none_in_use():
    given = {"features": ["x"], "mode": {"field": "m"}}
    builder = RowBuilder(settings_of(given))
    builder.build(decode(given, [{"x": 1, "m": "eco"}], keys=b"steady"))
    for turn in range(3):
        builder.build(decode(given, [{"x": 1, "m": f"{turn}.{at}"} for at in range(2000)]))
    batch = builder.build(decode(given, [{"x": 1}], keys=b"steady"))
    assert batch.modes[batch.mode[0]] == "eco"
