"""A whole pipeline in a file: for `score --state`, and for the baseline of a live monitor."""

from pathlib import Path

from monitor.pipeline.pipeline import Pipeline
from monitor.pipeline.snapshots import Snapshots
from monitor.state.archive import read_archive, require_shape, write_archive
from monitor.state.snapshot import Archive


def save_state(path: Path, pipeline: Pipeline, rows: int) -> None:
    snapshots = Snapshots(pipeline)
    keys = {key: snapshots.take(key) for key in pipeline.registry.slots.of}
    write_archive(path, Archive(snapshots.shape, keys, rows))


def load_state(path: Path, pipeline: Pipeline) -> int:
    """Fill a new pipeline. Return the number of rows that had been read."""
    archive, snapshots = read_archive(path), Snapshots(pipeline)
    require_shape(archive, snapshots.shape, path)
    for key, data in archive.keys.items():
        snapshots.restore(key, data)
    return archive.rows
