import pytest
from cluster.rig import Cluster, Watched, outcomes
from helpers import cli
from store.bucket_server import bucket  # noqa: F401


@pytest.fixture(scope="module")
def cluster():
    """A head and two worker nodes of one core."""
    with Cluster() as started:
        started.add_node()
        started.add_node()
        yield started


@pytest.fixture(scope="session")
def _watched(tmp_path_factory, home):
    return Watched(tmp_path_factory.mktemp("watched"), home / "tiny.npz")


@pytest.fixture(scope="session")
def undisturbed_store(_watched, tmp_path_factory):
    """What the watched sweep gives in one process, with no Ray."""
    store = tmp_path_factory.mktemp("undisturbed")
    done = cli("run", _watched.file, "--store", store, "--address", "none")
    assert done.returncode == 0, done.stderr
    return store


@pytest.fixture(scope="session")
def undisturbed(_watched, undisturbed_store):
    found = outcomes(undisturbed_store)
    assert len(found) == _watched.RUNS
    assert len({row["accuracy"] for row in found.values()}) > 5
    return found


@pytest.fixture
def watched(_watched, undisturbed):
    _watched.reset()
    yield _watched
    _watched.reset()
