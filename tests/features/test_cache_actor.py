"""The actor, on a real Ray."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
import ray
import torch
from extracted import assert_timms_own, cell, extracted
from helpers import specs

import raycl
from raycl.engine.feed import Resident
from raycl.engine.run import Run
from raycl.orchestration import extraction, session
from raycl.orchestration.cache import CacheAddress
from raycl.orchestration.pickling import wrapped_backbone

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with session.embedded(gpus=0):
        yield


def kill(title, when, killed):
    """Kill -9 one of our own Ray's workers with a title, once something has happened."""
    deadline = time.monotonic() + 300
    while time.monotonic() < deadline:
        for process in psutil.Process().children(recursive=True) if when() else ():
            try:
                if title in " ".join(process.cmdline()):
                    process.kill()
                    return killed.append(title)
            except psutil.Error:
                continue
        time.sleep(0.02)
    return None


@pytest.mark.parametrize("victim", ["ray::_extract", "ray::Cache"])
def test_a_kill_during_extraction_and_another_during_trials_change_no_result(
    base, victim, monkeypatch, capfd
):
    sweep = {"seeds": 8, "base": base | {"resize": 64, "method": "er", "hidden": "32", "epochs": 5}}
    [shards], killed = specs(**sweep["base"])[0].cell.source.shards, []

    def killer():
        kill(victim, shards.written, killed)
        assert len(shards.written()) < len(shards.numbers)
        kill("ray::Cache", lambda: any(Path("raycl-results/runs").glob("*.parquet")), killed)

    with ThreadPoolExecutor(1) as pool:
        killing = pool.submit(killer)
        disturbed = raycl.run(sweep)
        killing.result()
    assert killed == [victim, "ray::Cache"]
    assert not capfd.readouterr().out
    first = shards.load().x_train

    monkeypatch.setenv("RAYCL_HOME", "another home")
    undisturbed = raycl.run(sweep, store="undisturbed", address="none")
    assert disturbed["status"].to_pylist() == ["done"] * 8
    assert disturbed["accuracy_matrix"] == undisturbed["accuracy_matrix"]
    assert np.array_equal(first, shards.load().x_train)


def test_two_sweeps_that_ask_at_once_share_one_extraction(base):
    [shards], seen = specs(**base, method="ncm")[0].cell.source.shards, {}
    address = CacheAddress.here()

    def tick():
        for file in shards.folder.glob("*.npz"):
            seen.setdefault(file.name, set()).add(file.stat().st_ino)

    threads = [threading.Thread(target=address.extract, args=(shards, False, tick)) for _ in range(2)]
    [thread.start() for thread in threads], [thread.join() for thread in threads], tick()
    assert {name: len(versions) for name, versions in seen.items()} == {"0.npz": 1, "1.npz": 1, "2.npz": 1}


def test_two_workers_hold_one_copy_that_no_run_can_change(base):
    np.savez(
        "wide.npz",
        x_train=np.random.default_rng(0).random((12_000, 2048), np.float32),
        y_train=np.arange(12_000) % 4,
    )
    [spec], address = specs(stream="split", dataset="wide.npz", method="er", hidden="8"), CacheAddress.here()
    actor = address.actor()  # noqa: F841 (it lives as long as this handle)

    @ray.remote(num_cpus=0)
    class Worker:
        def hold(self):
            """The private bytes that getting the arrays and reading them all has cost, and their sum."""
            before = psutil.Process().memory_info()
            self.arrays = address.arrays(spec.cell.source)
            total = float(self.arrays.x_train.sum())
            after = psutil.Process().memory_info()
            return (
                (after.rss - after.shared) - (before.rss - before.shared),
                after.shared - before.shared,
                total,
            )

        def scribble(self):
            run = Run(spec, Resident(spec.cell.source, self.arrays, torch.device("cpu")))
            for batch in (*run._view(0).batches(10**6), run.feed.test(0, torch.arange(50))):
                batch.x.zero_(), batch.y.zero_()
            return self.arrays.x_train.flags.writeable

    workers, size = [Worker.remote() for _ in range(2)], spec.cell.source.load().x_train.nbytes
    first = ray.get([worker.hold.remote() for worker in workers])
    print(f"array {size:,} bytes; private and shared bytes in each worker: {[found[:2] for found in first]}")
    assert all(private < 0.2 * size and shared > 0.95 * size for private, shared, _ in first)
    assert not ray.get(workers[0].scribble.remote())
    assert ray.get(workers[1].hold.remote())[2] == first[0][2] > 0


@pytest.mark.parametrize("kind", ["conv", "vit"])
def test_features_on_ray_are_timms_own(photos, models, kind):
    settings = photos | models[kind]
    assert_timms_own(extracted(address=None, **settings), settings)


def test_a_plug_ins_backbone_reaches_the_workers_and_so_does_its_error(photos, plugin):
    plugin("""
        @raycl.backbone("pooled")
        class Pooled(raycl.Backbone):
            def build(self, weights, size):
                return torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(2), torch.nn.Flatten())

        @raycl.backbone("fussy")
        class Fussy(Pooled):
            def preprocess(self, size):
                return lambda image: torch.ones(3, 2, 2) * (1 // (image.width == image.height))
    """)
    sweep = {"plugins": ["mine.py"], "base": photos | {"features": "pooled", "method": ["ncm", "ahb"]}}
    on_ray, here = raycl.run(sweep), raycl.run(sweep, store="here", address="none")
    assert on_ray["accuracy_matrix"] == here["accuracy_matrix"] and on_ray["accuracy"][0].as_py() == 1
    with pytest.raises(raycl.InputError, match=r"^features: fussy failed \(ZeroDivisionError"):
        raycl.run(sweep, set={"features": "fussy"})


def test_shards_are_read_only_as_workers_need_them(photos, models, monkeypatch):
    monkeypatch.setattr(extraction, "BYTES_AHEAD", 1)
    features, read = cell(**photos | models["conv"]).source.features, []
    shards = ((read.append(n) or n, np.zeros((1, 8, 8, 3), np.uint8)) for n in range(100))
    backbone, workers = wrapped_backbone(features), ray.cluster_resources()["CPU"]
    results = extraction.on_cluster(
        features.read_weights(), shards, backbone=backbone, features=features, gpu=False
    )
    ahead = [len(read) - done for done, _ in enumerate(results)]
    assert len(ahead) == 100 and max(ahead) <= workers + 1
