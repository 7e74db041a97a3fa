"""`init` on files. Each config is read back as the monitor reads it."""

import json
import os
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.analysis.profile.yaml_text import Entry, lines
from monitor.config.file import read_config
from monitor.config.section import Section
from monitor.config.settings import load_settings
from monitor.core.errors import MonitorError
from monitor.simulate import FEATURES, Fleet
from tests.analysis.histories import backtest_of, by_name, command, figures, write_columns, write_fleet

ROWS = 4000
TIMES = 1_767_225_600 + np.arange(ROWS)
DATA, CONFIG = Path("data.csv"), Path("monitor.yaml")


@pytest.fixture
def random():
    return np.random.default_rng(3)


def init(*options, **columns):
    """Return the records section, and what was printed."""
    printed = command("init", write_columns(DATA, **columns), *options)
    return load_settings(CONFIG).records, printed


def line_of(printed, start):
    return " ".join(next(line for line in printed.splitlines() if line.split()[:1] == [start]).split())


def test_the_demo_fleets_unedited_config_equals_a_direct_replay_and_catches_over_half_the_faults():
    command("init", write_fleet(DATA, fleet := Fleet(pumps=4).take(2600)))
    settings = load_settings(CONFIG)
    records = settings.records
    assert (records.key, records.time, records.features) == ("pump", "time", tuple(sorted(FEATURES)))
    assert not (records.mode or records.derive or settings.kafka.partitioned_by_key)
    quality = figures(DATA, "--config", CONFIG, "--label", "fault")["quality"]
    assert quality == asdict(backtest_of(by_name(fleet)).summary.quality)
    assert quality["caught"] > quality["faults"] / 2


def test_each_kind_of_column_gets_its_use(random):
    energy = random.uniform(1, 2, ROWS).cumsum()
    energy[2500:] -= energy[2499]
    records, printed = init(
        ts=TIMES,
        flow=np.where(random.random(ROWS) < 0.1, np.nan, random.normal(30, 1, ROWS)),
        n=np.arange(ROWS),
        uptime=5000 + 1000 * np.arange(ROWS),
        message=[f"m{each:x}z" for each in range(ROWS)],
        firmware=np.full(ROWS, 7),
        door=random.random(ROWS) < 0.3,
        status=random.choice([200, 404, 500], ROWS),
        **{"energy kWh": energy},
        vane=(random.normal(0, 12, ROWS).cumsum() % 360).round(1),
        dust=random.lognormal(0, 1, ROWS),
        errors=np.where(random.random(ROWS) < 0.01, 3, 0),
        spare=[""] * ROWS,
    )
    assert records.features == ("dust", "energy kWh_rate", "errors", "flow", "vane")
    assert records.derive == {"energy kWh_rate": "rate(`energy kWh`)", "vane": "angle(vane)"}
    assert (records.key, records.mode) == (None, None)
    roles = {"n": "id", "uptime": "id", "message": "id", "firmware": "constant", "door": "flag"}
    for name, role in (roles | {"status": "category", "spare": "empty"}).items():
        assert line_of(printed, name).startswith(f"{name} {role} left out")
    assert 9 < float(line_of(printed, "flow").split()[3].rstrip("%")) < 11
    assert "reset 1 time" in line_of(printed, "energy")
    assert "try log(dust)" in line_of(printed, "dust")
    assert "uninformative" in line_of(printed, "errors")


def test_a_proposal_works_once_its_comment_mark_is_removed(random):
    init(dust=random.lognormal(0, 1, ROWS), flow=random.normal(size=ROWS))
    CONFIG.write_text(CONFIG.read_text().replace("# dust:", "dust:").replace("# sens", "sens"))
    assert load_settings(CONFIG).records.derive == {"dust": "log(dust)"}


def duty_cycle(random):
    on = np.arange(ROWS) % 500 < 300
    return on, {"flow": 30 * on + random.normal(0, 0.3, ROWS), "amps": 8 * on + random.normal(0, 0.1, ROWS)}


@pytest.mark.parametrize("stated", ["flag", "text", None])
def test_a_duty_cycle_is_proposed_as_a_mode_with_which_it_raises_nothing(random, stated):
    on, sensors = duty_cycle(random)
    state = {"flag": {"state": on}, "text": {"state": np.where(on, "run", "idle")}, None: {}}[stated]
    records, _ = init(ts=TIMES, **sensors, **state)
    assert (records.key, records.mode) == (None, None)
    CONFIG.write_text(CONFIG.read_text().replace("# mode:", "mode:", 1))
    mode = load_settings(CONFIG).records.mode
    assert mode.field == "state" if stated else len(mode.bins) == 1
    assert figures(DATA, "--config", CONFIG)["incidents"] == 0


def test_a_shift_that_does_not_recur_is_only_proposed_as_a_mode(random):
    once = (np.arange(ROWS) > 2000) & (np.arange(ROWS) < 3000)
    records, printed = init(flow=random.normal(size=ROWS) + 20 * once, y=once.astype(int))
    assert records.mode is None
    assert "proposed: {field: y}" in printed


def test_a_named_label_and_its_faults_are_left_out(random):
    on, sensors = duty_cycle(random)
    records, printed = init("--label", "y", **sensors, y=(~on).astype(int))
    assert (records.features, records.mode) == (("amps", "flow"), None)
    assert line_of(printed, "y").startswith("y label")


def test_redundant_and_curved_pairs_are_told_apart(random):
    wind, other = random.uniform(-1, 1, ROWS), random.normal(size=ROWS)
    _, printed = init(
        drag=wind**2 + random.normal(0, 0.02, ROWS),
        wind=wind,
        left=other,
        right=2 * other + random.normal(0, 0.05, ROWS),
        walk=random.normal(size=ROWS).cumsum(),
        stroll=random.normal(size=ROWS).cumsum(),
    )
    modes, redundant, curved = (part.splitlines()[1:] for part in printed.split("\n\n")[2:5])
    assert [line.split()[:2] for line in redundant[1:]] == [["left", "right"]]
    assert [line.split()[:2] for line in curved[1:]] == [["wind", "drag"]]
    assert float(curved[1].split()[-1]) > 0.9
    assert "field: wind" in modes[0] and "equal width" in modes[0]


def test_what_sets_machines_apart_is_no_relation_and_no_mode(random):
    machine = np.arange(ROWS) % 2
    sensors = {name: 50 * machine + random.normal(size=ROWS) for name in "ab"}
    records, printed = init(ts=TIMES // 2 * 2, machine=machine + 7, rating=100 * machine, **sensors)
    assert (records.key, records.features, records.mode) == ("machine", ("a", "b"), None)
    assert "Redundant" not in printed


def test_a_key_is_found_by_how_it_orders_time_and_may_take_two_fields(random):
    at = np.arange(ROWS)
    records, _ = init(
        colour=random.choice(["red", "blue"], ROWS),
        where=np.array(["north", "south"])[at % 2],
        which=np.array(["a", "b", "c"])[at // 2 % 3],
        when=TIMES[0] + at // 6,
        flow=random.normal(size=ROWS),
    )
    assert (records.key, records.time) == ("{where}/{which}", "when")


def test_duplicates_are_counted_and_dropped(random):
    rows = np.sort(np.r_[np.arange(500), 10, 20, 20])
    records, printed = init(ts=TIMES[rows], flow=random.normal(size=500)[rows])
    assert records.drop_duplicates
    assert "3 duplicates" in printed


def test_the_order_of_day_and_month_is_written_down_or_asked_for(random):
    flow = random.normal(size=20)
    assert init(date=[f"{day:02}/01/2026 10:00" for day in range(1, 21)], flow=flow)[0].day_first is True
    CONFIG.unlink()
    with pytest.raises(MonitorError, match="--day-first"):
        init(date=[f"02/01/2026 10:{minute:02}" for minute in range(20)], flow=flow)


def test_a_spreadsheets_day_numbers_are_asked_about_and_then_read(random):
    columns = {"date": 46023 + np.arange(48) / 24, "flow": random.normal(size=48)}
    records, printed = init(**columns)
    assert (records.time, records.features) == (None, ("flow",))
    assert "--time-unit" in printed
    CONFIG.unlink()
    init("--time", "date", "--time-unit", "excel", **columns)
    assert figures(DATA, "--config", CONFIG, "--warmup", 24)["start"] == "2026-01-02T00:00:00Z"


def test_machines_that_no_field_tells_apart_are_pointed_out(random):
    assert "Most records share their time" in init(ts=TIMES // 3 * 3, flow=random.normal(size=ROWS))[1]


def test_a_stray_word_is_reported_and_costs_no_column(random):
    records, printed = init(a=["Bad Input", *random.normal(size=99)], b=random.normal(size=100))
    assert records.features == ("a", "b")
    assert "1 record would be scored without a reading that is no number" in printed


def test_one_reading_a_row_is_assembled(random):
    at = np.arange(ROWS)
    records, _ = init(
        ts=TIMES[0] + 5 * (at // 4),
        asset=np.array(["p1", "p2"])[at // 2 % 2],
        tag=np.array(["flow", "pressure"])[at % 2],
        unit=np.array(["m3/h", "bar"])[at % 2],
        value=random.normal(size=ROWS),
    )
    assert (records.key, records.tag.name, records.features) == ("asset", "tag", ("flow", "pressure"))
    assert records.assemble.window == 5


def test_an_export_by_series_is_sampled_throughout_and_its_table_number_is_no_machine(random, monkeypatch):
    monkeypatch.setattr("monitor.analysis.profile.sources._MOST_RECORDS", 600)
    table = np.arange(ROWS) // 500
    records, _ = init(
        table=table,
        _time=TIMES[0] + 10 * (np.arange(ROWS) % 500),
        _value=random.normal(size=ROWS),
        _field=np.array(["flow", "heat"])[table // 4],
        site=np.array(["north", "south"])[table // 2 % 2],
        sensor_id=np.array(["A1", "A2"])[table % 2],
    )
    assert (records.key, records.tag.name, records.features) == (
        "{site}/{sensor_id}",
        "_field",
        ("flow", "heat"),
    )
    assert (records.assemble.window, records.assemble.lateness) == (10, 0)
    assert figures(DATA, "--config", CONFIG)["records"]["rejected"] == 0


def test_a_dump_of_one_sensor_after_another_is_sampled_throughout(random, monkeypatch):
    monkeypatch.setattr("monitor.analysis.profile.sources._MOST_RECORDS", 300)
    readings = [
        {"ts": ts, "tag": tag, "value": random.normal()} for tag in "abc" for ts in TIMES[:400].tolist()
    ]
    DATA.write_text("\n".join(map(json.dumps, readings)))
    command("init", DATA)
    assert load_settings(CONFIG).records.features == ("a", "b", "c")
    assert figures(DATA, "--config", CONFIG, "--warmup", 50)["records"]["rejected"] == 0


def test_names_that_could_be_machines_or_sensors_are_asked_about(random):
    at = np.arange(ROWS)
    columns = {"ts": TIMES[at // 2], "id": np.array(["T1", "T2"])[at % 2], "value": random.normal(size=ROWS)}
    with pytest.raises(MonitorError, match=r"--key id.*--tag id"):
        init(**columns)
    assert init("--tag", "id", **columns)[0].features == ("T1", "T2")
    CONFIG.unlink()
    records, _ = init("--key", "id", **columns)
    assert (records.key, records.features) == ("id", ("value",))


@pytest.mark.parametrize(
    ("name", "good", "bad"), [("Validity", 1, 0), ("Quality", 192, 24), ("Status", "Good", "Bad")]
)
def test_the_quality_of_single_readings_is_applied(random, name, good, bad):
    at = np.arange(ROWS)
    is_bad = at % 500 > 490
    records, _ = init(
        VarName=np.array(["flow", "level"])[at % 2],
        ts=TIMES[at // 2],
        VarValue=np.where(is_bad, 0, random.normal(50, 1, ROWS)),
        **{name: np.where(is_bad, bad, good)},
    )
    assert (records.key, records.quality.field, records.features) == (None, name, ("flow", "level"))
    assert figures(DATA, "--config", CONFIG)["incidents"] == 0


def test_what_a_person_must_decide_comes_first(random):
    records, printed = init(
        flow=random.normal(size=ROWS),
        quality=np.where(random.random(ROWS) < 0.1, "NOK", "OK"),
        height_unit=["m"] * ROWS,
        fan=np.arange(ROWS) // 1000 + 2,
    )
    title, *questions = printed.split("\n\n")[0].splitlines()
    assert (title, records.quality, records.key) == ("For you to decide", None, None)
    assert [line.split()[1] for line in questions] == ["'quality'", "'fan'"]


def test_a_radios_clock_and_settings_are_neither_the_time_nor_readings(random):
    def uplink(at):
        radio = {"timestamp": at * 60_000_000 % 2**32, "frequency": int(random.choice([868, 869]))}
        heard = f"{np.datetime64(int(TIMES[0]) + 60 * at, 's')}Z"
        return {
            "txInfo": radio,
            "rssi": random.normal(-80),
            "heard": heard,
            "dr": at * at % 5 + 2,
            "object": {"heat": random.normal()},
        }

    DATA.write_text("\n".join(json.dumps(uplink(at)) for at in range(300)))
    printed = command("init", DATA)
    records = load_settings(CONFIG).records
    assert (records.time, records.key, records.features) == ("heard", None, ("object.heat",))
    assert "'rssi'" in printed.split("\n\n")[0]


def test_a_date_and_a_clock_in_two_columns_are_one_time(random):
    clocks = [f"{at % 24:02}:00:00" for at in range(72)]
    records, _ = init(
        Date=[f"{14 + at // 24}.11.2025" for at in range(72)], Time=clocks, a=random.normal(size=72)
    )
    assert records.time == "{Date} {Time}"


def test_the_parts_of_a_date_are_the_time_and_no_readings(random):
    at = np.arange(72)
    records, _ = init(
        Year=[2025] * 72, Month=[3] * 72, Day=at // 24 + 1, Hour=at % 24, a=random.normal(size=72)
    )
    assert records.features == ("a",)
    assert figures(DATA, "--config", CONFIG, "--warmup", 24)["start"] == "2025-03-02T00:00:00Z"


def test_a_direction_is_found_though_gusts_turn_it_and_a_load_that_fills_the_same_range_is_not(random):
    turns = random.normal(0, 10, ROWS) + (random.random(ROWS) < 0.02) * random.uniform(0, 360, ROWS)
    is_calm = np.arange(ROWS) % 1000 < 150
    vane = np.where(is_calm, random.normal(0, 80, ROWS).cumsum(), random.normal(0, 8, ROWS))
    records, _ = init(Wa=turns.cumsum() % 360, load=random.uniform(0, 360, ROWS), Va=(vane + 180) % 360 - 180)
    assert records.derive == {"Wa": "angle(Wa)", "Va": "angle(Va)"}


def telegraf(time, unit, values):
    return [{"name": "pump", "tags": {"host": "gw", "unit": unit}, "fields": values, "timestamp": time}]


def influx(time, unit, values):
    fields = ",".join(f"{name}={value}" for name, value in values.items())
    return [f"pump,unit={unit} {fields} {time}000000000", *[f"cpu idle=3 {time}000000000"] * (unit == "p1")]


def kepware(time, unit, values):
    readings = [
        {"id": f"l1.{unit}.{name}", "v": v, "q": True, "t": 1000 * time} for name, v in values.items()
    ]
    return [{"timestamp": 1000 * time, "values": readings}]


def senml(time, unit, values):
    first, second = ({"n": name, "v": value} for name, value in values.items())
    return [[{"bn": unit, "bt": time} | first, second]]


def debezium(time, unit, values):
    return [{"op": "c", "before": None, "after": {"unit": unit} | values, "source": {"ts_ms": 1000 * time}}]


def listed(time, unit, values):
    return [{"gateway": "gw", "readings": [{"device": unit, "time": time} | values]}]


def changes_only(time, unit, values):
    return [{"ts": time, "device": unit, name: value} for name, value in values.items()]


@pytest.mark.parametrize("shape", [telegraf, influx, kepware, senml, debezium, listed, changes_only])
def test_each_usual_payload_gives_a_config_that_scores_it(shape, random):
    payloads = [
        payload if isinstance(payload, str) else json.dumps(payload)
        for time in (TIMES[0] + 10 * np.arange(60)).tolist()
        for unit in ("p1", "p2", "p3")
        for payload in shape(time, unit, {"flow": random.normal(30), "pressure": random.normal(4)})
    ]
    Path("dump.txt").write_text("\n".join(payloads))
    command("init", "dump.txt")
    found = figures("dump.txt", "--config", CONFIG, "--warmup", 20)
    assert sorted(found["features"]) == ["flow", "pressure"]
    assert sorted((each["key"][-2:], each["scored"]) for each in found["keys"]) == [
        (f"p{n}", 40) for n in "123"
    ]
    assert (found["end"], found["records"]["rejected"]) == ("2026-01-01T00:09:50Z", 0)


def test_names_stay_text_in_the_config(random, monkeypatch):
    monkeypatch.setenv("SECRET", "leaked")
    names = ["${SECRET}", "$${x}", "a: b # c", "null", "°C", 'say "hi"', "*x", "${file:/nowhere}"]
    records, _ = init(**{name: random.normal(size=50) for name in names})
    assert sorted(records.features) == sorted(names)


class Names(Section):
    names: dict[str, tuple[str, ...]]


@given(st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from('${}:#"\\ \n'), max_size=12))
def test_any_text_reads_back_from_the_yaml(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "names.yaml"
    entries = [Entry(text, [text], comment=text), Entry(f"{text}!", text, active=False)]
    path.write_text("\n".join(lines([Entry("names", inside=entries)])), encoding="utf-8")
    assert read_config(path, Names).names == {text: (text,)}


def test_a_known_config_is_kept_with_its_references_and_its_privacy(random, monkeypatch):
    monkeypatch.setenv("KAFKA_PASSWORD", "hunter2")
    base = Path("base.yaml")
    base.write_text(
        "name: plant\nrecords: {derive: {ratio: a / b}, sample: 1s}\ndetector: {warmup: 50}\n"
        "kafka:\n  bootstrap_servers: 127.0.0.1:1\n  topic: pumps\n"
        "  sasl: {mechanism: PLAIN, username: me, password: '${KAFKA_PASSWORD}'}\n"
    )
    base.chmod(0o600)
    init("--config", base, ts=TIMES, a=random.normal(9, 1, ROWS), b=random.normal(9, 1, ROWS))
    settings = load_settings(CONFIG)
    assert (settings.name, settings.kafka.topic, settings.detector.warmup) == ("plant", "pumps", 50)
    assert settings.records.features == ("a", "b", "ratio")
    assert settings.kafka.sasl.password.get_secret_value() == "hunter2"
    assert "hunter2" not in CONFIG.read_text()
    assert os.name != "posix" or CONFIG.stat().st_mode & 0o077 == 0


def test_options_overrule_what_is_found(random):
    columns = {name: random.normal(size=50) for name in "abc"} | {"pump": ["x"] * 50, "bay": ["y"] * 50}
    records, _ = init("--key", "bay", "--ignore", "b", "--timezone", "Europe/Berlin", **columns)
    assert (records.key, records.features, records.timezone) == ("bay", ("a", "c"), "Europe/Berlin")
    CONFIG.unlink()
    assert init("--features", "c,a", **columns)[0].features == ("c", "a")


def test_a_file_that_exists_is_never_replaced(random):
    CONFIG.write_text("mine")
    with pytest.raises(MonitorError, match="exists"):
        init(a=random.normal(size=50))
    assert CONFIG.read_text() == "mine"


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", [], "is empty"),
        ("a,b\n", [], "has 0 records|no records|no rows"),
        ("a,b\n1.5,2.5\n", [], "has only 1 record"),
        ("a,b\n" + "1,x\n" * 20, [], r"no measurement to watch.*'a', 'b' \(constant\)"),
        ("a,b\n" + "1.5,2\n2.5,3\n" * 20, ["--label", "fault"], "no field 'fault'"),
    ],
)
def test_a_hopeless_file_gets_one_line_and_no_config(content, options, cause):
    DATA.write_text(content)
    with pytest.raises(MonitorError, match=cause) as error:
        command("init", DATA, *options)
    assert "\n" not in str(error.value)
    assert not CONFIG.exists()
