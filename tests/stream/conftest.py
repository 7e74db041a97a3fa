import pytest

from tests.stream.plant import Plant
from tests.support.rig import Rig


@pytest.fixture
def make_rig(bootstrap, tmp_path):
    rigs = []

    def make(partitions=1, on=bootstrap, **sections):
        rigs.append(Rig(on, tmp_path, partitions, **sections))
        return rigs[-1]

    yield make
    for rig in rigs:
        rig.close()


@pytest.fixture(params=["kafka-python", "confluent"])
def client(request):
    return request.param


@pytest.fixture
def make_plant(make_rig, monkeypatch):
    monkeypatch.setattr("monitor.cli.console.configure_logs", lambda: None)

    def make(machines, partitions=1, **sections):
        return Plant(make_rig(partitions, alerts={"scores_topic": None}, **sections), machines)

    return make
