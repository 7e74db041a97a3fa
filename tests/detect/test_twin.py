"""The kernel gives the scores of its slow twin."""

import numpy as np
import pytest

from tests.detect import twin
from tests.detect.plant import Plant, Run


def correlated(plant):
    return plant.healthy(4000, 0.9)


def on_and_off(plant):
    return plant.healthy(4000) + 200 * (np.arange(4000) // 150 % 2)[:, None] * plant.shift(1, 1)


def curved(plant):
    load = plant.random.uniform(0, 1, 5000)
    return np.c_[load, load**3, np.sin(4 * load)] + plant.random.normal(0, 0.02, (5000, 3))


def spiky(plant):
    values = np.c_[plant.healthy(4000), plant.healthy(4000)[:, :5]]
    values[500:3800:300, 2] += 2.5
    values[100, 0] = 1e9
    return values


@pytest.mark.parametrize("stream", [correlated, on_and_off, curved, spiky])
def test_scores_and_the_opening_of_an_incident_match(stream):
    values = stream(Plant(0))
    values[-60:, 0] += 1.5 * values[:, 0].clip(-3, 3).std()
    expected, opened = twin.scores(values)
    run = Run(values)
    assert run.openings() == [opened]
    assert opened > len(values) - 60
    np.testing.assert_allclose(run.score, expected, rtol=1e-6)
