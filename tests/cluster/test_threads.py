"""Several threads of one process call `raycl.run`."""

import os
import subprocess
import sys

import pytest
from cluster.rig import PATIENCE, outcomes

THREADS = """
import os, sys, threading
from concurrent.futures import ThreadPoolExecutor

import ray
import torch

import raycl

# Two share a store and a seed, and two start a Ray each.
calls = [("none", "one", [0, 1]), (None, "one", [1, 2]), (None, "two", [3]), ("none", "two", [4, 5])]
start = threading.Barrier(len(calls))


def run(address, store, seeds):
    start.wait()
    table = raycl.run(sys.argv[1], address=address, store=store, seeds=seeds, progress=False)
    assert sorted(table["seed"].to_pylist()) == sorted(seeds * 4)


before = dict(os.environ), torch.get_rng_state().tolist()
with ThreadPoolExecutor(len(calls)) as pool:
    list(pool.map(run, *zip(*calls)))
assert not ray.is_initialized()
assert before[1] == torch.get_rng_state().tolist()
assert not (changed := {name for name, _ in os.environ.items() ^ before[0].items() if "RAY" in name}), changed
assert "PYTHONBREAKPOINT" not in os.environ
"""


@pytest.mark.slow
def test_threads_with_and_without_ray_get_the_results_of_a_lone_call(watched, undisturbed):
    done = subprocess.run(
        [sys.executable, "-c", THREADS, watched.file],
        env=os.environ | {"SLURM_CPUS_PER_TASK": "1"},  # one worker starts sooner than several
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert (done.returncode, done.stderr) == (0, "")
    for store in ("one", "two"):
        assert len(outcomes(store)) == 12
        assert outcomes(store).items() <= undisturbed.items()
    assert len(watched.started) == 24  # the seed that two asked for ran once
