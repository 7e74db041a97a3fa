import struct
import zlib
from pathlib import Path

import msgspec
import numpy as np
import pytest

from monitor.core.errors import DamagedError, MonitorError
from monitor.core.types import SECOND
from monitor.detect.blocks import Block
from monitor.detect.layouts import Mode
from monitor.pipeline.file import load_state, save_state
from monitor.state.archive import read_archive
from monitor.state.arrays import Arrays
from tests.state.story import SECONDS, START, busy_plant, new_pipeline, play

STORED = Path(__file__).with_name("format-1.snapshot")


def with_history(method):
    pipeline = new_pipeline(method)
    play(pipeline, busy_plant, 0, 985)
    pipeline.pin("pinned", True)
    pipeline.accept("accepted", (START + 985) * SECOND)
    play(pipeline, busy_plant, 985, SECONDS)
    pipeline.mute("drifting", (START + 5000) * SECOND)
    return pipeline


@pytest.mark.parametrize("method", ["adaptive", "plain"])
def test_a_saved_pipeline_goes_on_as_if_it_had_never_stopped(method, tmp_path):
    original, restored = with_history(method), new_pipeline(method)
    save_state(tmp_path / "state", original, 2002)
    assert load_state(tmp_path / "state", restored) == 2002
    assert restored.mutes() == original.mutes() != {}
    assert restored.undo("accepted", 0) == original.undo("accepted", 0)
    ours, theirs = (play(pipeline, busy_plant, SECONDS, 1300).scores for pipeline in (restored, original))
    np.testing.assert_array_equal(ours.score, theirs.score)
    assert ours.alerts == theirs.alerts


def test_arrays_of_any_shape_and_type_come_back_by_name():
    given = {
        "count": np.int64(7),
        "flags": np.array([True, False, True]),
        "stack": np.arange(24, dtype=np.float32).reshape(2, 3, 4)[:, ::2].T,
        "none": np.zeros((0, 5), np.uint8),
    }
    found = msgspec.msgpack.decode(msgspec.msgpack.encode(Arrays.of(given)), type=Arrays).read()
    assert list(found) == list(given)
    for name, array in given.items():
        np.testing.assert_array_equal(found[name], array, strict=True)


def test_a_missing_array_keeps_its_default_and_an_unknown_one_is_left_out():
    stored = Arrays.of({"retired": np.ones(5), "gap": np.array([1.0, 2.0])})
    fields = Block.unpack(Mode, stored, 2, (0, 1)).fields
    assert (fields["gap"].tolist(), fields["repeats"].tolist()) == ([1, 2], [0, 0])


def test_a_snapshot_that_does_not_fit_is_damaged_and_leaves_no_key_behind():
    snapshot, pipeline = with_history("adaptive").snapshot("pinned"), new_pipeline("adaptive")
    detector = snapshot.detector
    misshapen = Arrays.of({name: np.zeros((7, 7, 7)) for name in detector.arrays.read()})
    for changes in (
        {"rows": snapshot.rows[:-9]},
        {"detector": msgspec.structs.replace(detector, arrays=misshapen)},
        {"detector": msgspec.structs.replace(detector, arrays=Arrays(detector.arrays.index, b"short"))},
    ):
        with pytest.raises(DamagedError, match="key 'pinned' does not fit"):
            pipeline.restore("pinned", msgspec.structs.replace(snapshot, **changes))
        assert not pipeline.keys
        assert not pipeline.overview().keys


def test_any_damage_is_noticed(tmp_path):
    whole, random = STORED.read_bytes(), np.random.default_rng(0)
    for place in [*range(12), *random.integers(len(whole), size=50)]:
        flipped = bytearray(whole)
        flipped[place] ^= 1 << random.integers(8)
        for damaged in (flipped, whole[:place]):
            (tmp_path / "state").write_bytes(damaged)
            with pytest.raises(DamagedError):
                read_archive(tmp_path / "state")


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    body = b"\x03anything"
    (tmp_path / "state").write_bytes(b"OMS" + struct.pack("<I", zlib.crc32(body)) + body)
    with pytest.raises(MonitorError, match=r"has format 3.*Upgrade"):
        read_archive(tmp_path / "state")


def test_models_for_other_settings_are_refused_by_name():
    with pytest.raises(MonitorError, match="method: was 'adaptive', is now 'plain'"):
        load_state(STORED, new_pipeline("plain"))
