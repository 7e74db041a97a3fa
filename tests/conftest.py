import os

import pytest
from hypothesis import settings

from tests.support.broker import Broker, missing_programs
from tests.support.skip import lacking

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def bootstrap(tmp_path_factory):
    """The address of a real Kafka that all tests share, so each needs topics of its own."""
    if address := os.environ.get("KAFKA_BOOTSTRAP"):
        yield address
        return
    if reason := missing_programs():
        lacking(reason)
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker.bootstrap
