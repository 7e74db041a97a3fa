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
    recents.note(SimpleNamespace(batch=batch, scores=SimpleNamespace(score=score, distance=2 * score)), now)


def test_a_peak_lasts_at_least_one_window_and_at_most_two():
    recents = Recents(MINUTE, SECOND)
    note(recents, [9, 0.5], now=2 * MINUTE - 1)
    note(recents, [0.2], now=2 * MINUTE)
    peaks = recents.peaks(3 * MINUTE - 1)
    assert (peaks.score[0], peaks.distance[0]) == (9, 18)
    assert recents.peaks(3 * MINUTE).score[0] == 0.2


def test_a_slow_key_shows_its_latest_score():
    recents = Recents(MINUTE, SECOND)
    note(recents, [9, 0.5], now=MINUTE)
    assert recents.peaks(60 * MINUTE).score[0] == 0.5


def test_a_key_without_a_score_takes_no_room():
    recents = Recents(MINUTE, SECOND)
    note(recents, [np.nan], now=MINUTE)
    assert (len(recents.slots), recents.chart("a")) == (0, [])


def test_a_new_key_inherits_nothing_from_a_forgotten_one():
    recents = Recents(MINUTE, SECOND)
    note(recents, [9, 9], MINUTE, [1, 2])
    recents.forget("a")
    note(recents, [0.5], MINUTE, [3], key="b")
    assert (recents.peaks(MINUTE).score.tolist(), recents.chart("b")) == ([0.5], [(3, 0.5)])


@given(st.lists(st.integers(0, 99), min_size=1, max_size=300), st.integers(1, 50))
def test_the_chart_holds_the_highest_score_of_each_latest_step_however_batches_are_cut(scores, size):
    recents = Recents(MINUTE, 2 * SECOND)
    for first in range(0, len(scores), size):
        part = scores[first : first + size]
        note(recents, part, MINUTE, range(first, first + len(part)))
    steps = [(first, max(scores[first : first + 2])) for first in range(0, len(scores), 2)]
    assert recents.chart("a") == steps[-POINTS - 1 :]
