"""Each fault ends, after at most the same command again, as the undisturbed sweep does."""

import functools
import os
import resource
import shutil
import signal
from pathlib import Path

import psutil
import pytest
from cluster.rig import ended, outcomes, until
from helpers import cli

from raycl.store import Store

pytestmark = pytest.mark.slow


@pytest.fixture
def run(cluster, watched, tmp_path):
    """`raycl run` on the cluster: to its end, or `held` once some of its runs are stored."""
    (tmp_path / "tmp").mkdir()

    def run(*more, held=False, store="store", env=None):
        arguments = ["run", watched.file, "--address", cluster.address, "--store", store, *more]
        env = cluster.client | {"TMPDIR": str(tmp_path / "tmp")} | (env or {})
        if not held:
            return cli(*arguments, env=env)
        driver = watched.held("-m", "raycl", *arguments, env=env)
        until(lambda: len(Store(store).table()), "a stored run")
        return driver

    return run


def test_a_worker_is_killed(run, watched, undisturbed):
    driver = run(held=True)
    os.kill(watched.waiting[0], signal.SIGKILL)
    watched.release()
    status, errors = ended(driver)
    assert (status, outcomes("store")) == (0, undisturbed)
    assert "A worker died" in errors
    assert len(watched.started) <= watched.RUNS + 6  # at most its pack went again


def test_a_node_is_killed_and_replaced(run, cluster, watched, undisturbed):
    driver = run(held=True)
    worker = watched.waiting[0]
    (node,) = (node for node in cluster.nodes if worker in {child.pid for child in cluster.processes(node)})
    cluster.remove_node(node)
    replacement = cluster.add_node()
    until(
        lambda: set(watched.waiting) & {p.pid for p in cluster.processes(replacement)}, "the new node's trial"
    )
    watched.release()
    assert (ended(driver)[0], outcomes("store")) == (0, undisturbed)


def test_the_driver_is_killed_and_then_interrupted(run, watched, undisturbed, tmp_path):
    def stored():
        return {row["run_id"]: row for row in Store("store").table().to_pylist()}

    before = {}
    for sent, expected in ((signal.SIGKILL, -9), (signal.SIGINT, 130)):
        watched.reset()
        driver = run(held=True)
        until(lambda before=before: len(stored()) > len(before), "a new run")
        driver.send_signal(sent)
        status, errors = ended(driver)
        assert status == expected
        assert f"{watched.RUNS - len(before)} runs to do" in errors
        assert bool(list((tmp_path / "tmp").glob("raycl-*"))) == (sent == signal.SIGKILL)
        assert before.items() <= stored().items()
        before = stored()
        until(lambda: not any(map(psutil.pid_exists, watched.waiting)), "its workers to end")
    watched.release()
    again = run()
    assert (again.returncode, outcomes("store")) == (0, undisturbed)
    assert f"{watched.RUNS - len(before)} runs to do" in again.stderr
    assert before.items() <= stored().items()


def test_tunes_folder_is_deleted(run, cluster, watched, undisturbed, tmp_path):
    driver = run(held=True)
    (storage,) = (tmp_path / "tmp").glob("raycl-*.tmp")
    for folder in (storage, cluster.folder / "ray/session_latest/artifacts"):
        # Moved first, since Tune may be writing there.
        shutil.rmtree(folder.rename(folder.with_name("deleted")), ignore_errors=True)
    os.kill(watched.waiting[0], signal.SIGKILL)  # so that Tune has something to write there
    watched.release()
    assert (ended(driver)[0], outcomes("store")) == (0, undisturbed)


def test_the_cache_actor_is_killed_and_the_drivers_disk_is_full_for_a_while(
    run, cluster, watched, undisturbed
):
    driver = run(held=True)
    (cache,) = (p for p in cluster.processes(cluster.nodes[0]) if p.name().startswith("ray::Cache"))
    cache.kill()
    limit = functools.partial(resource.prlimit, driver.pid, resource.RLIMIT_FSIZE)
    usual = limit((1000, resource.RLIM_INFINITY))  # no row fits: not in the store, nor under RAYCL_HOME
    watched.release()
    until(lambda: len(watched.started) > 60 or driver.poll() is not None, "the sweep to go on")
    limit(usual)
    status, errors = ended(driver)
    assert "Results are held" in errors
    assert (status, outcomes("store")) == (0, undisturbed)
    assert len(watched.started) == watched.RUNS


def test_the_bucket_is_out_of_reach_for_a_while(run, watched, undisturbed, bucket, home, monkeypatch):
    for name, value in bucket.environment.items():
        monkeypatch.setenv(name, value)
    store = bucket.uri()
    driver = run(held=True, store=store)
    bucket.stop()
    try:
        watched.release()
        until(lambda: list(home.glob("held/*/runs/*.parquet")), "rows to be held")
    finally:
        bucket.start()
    status, errors = ended(driver)
    assert "Results are held" in errors
    assert status == 0 or run(store=store).returncode == 0
    assert outcomes(Store(store)) == undisturbed
    assert not list(home.glob("held/*/runs/*.parquet"))


def test_a_store_file_is_cut_short(run, watched, undisturbed):
    driver = run(held=True)
    file = next(Path("store/runs").glob("run-*.parquet"))
    os.truncate(file, file.stat().st_size // 2)
    watched.release()
    status, errors = ended(driver)
    assert (status, outcomes("store")) == (0, undisturbed)
    assert errors.count(file.name) == 1
    assert (Path("store/damaged") / file.name).exists()
    assert watched.RUNS < len(watched.started) <= watched.RUNS + 6


def test_a_pack_runs_out_of_memory(run, watched, undisturbed):
    (watched.control / "leak").touch()
    done = run()
    assert (done.returncode, outcomes("store")) == (0, undisturbed)
    assert "ran out of memory" in done.stderr
    assert len(watched.started) == watched.RUNS + 1  # only the run that met the limit went again


def test_a_run_that_always_kills_its_worker_fails_alone(cluster, watched):
    sweep = watched.file.with_name("crashing.yaml")
    sweep.write_text(watched.file.read_text().replace("24", "1") + "  - {trouble: [crash, garbled]}\n")
    done = cli("run", sweep, "--address", cluster.address, "--store", "store", env=cluster.client)
    assert done.returncode == 1
    assert sorted(row["status"] for row in outcomes("store").values()) == ["done"] * 4 + ["failed"] * 2
    assert "1 run failed" in done.stderr
    assert "Its worker died each time" in done.stderr
    assert "MemoryError: caf\\udce9 xxx" in done.stderr
    assert len(done.stderr) < 10_000
