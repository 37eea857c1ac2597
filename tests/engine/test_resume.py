import json
import signal
import subprocess
import sys

import pytest
import torch
from helpers import ROOT, specs
from runs import MLP, RESNET, started, trained

from raycl.engine import checkpoints, loop, pack

# Checkpoints after every task, and dies without warning in the middle of the last one.
KILLED = """
import json, os, sys
from helpers import specs
from raycl.engine import checkpoints, run_pack
checkpoints.MIN_SECONDS, checkpoints.BYTES_A_SECOND = 0, float("inf")
[spec] = specs(**json.loads(sys.argv[1]))
def progress(shares):
    if 1 - 1 / spec.cell.stream.tasks + 1e-6 < shares[spec.id] < 1:
        os.kill(os.getpid(), 9)
list(run_pack([spec], spec.cell.source.load(), progress=progress))
"""


def resumed(spec, monkeypatch):
    """The run that a pack ends with, and the tasks that it trained."""
    runs, tasks, train, outcome = [], [], loop.take_steps, pack._outcome
    monkeypatch.setattr(
        loop,
        "take_steps",
        lambda trainer, *rest: tasks.append(trainer.runs[0].stage) or train(trainer, *rest),
    )
    monkeypatch.setattr(pack, "_outcome", lambda run: runs.append(run) or outcome(run))
    [row] = pack.run_pack([spec], spec.cell.source.load())
    assert row["status"] == "done"
    return runs[0], tasks


@pytest.mark.parametrize(
    "settings",
    [MLP | {"method": "combined-replay"}, RESNET | {"method": "er", "writer": "reservoir"}],
    ids=["mlp", "resnet18"],
)
def test_a_killed_run_resumes_to_the_same_bits(settings, home, monkeypatch):
    [spec], undisturbed = specs(**settings), trained(**settings)
    killed = subprocess.run([sys.executable, "-c", KILLED, json.dumps(settings)], cwd=ROOT / "tests")
    assert killed.returncode == -signal.SIGKILL
    assert (home / "checkpoints" / f"{spec.id}-{checkpoints.FORMAT}.pt").exists()

    run, tasks = resumed(spec, monkeypatch)
    assert tasks == [len(run.tasks) - 1]
    torch.testing.assert_close(run.learned(), undisturbed.learned(), rtol=0, atol=0)
    assert (run.matrix, run.steps, list(run.memory.samples)) == (
        undisturbed.matrix,
        undisturbed.steps,
        list(undisturbed.memory.samples),
    )
    assert not (home / "checkpoints" / f"{spec.id}-{checkpoints.FORMAT}.pt").exists()


@pytest.mark.parametrize("damage", ["cut short", "a flipped byte"])
def test_a_damaged_checkpoint_is_not_used(damage, home, monkeypatch):
    [spec], undisturbed = specs(**MLP, method="er"), trained(**MLP, method="er")
    monkeypatch.setattr(checkpoints, "MIN_SECONDS", 0)
    monkeypatch.setattr(checkpoints, "BYTES_A_SECOND", float("inf"))
    run = started(spec)
    loop.train_task([run])
    checkpoints.Saver(print).offer([run])
    file = home / "checkpoints" / f"{spec.id}-{checkpoints.FORMAT}.pt"
    data = bytearray(file.read_bytes())
    data[data.index(run.net.weights.detach().numpy().tobytes()) + 2] ^= 0x40
    file.write_bytes(data[:-100] if damage == "cut short" else data)

    run, tasks = resumed(spec, monkeypatch)
    assert tasks == [0, 1, 2]
    assert torch.equal(run.net.weights, undisturbed.net.weights)
