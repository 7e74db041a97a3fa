"""The peer for `run`: Quix Streams, exactly once, with the numpy loop in its state.

It runs in `.venv-quix`.
"""

import sys

import numpy as np
from quixstreams import Application

from tests.benchmarks.textbook import Textbook

bootstrap, topic, group, folder = sys.argv[1:]
FEATURES = [f"f{number}" for number in range(8)]
LIMIT = 40.0


def score(record, state):
    # As bytes: the default, JSON, would turn each matrix into lists and back for every record.
    stored = state.get_bytes("model")
    model = Textbook(len(FEATURES)) if stored is None else Textbook.__new__(Textbook)
    if stored is not None:
        cells = np.frombuffer(stored).copy()
        model.count, model.mean, model.inverse = int(cells[0]), cells[1:9], cells[9:].reshape(8, 8)
    squared = model.score_and_learn(np.array([record[name] for name in FEATURES]))
    state.set_bytes(
        "model", np.float64(model.count).tobytes() + model.mean.tobytes() + model.inverse.tobytes()
    )
    return {"squared": squared} if model.count > 400 and squared > LIMIT else None


app = Application(
    bootstrap,
    consumer_group=group,
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    state_dir=folder,
    loglevel="WARNING",
)
frame = app.dataframe(app.topic(topic)).apply(score, stateful=True).filter(bool)
frame.to_topic(app.topic(f"{group}.alerts"))
app.run()
