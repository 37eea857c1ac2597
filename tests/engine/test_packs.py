"""What must hold of every run, whatever else is in its pack."""

import gc
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ROOT, specs
from runs import MLP, RESNET, finished, rows, started, trained

from raycl.conformance.tiny_runs import difference, held, outcome
from raycl.engine import loop, shortcuts
from raycl.engine.evaluation import count_hits
from raycl.engine.group import Group
from raycl.engine.run import Run
from raycl.memory import writer
from raycl.methods import method

SPLIT = {"stream": "split", "dataset": "digits", "tasks": 3, "train_rows": 25, "hidden": "12x12"}


@pytest.mark.parametrize("name", [name for name, part in method.items() if part.packable and part.trains])
def test_a_mixed_batch_equals_its_runs_alone(name):
    memory = (
        {"writer": ["reservoir", "mof-reservoir", "ring"], "per_class": [1, 4]}
        if method[name].replays
        else {}
    )
    short = {"memory_epochs": 2} if name == "gdumb" else {}
    pack = specs(2, **SPLIT, method=name, precision="float64", lr=[0.003, 0.01], **memory, **short)
    for batch in {spec.cell.batch_id for spec in pack}:
        together = finished([started(spec) for spec in pack if spec.cell.batch_id == batch], batched=True)
        assert len(together) >= 4
        for run in together:
            assert not difference(outcome(run), outcome(finished([started(run.spec)])[0]), tolerance=1e-8)


def test_rows_say_which_engine_ran():
    pack = specs(2, **MLP, method=["er", "pnn"], precision="float64")
    batched, alone = rows(pack, batched=True), rows(pack)
    assert [row["engine"] for row in batched] == ["batched", "batched", "alone", "alone"]
    assert [row["batch_runs"] for row in batched] == [2, 2, 1, 1]
    assert {row["engine"] for row in alone} == {"alone"}
    assert [row["accuracy_matrix"] for row in batched] == [row["accuracy_matrix"] for row in alone]


@pytest.mark.parametrize("batched", [False, True])
def test_a_run_that_diverges_is_a_result_and_spares_the_rest(batched):
    wild, calm = rows(specs(**MLP, method="finetune", precision="float64", lr=[1e9, 0.1]), batched=batched)
    assert (wild["status"], wild["accuracy"], calm["status"]) == ("diverged", None, "done")
    assert calm["accuracy_matrix"] == trained(**MLP, method="finetune", precision="float64", lr=0.1).matrix


def test_the_same_bits_in_another_process_after_other_runs():
    settings = [MLP | {"method": "combined-replay"}, RESNET | {"method": "er", "writer": "mof-reservoir"}]
    program = (
        "import json, sys, torch; from raycl.engine import machine; from runs import trained\n"
        "with machine.configured():\n"
        "    torch.save([trained(**each).learned() for each in json.loads(sys.argv[1])], sys.argv[2])"
    )
    file = Path("learned.pt").resolve()
    subprocess.run(
        [sys.executable, "-c", program, json.dumps(settings), file], cwd=ROOT / "tests", check=True
    )
    trained(seed=5, **MLP, method="agem")
    for each, theirs in zip(settings[::-1], torch.load(file)[::-1], strict=True):
        torch.testing.assert_close(trained(**each).learned(), theirs, rtol=0, atol=0)


def test_another_seed_changes_weights_order_and_memory():
    one, other = map(started, specs(2, **SPLIT | {"train_rows": None}, method="er", buffer_size=10))
    assert not torch.equal(one.net.weights, other.net.weights)
    assert not np.array_equal(one.start_task().seen, other.start_task().seen)
    finished([one]), finished([other])
    assert set(one.memory.samples) != set(other.memory.samples)


def test_methods_that_share_a_seed_are_paired():
    one, other = map(started, specs(**MLP, method=["er", "ewc"]))
    assert torch.equal(one.net.weights, other.net.weights)
    assert np.array_equal(one.start_task().seen, other.start_task().seen)
    assert np.array_equal(one.tasks[2].permutation, other.tasks[2].permutation)


def test_any_capacity_works_and_takes_the_same_steps():
    found = rows(specs(**SPLIT, method="er", buffer_size=[1, 3, 50, 10**9]))
    assert [row["steps"] for row in found] == [9] * 4
    assert [row["memory_bytes"] // (64 + 8) for row in found] == [1, 3, 50, 75]


def test_a_shared_first_task_is_trained_once_and_gives_the_same_bits(monkeypatch):
    pack, trainings, train = (
        specs(**RESNET, method="er", writer=["ring", "mof-reservoir"], per_class=[1, 3]),
        [],
        loop.take_steps,
    )
    monkeypatch.setattr(
        loop,
        "take_steps",
        lambda trainer, *rest: trainings.append(trainer.runs[0].stage) or train(trainer, *rest),
    )
    shared = finished([started(spec) for spec in pack])
    assert trainings == [0, 1, 1, 1, 1]
    trainings.clear()
    assert [row["accuracy_matrix"] for row in rows(pack)] == [run.matrix for run in shared]
    assert trainings == [0, 1, 1, 1, 1]
    for run in shared[1:]:
        assert not difference(outcome(run), outcome(finished([started(run.spec)])[0]))


def test_scoring_leaves_weights_statistics_modes_and_random_state_alone():
    [spec] = specs(**RESNET, method="mas")
    run = started(spec)
    loop.train_task([run])
    before, random_state = held(run), torch.get_rng_state()
    count_hits(Group(run), range(2))
    run.net.features(run.feed.test(0, torch.arange(9)).x)
    assert not difference(before, held(run))
    run.cell.method.end_task(run.net, run._view(1), {})
    assert not difference(before, held(run))
    assert torch.equal(random_state, torch.get_rng_state())
    assert not any(module.training for module in run.net.module.modules())


@pytest.mark.parametrize("name", list(writer))
def test_a_writer_leaves_the_network_alone(name):
    with_writer = trained(**RESNET, tasks=1, method="er", writer=name, lr=0.03)
    torch.testing.assert_close(
        with_writer.net.tensors(), trained(**RESNET, tasks=1, method="finetune").net.tensors()
    )


@pytest.mark.parametrize(
    "change",
    [
        {"lr": 0.05}, {"epochs": 2}, {"batch_size": 7}, {"replay_batch": 3}, {"buffer_size": 9}, {"tasks": 2},
        {"train_rows": 20}, {"test_rows": 11}, {"score_on": "validation"}, {"hidden": "12x13"},
        {"optimizer": "adam"}, {"precision": "float64"},
    ],
    ids=str,
)  # fmt: skip
def test_every_common_setting_has_an_effect(change):
    assert difference(outcome(trained(**SPLIT, method="er")), outcome(trained(**SPLIT | change, method="er")))


def test_heads_mask_replayed_rows_to_their_own_task():
    run = trained(**RESNET, method="er")
    batch = run.feed.train(torch.tensor(run.memory.samples))
    probability = run.net.logits(batch).softmax(1)
    assert set(batch.task.tolist()) == {0, 1}
    assert torch.equal(probability > 0, torch.arange(8) // 4 == batch.task[:, None])


def test_the_reduced_resnet_has_the_papers_size():
    [spec] = specs(stream="split-cifar100", method="er")
    module = spec.cell.network.build((32, 32, 3), 100, np.random.default_rng(0))
    assert (
        sum(p.numel() for p in module.parameters())
        == spec.cell.network.size((32, 32, 3), 100)[0]
        == 1_109_240
    )


def test_a_batch_that_does_not_fit_is_halved_and_freed(monkeypatch):
    live, train = [], loop.take_steps

    def limited(trainer, *rest):
        if trainer.runs[0].stage == 0:
            live.append(sum(type(thing) is Run for thing in gc.get_objects()))
        if len(trainer.runs) > 2:
            raise torch.OutOfMemoryError
        train(trainer, *rest)

    monkeypatch.setattr(shortcuts, "take_steps", limited)
    gc.collect()
    found = rows(specs(8, **MLP, method="er"), batched=True)
    assert {(row["status"], row["engine"]) for row in found} == {("done", "batched")}
    assert [count - live[0] + 8 for count in live] == [8, 4, 2, 2, 4, 2, 2]
