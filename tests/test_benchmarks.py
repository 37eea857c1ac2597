"""The benchmarks' loops must do the same work as the engine, or their ratios mean nothing."""

import json
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch
from graph_emulator import emulated
from helpers import ROOT, specs
from runs import MLP, RESNET, in_torchs_order, trained

from raycl import metrics
from raycl.engine import machine

SPLIT = {"stream": "split", "dataset": "digits", "tasks": 3, "train_rows": 100, "hidden": "32x32"}


def flat(model):
    return torch.cat([parameter.flatten() for parameter in model.parameters()])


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
    start = flat(loop.model)
    assert loop.run() == pytest.approx(metrics.accuracy(run.matrix), abs=0.01)
    end = flat(loop.model)
    assert (end - in_torchs_order(run)).norm() < 0.01 * (end - start).norm()


@pytest.mark.slow
def test_the_gpu_script_works_at_a_small_size_on_a_cpu():
    command = [sys.executable, ROOT / "benchmarks" / "gpu.py", "--device", "cpu", "--small"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    columns = [result for result in map(json.loads, done.stdout.splitlines()) if "column" in result]
    assert len(columns) == 3 and all(column["against serial"] > 0 for column in columns)


@pytest.fixture
def gpu_script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    monkeypatch.setenv("RAYCL_HOME", str(Path.cwd()))
    import gpu

    return gpu


def test_the_gpu_script_fails_after_a_failed_capture(gpu_script, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["gpu.py", "--small"])
    with emulated("failed capture"), pytest.raises(SystemExit, match="1"):
        gpu_script.main()
    assert "could not be captured" in capsys.readouterr().out


@pytest.mark.parametrize("fault", ["wrong replay", "dead context"])
def test_a_column_that_leaves_its_graphs_is_a_fault(gpu_script, monkeypatch, fault):
    monkeypatch.setitem(gpu_script.SMALL, "train_rows", 50)
    with emulated(fault):
        assert "one at a time" in gpu_script.column("mlp", "cuda", True, None, [])["fault"]


def test_a_plain_process_does_not_wait_for_ever_for_one_that_died(gpu_script, monkeypatch):
    monkeypatch.setattr(gpu_script, "BARRIER_TIMEOUT", 0.1)
    with pytest.raises(threading.BrokenBarrierError):
        gpu_script.plain_span(specs(**SPLIT, method="er")[0], "cpu", threading.Barrier(2))
