"""The benchmarks' loops must do the same work as the engine, or their ratios mean nothing."""

import json
import subprocess
import sys

import pytest
from helpers import ROOT
from runs import MLP, RESNET, in_torchs_order, trained
from torch.nn.utils import parameters_to_vector

from raycl import metrics
from raycl.engine import machine

SPLIT = {"stream": "split", "dataset": "digits", "tasks": 3, "train_rows": 100, "hidden": "32x32"}


@pytest.mark.parametrize(
    "settings",
    [
        *(SPLIT | {"method": method, "buffer_size": 1} for method in ("agem", "mer")),
        *(MLP | {"method": method, "train_rows": 100, "strength": 1} for method in ("ewc", "mas", "rwalk")),
        MLP | {"method": "er", "writer": "mof-reservoir", "per_class": 1, "replay_batch": 30},
        SPLIT | {"method": "combined-replay", "buffer_size": 5, "noise": 0},
        RESNET | {"method": "er", "writer": "unforgettable-ring", "lr": 1e-4, "train_rows": 20},
    ],
    ids=lambda settings: settings["method"],
)
def test_the_plain_loop_reaches_the_engines_weights(settings, monkeypatch):
    """With the whole memory replayed and no noise, the two differ only in rounding."""
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import plain

    with machine.configured():
        run = trained(**settings)
    loop = plain.LOOPS[settings["method"]](run.spec, run.feed.data.arrays, "cpu")
    start = parameters_to_vector(loop.model.parameters())
    assert loop.run() == pytest.approx(metrics.accuracy(run.matrix), abs=0.01)
    end = parameters_to_vector(loop.model.parameters())
    assert (end - in_torchs_order(run)).norm() < 0.01 * (end - start).norm()


@pytest.mark.slow
def test_the_gpu_script_works_at_a_small_size_on_a_cpu():
    command = [sys.executable, ROOT / "benchmarks" / "gpu.py", "--device", "cpu", "--small"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    columns = [result for result in map(json.loads, done.stdout.splitlines()) if "column" in result]
    assert [result["engines"] for result in columns] == [["batched done"]] * 3
