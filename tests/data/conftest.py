import pytest


@pytest.fixture(autouse=True)
def empty_home(tmp_path_factory, monkeypatch):
    """These tests import and damage data, so each has a RAYCL_HOME to itself."""
    folder = tmp_path_factory.mktemp("empty")
    monkeypatch.setenv("RAYCL_HOME", str(folder))
    return folder
