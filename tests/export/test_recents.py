from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from monitor.core.types import SECOND, Batch
from monitor.export.recents import POINTS, Recents

MINUTE = 60 * SECOND


def note(recents, scores, now, seconds=None, key="a"):
    score = np.array(scores, float)
    times = {} if seconds is None else {"time": np.array(seconds, np.int64) * SECOND}
    batch = Batch.of(["x"], score[:, None], [key], np.zeros(len(score), np.int32), **times)
    scores = SimpleNamespace(score=score, distance=2 * score, expected_values=batch.values - 1)
    recents.note(SimpleNamespace(batch=batch, scores=scores), now)


def chart(recents, key):
    points = recents.chart(key)
    return list(zip((points.time // SECOND).tolist(), points.score.tolist(), strict=True))


def test_a_peak_lasts_at_least_one_window_and_at_most_two():
    recents = Recents(MINUTE, SECOND, lambda: 1 << 20)
    note(recents, [9, 0.5], now=2 * MINUTE - 1)
    note(recents, [0.2], now=2 * MINUTE)
    peaks = recents.peaks(3 * MINUTE - 1)
    assert (peaks.score[0], peaks.distance[0]) == (9, 18)
    assert recents.peaks(3 * MINUTE).score[0] == 0.2


def test_a_slow_key_shows_its_latest_score():
    recents = Recents(MINUTE, SECOND, lambda: 1 << 20)
    note(recents, [9, 0.5], now=MINUTE)
    assert recents.peaks(60 * MINUTE).score[0] == 0.5


def test_a_key_without_a_score_takes_no_room():
    recents = Recents(MINUTE, SECOND, lambda: 1 << 20)
    note(recents, [np.nan], now=MINUTE)
    assert (len(recents.slots), chart(recents, "a")) == (0, [])


def test_a_new_key_inherits_nothing_from_a_forgotten_one():
    recents = Recents(MINUTE, SECOND, lambda: 1 << 20)
    note(recents, [9, 9], MINUTE, [1, 2])
    recents.forget("a")
    note(recents, [0.5], MINUTE, [3], key="b")
    assert (recents.peaks(MINUTE).score.tolist(), chart(recents, "b")) == ([0.5], [(3, 0.5)])


@given(st.lists(st.integers(0, 99), min_size=1, max_size=300), st.integers(1, 50))
def test_the_chart_holds_the_highest_score_of_each_latest_step_however_batches_are_cut(scores, size):
    recents = Recents(MINUTE, 2 * SECOND, lambda: 1 << 20)
    for first in range(0, len(scores), size):
        part = scores[first : first + size]
        note(recents, part, MINUTE, range(first, first + len(part)))
    steps = [max(range(len(scores))[at : at + 2], key=scores.__getitem__) for at in range(0, len(scores), 2)]
    assert chart(recents, "a") == [(second, scores[second]) for second in steps[-POINTS:]]
    points = recents.chart("a")
    assert points.values[:, 0].tolist() == (points.expected[:, 0] + 1).tolist() == points.score.tolist()


def test_keys_past_the_room_for_readings_keep_their_scores():
    recents = Recents(MINUTE, SECOND, lambda: 3 * POINTS * 8 - recents.readings_bytes)
    for key in "abcde":
        note(recents, [2], MINUTE, [1], key)
    assert [recents.chart(key).values.size for key in "abcde"] == [1, 1, 1, 0, 0]
    assert chart(recents, "e") == [(1, 2)]
