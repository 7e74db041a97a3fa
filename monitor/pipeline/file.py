"""A whole pipeline in a file: for `score --state`, and for the baseline of a live monitor."""

from pathlib import Path

from monitor.pipeline.pipeline import Pipeline
from monitor.state.archive import read_archive, require_shape, write_archive
from monitor.state.schema import Archive
from monitor.state.snapshot import seal, unseal_key


def save_state(path: Path, pipeline: Pipeline, rows: int) -> None:
    keys = {key: seal(pipeline.snapshot(key)) for key in pipeline.keys}
    write_archive(path, Archive(pipeline.shape, keys, rows))


def load_state(path: Path, pipeline: Pipeline) -> int:
    """Fill a new pipeline. Return the number of rows that had been read."""
    archive = read_archive(path)
    require_shape(archive, pipeline.shape, path)
    for key, data in archive.keys.items():
        pipeline.restore(key, unseal_key(data, key, archive.shape))
    return archive.rows
