"""All that `run` does at its start that can fail without a network, for `check`."""

from monitor.config.settings import Settings
from monitor.notify.post import Poster
from monitor.pipeline.pipeline import Pipeline
from monitor.pipeline.shape import with_stored_features
from monitor.records.formats import format_for
from monitor.state.archive import read_archive, require_shape
from monitor.stream.client.connect import client_for
from monitor.stream.runtime.topics import require_sendable


def check_startable(settings: Settings) -> None:
    records, path = settings.records, settings.state.baseline
    client_for(settings.kafka)
    format_for(records)
    for receiver in filter(None, (settings.notify.alertmanager, settings.notify.webhook)):
        Poster(receiver)
    if baseline := path and read_archive(path):
        records = with_stored_features(records, baseline.shape)
    if records.features:
        pipeline = Pipeline(settings.name, records, settings.detector)
        require_sendable(pipeline.largest_snapshot)
        if baseline and path:
            require_shape(baseline, pipeline.shape, path)
