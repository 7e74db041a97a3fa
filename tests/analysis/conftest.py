import logging

import pytest


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Commands set up logging for a process of their own.
    monkeypatch.setattr(logging.root, "handlers", [])
