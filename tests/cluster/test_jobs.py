"""From a laptop to a real head with token authentication, and back."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from cluster.rig import PATIENCE, Cluster, ended, outcomes, until
from helpers import cli, real_data
from store.bucket_server import KEY, SECRET

from raycl.store import Store

pytestmark = pytest.mark.slow

MNIST = """
seeds: 2
base: {stream: permuted-mnist, tasks: 2}
runs:
  - {method: finetune}
  - {method: er, writer: ring, per_class: 1}
"""


@pytest.fixture(scope="module")
def cluster():
    """Its head has credentials for the test bucket, as a cloud's head has its role."""
    with Cluster(environment={"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}) as started:
        started.add_node()
        yield started


@pytest.fixture
def laptop(cluster, tmp_path):
    """Runs a command against the cluster, on a machine with no data."""

    def laptop(*arguments, status=0, env=None):
        done = cli(*arguments, "--address", cluster.url, env=laptop.environment | (env or {}))
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        assert not [key for key in (cluster.token, KEY, SECRET) if key in done.stdout + done.stderr]
        return done

    laptop.environment = cluster.client | {"RAYCL_HOME": str(tmp_path / "laptop"), "HOME": str(tmp_path)}
    return laptop


def plain_job(cluster, *command):
    arguments = ["job", "submit", "--address", cluster.url, "--working-dir", "project", "--", *command]
    done = subprocess.run(
        [sys.executable, "-m", "ray.scripts.scripts", *arguments],
        env=os.environ | cluster.client,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return re.search(r"raysubmit_\w+", done.stdout)[0], done.stdout


def test_real_mnist_comes_home_as_a_local_run_gives_it(cluster, laptop):
    for environment in (cluster.head_environment, {"RAYCL_HOME": "with-data"}):
        assert cli("data", "import", "mnist", real_data("mnist.npz"), env=environment).returncode == 0
    Path("project").mkdir()
    (sweep := Path("project/mnist.yaml")).write_text(MNIST)
    local = cli("run", sweep, "--store", "local", "--address", "none", env={"RAYCL_HOME": "with-data"})
    assert min(row["accuracy"] for row in outcomes("local").values()) > 0.6

    done = laptop("submit", sweep)
    assert "4 runs to do" in done.stderr
    assert (done.stdout, outcomes("raycl-results")) == (local.stdout, outcomes("local"))
    again = laptop("submit", sweep)
    assert "nothing is submitted" in again.stderr
    assert again.stdout == local.stdout

    job = laptop("submit", sweep, "--detach", "--store", "later").stdout.strip()
    until(lambda: re.search(rf"{job} +succeeded .* mnist", laptop("job", "list").stdout), "the job to end")
    assert "4 new runs" in laptop("job", "fetch", job, "--store", "later").stderr
    assert outcomes("later") == outcomes("local")
    assert laptop("job", "attach", job, "--store", "later").stdout == local.stdout

    # An edit gives the second job another working folder, and it still resumes.
    sweep.write_text(MNIST.replace("seeds: 2", "seeds: 1"))
    plain_job(cluster, "raycl", "run", "mnist.yaml")
    sweep.write_text(MNIST)
    job, log = plain_job(cluster, "raycl", "run", "mnist.yaml")
    assert "2 runs to do" in log
    laptop("job", "fetch", job, "--store", "plain")
    assert outcomes("plain") == outcomes("local")
    assert not list(Path("laptop").rglob("*.npz"))


def test_ctrl_c_and_job_stop_lose_nothing(cluster, laptop, watched, undisturbed):
    cli("run", watched.file, "--seeds", 2, "--address", "none")
    watched.reset()
    client = watched.held(
        "-m", "raycl", "submit", watched.file, "--address", cluster.url, env=laptop.environment
    )
    client.send_signal(signal.SIGINT)
    status, errors = ended(client)
    assert status == 130
    assert f"{watched.RUNS - 8} runs to do" in errors
    job = re.search(r"raycl job stop (\S+)", errors)[1]
    assert laptop("submit", watched.file, "--detach").stdout.strip() == job  # and not a second one

    assert "is stopped" in laptop("job", "stop", job).stderr
    laptop("job", "attach", job, status=130)
    home = len(outcomes("raycl-results"))
    assert 8 < home < watched.RUNS
    watched.release()
    assert f"{watched.RUNS - home} runs to do" in laptop("submit", watched.file).stderr
    assert outcomes("raycl-results") == undisturbed


def test_a_search_comes_home_with_its_history(laptop, home):
    Path("own.npz").write_bytes((home / "tiny.npz").read_bytes())
    Path("find.yaml").write_text(
        "seeds: 1\nbase: {stream: split, dataset: own.npz, method: finetune, hidden: 8}\n"
        "search: {samples: 3, fresh_seeds: 2, space: {lr: {loguniform: [0.01, 1]}}}\n"
    )
    local = cli("search", "find.yaml", "--store", "local", "--address", "none")
    winner = Path("find-best.yaml").read_text()
    Path("find-best.yaml").unlink()
    assert laptop("submit", "find.yaml", "--search").stdout == local.stdout
    assert Path("find-best.yaml").read_text() == winner
    assert outcomes("raycl-results") == outcomes("local")
    Path("local").rename("moved")  # a store that the cluster has never seen, and that has every run
    assert "to do" not in laptop("submit", "find.yaml", "--search", "--store", "moved").stderr


def test_a_job_writes_to_a_bucket_and_no_key_is_left_anywhere(cluster, laptop, watched, undisturbed, bucket):
    uri = bucket.uri(keys=f"{KEY}:{SECRET}@")
    laptop("submit", watched.file, "--seeds", 1, "--store", uri)
    direct = cli(
        "run", watched.file, "--seeds", 2, "--store", uri, "--address", cluster.address, env=cluster.client
    )
    assert "4 runs to do" in direct.stderr
    assert len(found := outcomes(Store(uri))) == 8
    assert found.items() <= undisturbed.items()
    # Ray's logs, each folder that was uploaded, the stores on the head, and all on the laptop.
    files = [file for top in (cluster.folder, Path()) for file in top.rglob("*") if file.is_file()]
    assert any(file.name == "order.pickle" for file in files)
    keys = [key.encode() for key in (cluster.token, KEY, SECRET)]
    assert [file for file in files if any(key in file.read_bytes() for key in keys)] == []


@pytest.mark.parametrize("token", ["", "wrong"])
def test_a_missing_or_wrong_token_is_refused(cluster, laptop, token):
    environment = laptop.environment | {"RAY_AUTH_TOKEN": token}
    for command, address in (("submit", cluster.url), ("run", cluster.address)):
        done = cli(command, "quickstart", "--address", address, env=environment)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
        assert "is missing or wrong" in done.stderr
    assert not Path("raycl-results").exists()


PRETENDING = """
import platform, ray
from raycl.cli import main
from raycl.jobs import client
from raycl.orchestration import driver

{pretence}
ray._private.utils.compute_version_info = lambda: (ray.__version__, platform.python_version())
main()
"""
OTHER_RAY, OTHER_PYTHON = "ray.__version__ = '2.60.0'", "platform.python_version = lambda: '3.99.0'"


def pretending(pretence, laptop, *arguments):
    command = [sys.executable, "-c", PRETENDING.format(pretence=pretence), *arguments]
    return subprocess.run(command, env=os.environ | laptop.environment, capture_output=True, text=True)


def test_a_laptop_with_another_python_submits_and_hears_that_there_is_no_gpu(cluster, laptop):
    done = pretending(
        OTHER_PYTHON, laptop, "submit", "quickstart", "--device", "cuda", "--address", cluster.url
    )
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert "is submitted" in done.stderr
    assert "has no GPU and cannot add one" in done.stderr


def test_another_ray_is_refused_and_so_is_another_python_on_a_node(cluster, laptop):
    for pretence, command, address, cause in (
        (OTHER_RAY, "submit", cluster.url, "2.60.0"),
        (OTHER_RAY, "run", cluster.address, "2.60.0"),
        (OTHER_PYTHON, "run", cluster.address, "3.99.0"),
    ):
        done = pretending(pretence, laptop, command, "quickstart", "--address", address)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
        assert cause in done.stderr
    assert not Path("raycl-results").exists()


def test_the_two_addresses_of_a_head_are_told_apart(cluster, laptop):
    for command, address in (("submit", cluster.address), ("run", cluster.url.removeprefix("http://"))):
        done = cli(command, "quickstart", "--address", address, env=laptop.environment, timeout=120)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
        assert "dashboard" in done.stderr


@pytest.mark.parametrize("verb", ["attach", "fetch", "stop"])
def test_an_unknown_job_is_refused(laptop, verb):
    assert "has no job 'no/such job'" in laptop("job", verb, "no/such job", status=2).stderr
    assert not Path("raycl-results").exists()
