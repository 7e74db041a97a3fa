"""`init` and `backtest` on a real broker."""

import json
from contextlib import closing
from pathlib import Path

import pytest
from kafka import KafkaAdminClient

from monitor.config.settings import load_settings
from monitor.core.errors import MonitorError
from monitor.simulate import FEATURES, Fleet, json_messages
from tests.analysis.histories import backtest_of, by_name, command, figures, fill_topic

CONFIG = Path("monitor.yaml")


@pytest.fixture(scope="module")
def fleet():
    return Fleet(pumps=3, healthy=500).take(900)


def stamps(batch):
    return (batch.time // 1_000_000).tolist()


@pytest.fixture(scope="module")
def keyed(bootstrap, fleet):
    messages = zip(json_messages(fleet), stamps(fleet), strict=True)
    return fill_topic(bootstrap, [(key, payload, stamp, None) for (key, payload), stamp in messages])


def with_pump(key, payload):
    return json.dumps({"pump": key.decode()} | json.loads(payload)).encode()


def init(bootstrap, topic):
    printed = command("init", "--topic", topic, "--bootstrap-servers", bootstrap)
    return load_settings(CONFIG), printed


def assert_same_verdicts(found, batch):
    expected = backtest_of(by_name(batch)).summary
    assert expected.incidents > 0
    assert [(each["key"], each["outliers"], each["incidents"], each["peak"]) for each in found["keys"]] == [
        (each.key, each.outliers, each.incidents, each.peak) for each in expected.keys
    ]


def test_a_keyed_topic_gives_a_config_whose_backtest_leaves_no_trace(bootstrap, keyed, fleet):
    settings, printed = init(bootstrap, keyed)
    assert (settings.records.key, settings.records.time) == (None, "ts")
    assert list(settings.records.features) == sorted(FEATURES)
    assert "records, partitioned by the key" in printed
    assert_same_verdicts(figures("--config", CONFIG), fleet)
    with closing(KafkaAdminClient(bootstrap_servers=bootstrap)) as admin:
        assert [topic for topic in admin.list_topics() if keyed in topic] == [keyed]
        assert keyed not in str(admin.list_groups())


def test_a_key_that_is_spread_over_partitions_is_found_and_replayed_in_order(bootstrap, fleet):
    messages = enumerate(zip(json_messages(fleet), stamps(fleet), strict=True))
    topic = fill_topic(bootstrap, [(None, with_pump(*pair), stamp, at % 2) for at, (pair, stamp) in messages])
    settings, printed = init(bootstrap, topic)
    assert (settings.records.key, settings.kafka.partitioned_by_key) == ("pump", False)
    assert "not known to be partitioned" in printed
    assert_same_verdicts(figures("--config", CONFIG), fleet)


def test_a_range_takes_its_start_and_leaves_its_end(bootstrap, keyed):
    period = ["--since", "2026-01-01T00:01:00Z", "--until", "2026-01-01T00:11:00Z"]
    found = figures("--topic", keyed, "--bootstrap-servers", bootstrap, *period)
    assert (sum(found["records"].values()), found["end"]) == (3 * 600, "2026-01-01T00:10:59Z")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--until", "2020-01-01"], "no records in that range"),
        (["--since", "7"], "expected a time"),
        (["--since", "1h", "--until", "2h"], "is not before"),
        (["--label", "fault"], "'fault'"),
    ],
)
def test_a_hopeless_backtest_names_the_cause(bootstrap, keyed, options, cause):
    with pytest.raises(MonitorError, match=cause):
        command("backtest", "--topic", keyed, "--bootstrap-servers", bootstrap, *options)


@pytest.mark.parametrize("name", ["init", "backtest"])
def test_an_empty_or_absent_topic_is_named(bootstrap, name):
    topic = fill_topic(bootstrap, [])
    with pytest.raises(MonitorError, match=f"{topic} has no records"):
        command(name, "--topic", topic, "--bootstrap-servers", bootstrap)
    with pytest.raises(MonitorError, match="there is no topic"):
        command(name, "--topic", f"{topic}-absent", "--bootstrap-servers", bootstrap)
