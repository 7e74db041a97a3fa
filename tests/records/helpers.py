import json
from pathlib import Path

import numpy as np

from monitor.config.settings import load_settings
from monitor.core.types import NO_TIME, SECOND, Messages, Status
from monitor.records.decoder import Decoder
from monitor.records.files.source import FileSource
from monitor.records.rows import RowBuilder
from monitor.records.settings import RecordsSettings

CONFIG = Path(__file__).parents[2] / "config"
T0 = 1_700_000_000
"""2023-11-14T22:13:20Z"""


def example(name):
    return load_settings(CONFIG / f"{name}.yaml").records


def settings_of(given):
    return given if isinstance(given, RecordsSettings) else RecordsSettings.model_validate(given)


def messages(payloads, keys=b"k", first=0, arrived_ms=-1, headers=()):
    values = [
        each if each is None or isinstance(each, bytes) else json.dumps(each).encode() for each in payloads
    ]
    count = len(values)
    keys = keys if isinstance(keys, list) else [keys] * count
    return Messages(
        "t", 0, range(first, first + count), [arrived_ms] * count, keys, values, lambda _: headers
    )


def decode(given, payloads, **more):
    return Decoder(settings_of(given)).decode(messages(payloads, **more))


def build(given, payloads, **more):
    """Return the batches that the detector would see."""
    builder = RowBuilder(settings_of(given))
    return [builder.build(decode(given, payloads, **more)), builder.finish()]


def read(*paths, label=None, **given):
    with FileSource(paths, settings_of(given), label) as source:
        return list(source.batches())


def listing(*batches):
    """Return each row as (key, seconds after T0, values...), with None for what is missing, or its status."""
    return [
        (
            batch.keys[batch.key[row]],
            None if batch.time[row] == NO_TIME else (int(batch.time[row]) - T0 * SECOND) / SECOND,
            *(None if np.isnan(value) else value for value in batch.values[row].tolist()),
        )
        if batch.status[row] == Status.SCORED
        else Status(batch.status[row]).label
        for batch in batches
        for row in range(len(batch))
    ]


def details(*batches):
    return [rejection.detail for batch in batches for rejection in batch.rejections]
