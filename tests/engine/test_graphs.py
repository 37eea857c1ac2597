"""CUDA graphs, on an emulated GPU. Planted faults show that the emulator can fail."""

import pytest
import torch
from graph_emulator import emulated
from helpers import specs
from runs import finished, started

from raycl.conformance.tiny_runs import difference, outcome
from raycl.engine import graphs
from raycl.engine.graphs import CaptureError, Graphed, WrongReplayError
from raycl.methods import method

BATCHABLE = [part for part in method.values() if part.is_built_in() and part.packable and part.trains]
# Five steps of one shape a task, and a short one.
STEPS = {"train_rows": 22, "batch_size": 4, "test_rows": 10, "precision": "float64", "lr": 1e-3}
MLP = STEPS | {"stream": "split", "dataset": "digits", "tasks": 3, "hidden": "12x12"}
RESNET = STEPS | {"stream": "svhn-cifar10", "dataset": "tiny+tiny"}


def runs_of(part, settings, seeds):
    memory = {"per_class": 6} if part.replays else {}
    own = {"gdumb": {"memory_epochs": 2}, "ewc": {"fisher_every": 3}, "rwalk": {"fisher_every": 3}}
    own["scr"] = {"replay_batch": 3}
    return [
        started(s) for s in specs(seeds, **settings, method=part.name, **memory, **own.get(part.name, {}))
    ]


def assert_graphs_equal_the_plain_way(part, settings, seeds):
    with emulated() as card:
        graphed = finished(runs_of(part, settings, seeds), batched=True, graphs=True)
    assert card.counts["captures"] >= 1
    assert card.counts["replays"] >= 2 * card.counts["captures"]
    assert card.counts["replays on freed memory"] == 0
    for run in graphed:
        assert not difference(outcome(run), outcome(finished([started(run.spec)])[0]), tolerance=1e-7)


@pytest.mark.parametrize("part", BATCHABLE, ids=lambda part: part.name)
def test_every_method_on_the_mlp(part):
    assert_graphs_equal_the_plain_way(part, MLP, seeds=2)


@pytest.mark.slow
@pytest.mark.parametrize("part", [p for p in BATCHABLE if not p.reconstructs], ids=lambda part: part.name)
def test_every_method_on_the_resnet(part):
    assert_graphs_equal_the_plain_way(part, RESNET, seeds=2)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["derpp", "icarl-fc"])
def test_a_resnet_batch_of_one_gets_past_cudnns_batch_norm(name):
    assert_graphs_equal_the_plain_way(method[name], RESNET, seeds=1)


def stepped(step, steps=6):
    """A total after some graphed steps, each given its own number."""
    total = torch.zeros(1, 3)
    graphed = Graphed(lambda inputs: step(total, inputs["new"]["x"]), {"total": total})
    for number in range(steps):
        graphed({"new": {"x": torch.full((1, 3), float(number))}})
    return total, graphed


@pytest.mark.parametrize(
    "network", [MLP, pytest.param(RESNET, marks=pytest.mark.slow)], ids=["mlp", "resnet18"]
)
@pytest.mark.parametrize(
    "recipe",
    [
        {
            "momentum": 0.9,
            "weight_decay": 0.01,
            "schedule": "cosine",
            "augment": "crop-flip",
            "eval_every": 2,
        },
        {
            "optimizer": "adamw",
            "schedule": "steps",
            "milestones": 1,
            "epochs": 2,
            "updates": 2,
            "normalize": True,
        },
    ],
    ids=["sgd", "adamw"],
)
def test_the_recipe_keeps_runs_graphed(network, recipe):
    if network is RESNET:
        recipe = recipe | {"width": 4}
    assert_graphs_equal_the_plain_way(method["derpp"], network | recipe, seeds=2)


def test_a_replay_reads_new_inputs_and_runs_no_python():
    calls = []
    with emulated() as card:
        total, _ = stepped(lambda total, x: (calls.append(1), total.add_(x)), steps=20)
    assert total.tolist() == [[190.0] * 3]
    assert (card.counts["captures"], card.counts["replays"]) == (1, 20 - graphs.WARM_UP)
    assert len(calls) == graphs.WARM_UP + 2  # the capture, and the step that its first replay is held to


def test_a_python_number_baked_into_a_graph_is_caught():
    calls = []
    with emulated(), pytest.raises(WrongReplayError, match="total"):
        stepped(lambda total, x: (calls.append(1), total.add_(x * len(calls))))


@pytest.mark.parametrize(
    "waits",
    [
        lambda x: x.sum().item(),
        lambda x: x[x > 0].sum(),
        lambda x: x.tolist()[0][0],
        lambda x: torch.tensor(2.0),
    ],
    ids=["item", "mask", "tolist", "copy from the host"],
)
def test_a_step_that_waits_for_the_gpu_raises_before_it_can_spoil_a_capture(waits):
    with emulated() as card, pytest.raises(RuntimeError, match="synchronizing") as raised:
        stepped(lambda total, x: total.add_(waits(x)))
    assert not isinstance(raised.value, CaptureError)
    assert not card.stuck_capturing


def test_a_replay_that_reads_a_freed_tensor_is_seen():
    held = {"scale": torch.ones(1, 3)}
    with emulated() as card:
        _, graphed = stepped(lambda total, x: total.add_(x * held["scale"]))
        held["scale"] = torch.ones(1, 3)
        with pytest.raises(torch.AcceleratorError):
            graphed({"new": {"x": torch.ones(1, 3)}})
    assert card.counts["replays on freed memory"] == 1


def test_a_graph_that_outlives_another_on_its_stream_is_seen_to_use_freed_memory():
    with emulated() as card:
        (_, first), (_, second) = (stepped(torch.Tensor.add_) for _ in range(2))
        second.close()
        stepped(torch.Tensor.add_)
        assert card.counts["replays on freed memory"] == 0
        first({"new": {"x": torch.ones(1, 3)}})
    assert card.counts["replays on freed memory"] == 1
