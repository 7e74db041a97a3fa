"""Snapshots in a file, which is replaced whole or not at all."""

import os
from pathlib import Path

from monitor.core.errors import MonitorError
from monitor.core.files import written_whole
from monitor.state.detector import DetectorState
from monitor.state.schema import Archive, KeySnapshot, Shape
from monitor.state.snapshot import seal, unseal_archive, unseal_key


def write_archive(path: Path, archive: Archive) -> None:
    with written_whole(path) as file:
        file.write(seal(archive))
        file.flush()
        os.fsync(file.fileno())


def read_archive(path: Path) -> Archive:
    try:
        return unseal_archive(path.read_bytes(), str(path))
    except OSError as error:
        raise MonitorError(f"cannot read {path}: {error.strerror}") from None


def models_in(archive: Archive) -> dict[str, DetectorState]:
    """Return each key's `Engine.dump`."""
    snapshots = {key: unseal_key(data, key, archive.shape) for key, data in archive.keys.items()}
    return {key: snapshot.detector for key, snapshot in snapshots.items() if snapshot.detector}


def archive_of(shape: Shape, models: dict[str, DetectorState], rows: int = 0) -> Archive:
    """Return an archive of each key's `Engine.dump`."""
    return Archive(
        shape, {key: seal(KeySnapshot(shape.fingerprint, dump)) for key, dump in models.items()}, rows
    )
