"""Groups' `records`, the default mode, absent sides of a condition, and renamed fields."""

import random

import pytest

from monitor.config.settings import FileSettings
from monitor.records.decoder import Decoder
from monitor.records.rows import RowBuilder
from tests.records.helpers import T0, build, listing, messages, read, settings_of


def modes_of(*batches):
    return [batch.modes[code] for batch in batches for code in batch.mode.tolist()]


@pytest.mark.parametrize(
    ("when", "records", "running"),
    [
        ("a > 1 or b > 1", [{"a": 0}, {"a": 5}, {"a": 0}], [False, True, False]),
        ("a > 1 and b > 1", [{"a": 0}, {"a": 5}, {"a": 0}], [False, True, False]),
        ("not (a < 1 or b < 1)", [{"a": 5}, {"a": 0}], [True, False]),
        # A machine that has b is not judged by a alone when one record lacks it.
        ("a > 1 or b > 1", [{"a": 0, "b": 5}, {"a": 0}, {"a": 0, "b": 0}], [True, True, False]),
        ("a > 1 and b > 1", [{"a": 5, "b": 0}, {"a": 5}], [False, False]),
    ],
)
def test_a_condition_is_judged_by_the_fields_that_a_key_has(when, records, running):
    rows = listing(*build({"features": ["a"], "running": {"when": when}}, records))
    assert [row != "stopped" for row in rows] == running


@pytest.mark.parametrize(("mode", "named"), [({"field": "m"}, "3"), ({"field": "m", "bins": [1]}, "from 1")])
def test_a_key_that_has_named_no_mode_is_in_the_default_one(mode, named):
    batch, _ = build({"features": ["a"], "mode": mode}, [{"a": 1}, {"a": 1, "m": 3}, {"a": 1}])
    assert not batch.status.any() and modes_of(batch) == ["", named, named]


def test_a_renamed_field_is_read_under_either_name(tmp_path):
    given = {
        "features": ["new", "double"],
        "derive": {"double": "2 * new"},
        "renamed": {"new": "old"},
        "valid": {"new": {"max": 9}},
    }
    rows = listing(*build(given, [{"old": 1}, {"new": 2, "old": 1}, {"old": 10}]))
    assert [row[2:] for row in rows] == [(1, 2), (2, 4), (None, None)]
    (tmp_path / "old.csv").write_text("old,x\n1.5,2\n")
    assert listing(RowBuilder(settings_of(given)).build(*read(tmp_path / "old.csv", **given))) == [
        ("", None, 1.5, 3)
    ]


GROUPS = [
    {"match": {"key": "pump*"}, "records": {"running": {"when": "speed > 1"}, "mode": {"field": "gear"}}},
    {"match": {"key": "chiller"}, "records": {"features": ["kw"], "derive": {"kw": "rate(kwh)"}}},
    {
        "match": {"key": "pump-2"},
        "records": {"running": False, "ignore": ["t*"], "valid": {"speed": {"max": 7}}},
    },
]
MEMBERS = {"pump-1": (0,), "chiller": (1,), "pump-2": (0, 2), "fan": ()}


def grouped(**more):
    records = {"time": "ts", "features": ["speed", "temp"], "mode": {"field": "shift"}} | more
    return FileSettings(records=records, groups=GROUPS).records


def builder_for(settings):
    builder = RowBuilder(settings)
    for key, groups in MEMBERS.items():
        builder.assign(key, groups)
    return builder


def test_each_key_gets_the_settings_of_its_groups_and_later_ones_win():
    settings, keys = grouped(), [key.encode() for key in MEMBERS] * 2
    records = [{"ts": T0, "speed": 0, "temp": 20, "kwh": 5, "gear": "low", "shift": "day"}] * 4
    records += [{"ts": T0 + 2, "speed": 8, "temp": 21, "kwh": 11}] * 4
    batch = builder_for(settings).build(Decoder(settings).decode(messages(records, keys)))
    assert batch.columns == ("speed", "temp", "kw")
    assert listing(batch) == [
        "stopped", ("chiller", 0, None, None, None), ("pump-2", 0, 0, None, None), ("fan", 0, 0, 20, None),
        ("pump-1", 2, 8, 21, None), ("chiller", 2, None, None, 3), ("pump-2", 2, None, None, None),
        ("fan", 2, 8, 21, None),
    ]  # fmt: skip
    assert modes_of(batch) == ["low", "day", "low", "day"] * 2


@pytest.mark.parametrize("more", [{}, {"assemble": {"window": "3s", "aggregate": "mean"}}])
def test_a_key_in_groups_gets_the_rows_that_a_config_of_its_own_would_give_across_restarts(more):
    rng, settings = random.Random(0), grouped(**more)
    values = {"speed": range(10), "temp": range(5), "gear": "ab", "shift": "xy"}
    sent = [
        (
            rng.choice(list(MEMBERS)),
            {"ts": T0 + at, "kwh": at * at} | {name: rng.choice(values[name]) for name in own},
        )
        for at in range(400)
        for own in [rng.sample(list(values), 2)]
    ]
    together, builder = [], builder_for(settings)
    for start in range(0, 400, 37):
        keys, records = zip(*sent[start : start + 37], strict=True)
        together.append(builder.build(Decoder(settings).decode(messages(records, [*map(str.encode, keys)]))))
        before, builder = builder, builder_for(settings)
        for key in MEMBERS:
            builder.load(key, before.dump(key))
    together.append(builder.finish())

    def rows_of(key, batches, names):
        return [
            (status, status or (batch.modes[mode], str(values[[batch.columns.index(it) for it in names]])))
            for batch in filter(len, batches)
            for code, status, mode, values in zip(
                batch.key, batch.status, batch.mode, batch.values, strict=True
            )
            if batch.keys[code] == key
        ]

    for key, groups in MEMBERS.items():
        own = settings.for_groups(groups)
        alone = build(own, [record for name, record in sent if name == key], keys=key.encode())
        expected = rows_of(key, alone, own.features)
        assert len(expected) > 50 and rows_of(key, together, own.features) == expected


def test_half_built_rows_outlive_an_edit_of_the_features():
    old = {"time": "ts", "features": ["a", "b"], "assemble": {"window": "10s", "aggregate": "mean"}}
    before, settings = RowBuilder(settings_of(old)), settings_of(old | {"features": ["c", "b"]})
    before.build(Decoder(settings_of(old)).decode(messages([{"ts": T0, "a": 1, "b": 2}])))
    after = RowBuilder(settings)
    after.load("k", before.dump("k"), has_same_shape=False)
    after.build(Decoder(settings).decode(messages([{"ts": T0 + 1, "b": 4, "c": 5}])))
    assert listing(batch := after.finish()) == [("k", 0, 5, 3)] and batch.weight.tolist() == [2]
