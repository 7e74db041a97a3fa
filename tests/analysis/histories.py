"""Histories for the tests, and the ways to put them through a backtest."""

import csv
import json
import uuid
from contextlib import closing
from dataclasses import replace

import numpy as np
from kafka import KafkaAdminClient, KafkaProducer
from kafka.admin import NewTopic
from typer.testing import CliRunner

from monitor.analysis.backtest.run import Extras, History, run_backtest
from monitor.cli.main import app
from monitor.config.settings import FileSettings
from monitor.core.types import rfc3339
from monitor.detect.settings import DetectorSettings
from monitor.pipeline.pipeline import Pipeline
from monitor.records.settings import RecordsSettings


def pipeline_for(batch, baseline=None, **detector):
    return Pipeline(
        "monitor", RecordsSettings(features=batch.columns), DetectorSettings(**detector), baseline=baseline
    )


def cut(batch, rows):
    """Yield copies, because the pipeline may change what it is given."""
    return (batch.take(np.arange(at, min(at + rows, len(batch)))) for at in range(0, len(batch), rows))


def backtest_of(batch, rows=5000, budget=None, compare=False, report=False, **detector):
    label = None if batch.label is None else "fault"
    history = History("a history", RecordsSettings(features=batch.columns), cut(batch, rows), label)
    settings = FileSettings(detector=DetectorSettings(**detector))
    return run_backtest(history, settings, Extras(budget, compare, report))


def by_name(batch):
    """Put the columns in the order in which `init` lists features."""
    values = np.ascontiguousarray(batch.values[:, np.argsort(batch.columns)])
    return replace(batch, columns=tuple(sorted(batch.columns)), values=values)


def write_columns(path, **columns):
    with path.open("w", newline="", encoding="utf-8") as file:
        cells = (np.asarray(column).tolist() for column in columns.values())
        csv.writer(file).writerows([list(columns), *zip(*cells, strict=True)])
    return path


def write_fleet(path, batch):
    return write_columns(
        path,
        time=[rfc3339(time) for time in batch.time.tolist()],
        pump=np.array(batch.keys)[batch.key],
        **dict(zip(batch.columns, batch.values.T, strict=True)),
        fault=batch.label.astype(int),
    )


def command(*arguments):
    """Return what a command printed. A user's error comes out as the MonitorError that `main` would print."""
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def figures(*arguments):
    return json.loads(command("backtest", "--json", *arguments))


def fill_topic(bootstrap, messages, partitions=3):
    """Write (key, payload, Kafka timestamp or None, partition or None) to a new topic. Return its name."""
    topic = f"history-{uuid.uuid4().hex[:8]}"
    with closing(KafkaAdminClient(bootstrap_servers=bootstrap)) as admin:
        admin.create_topics([NewTopic(topic, partitions, 1, topic_configs={"retention.ms": "-1"})])
    with closing(KafkaProducer(bootstrap_servers=bootstrap, linger_ms=50)) as producer:
        sent = [
            producer.send(topic, payload, key, timestamp_ms=stamp, partition=partition)
            for key, payload, stamp, partition in messages
        ]
        producer.flush()
    assert all(each.succeeded() for each in sent)
    return topic
