"""A whole pipeline in a file: for `score --state`, and for the baseline of a live monitor."""

import logging
from pathlib import Path

from monitor.pipeline.edits import require_usable
from monitor.pipeline.pipeline import Pipeline
from monitor.state.archive import read_archive, write_archive
from monitor.state.schema import Archive
from monitor.state.snapshot import seal, unseal_key

log = logging.getLogger(__name__)


def save_state(path: Path, pipeline: Pipeline, rows: int) -> None:
    keys = {key: seal(pipeline.snapshot(key)) for key in pipeline.keys}
    write_archive(path, Archive(pipeline.shape, keys, rows))


def load_state(path: Path, pipeline: Pipeline) -> int:
    """Fill a new pipeline. Return the number of rows that had been read."""
    archive = read_archive(path)
    if change := require_usable(archive, pipeline.shape, path):
        log.info("%s", change)
    for key, data in archive.keys.items():
        pipeline.restore(key, unseal_key(data, key, archive.shape))
    return archive.rows
