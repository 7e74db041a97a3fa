"""All that `run` does at its start that can fail without a network, for `check`."""

from pathlib import Path

from monitor.config.settings import Settings, load_settings
from monitor.core.errors import MonitorError
from monitor.notify.post import Poster
from monitor.pipeline.edits import change_in_words, require_usable
from monitor.pipeline.pipeline import Pipeline
from monitor.pipeline.shape import shape_of, with_stored_features
from monitor.records.formats import format_for
from monitor.state.archive import read_archive
from monitor.stream.client.connect import client_for
from monitor.stream.runtime.recovery import key_source
from monitor.stream.runtime.topics import require_sendable


def check_startable(settings: Settings) -> str:
    """Return what the baseline's models keep, if not all."""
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
            return require_usable(baseline, pipeline.shape, path)
    return ""


def what_is_kept(settings: Settings, earlier: Path) -> str:
    """Say what becomes of the models of an earlier config, or of those in a state file."""
    if earlier.suffix.lower() not in (".yaml", ".yml"):
        old = read_archive(earlier).shape
    elif (before := load_settings(earlier, live=False)).records.features:
        old = shape_of(before.records, before.detector.method)
        if key_source(before.records) != key_source(settings.records):
            raise MonitorError("the key has changed, so the monitor would ask for `ctl reset models`")
    else:
        raise MonitorError(f"{earlier} lists no features. Name a file of `ctl export` in its place")
    try:
        change = change_in_words(
            old, shape_of(with_stored_features(settings.records, old), settings.detector.method)
        )
    except MonitorError as error:
        raise MonitorError(f"the monitor would ask for `ctl reset models` ({error})") from None
    return change or "The models keep all that they have learned."
