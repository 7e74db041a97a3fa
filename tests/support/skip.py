import os

import pytest


def lacking(reason):
    """Skip a test whose outside program is missing. CI installs them all, so there it is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
