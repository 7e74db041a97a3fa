import os
import tempfile
from contextlib import ExitStack

import pytest
from hypothesis import settings

from tests.support.broker import Broker, missing_programs
from tests.support.chromium import chromium
from tests.support.skip import lacking

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_xdist_setupnodes(config):
    """Let parallel test processes share one broker."""
    if "KAFKA_BOOTSTRAP" not in os.environ and not missing_programs():
        stack = ExitStack()
        config.add_cleanup(stack.close)
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="kafka-"))
        os.environ["KAFKA_BOOTSTRAP"] = stack.enter_context(Broker(folder)).bootstrap


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def open_page(browser):
    """Opens an address, and fails the test on a script error, a refused script or a request to elsewhere."""
    mistakes = []

    def open_page(address, **options):
        page = stack.enter_context(browser.new_context(**options)).new_page()
        home = "/".join(address.split("/")[:3]) if address.startswith("http") else address
        page.on("pageerror", lambda error: mistakes.append(error.stack))
        page.on("console", lambda line: "Failed to load" in line.text or mistakes.append(line.text))
        page.on("request", lambda request: request.url.startswith(home) or mistakes.append(request.url))
        page.goto(address)
        return page

    with ExitStack() as stack:
        yield open_page
    assert mistakes == []


@pytest.fixture(scope="session")
def java():
    """For tests that start a broker of their own."""
    if reason := missing_programs():
        lacking(reason)


@pytest.fixture(scope="session")
def bootstrap(request, tmp_path_factory):
    """The address of a real Kafka that all tests share, so each needs topics of its own."""
    if address := os.environ.get("KAFKA_BOOTSTRAP"):
        yield address
        return
    request.getfixturevalue("java")
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker.bootstrap
