"""What a plug-in may do in a step, and that it then behaves as in PyTorch."""

import copy

import pytest
import torch
import torch.nn.functional as F
from graph_emulator import emulated
from helpers import specs
from runs import MLP, RESNET, finished, rows, started, trained

from raycl import plugins
from raycl.conformance.tiny_runs import difference, outcome
from raycl.engine import lanes, machine

METHOD = '@raycl.method("mine")\nclass Mine(raycl.Method):\n'
NETWORK = """
from torch import nn

@raycl.network("mine")
class Mine(raycl.Network):
    flat = True
    def build(self, shape, outputs, rng):
        torch.manual_seed(0)
        body = nn.Linear(64, 16)
        torch.manual_seed(int(rng.integers(1000)))
        return nn.Sequential({}, nn.Linear(16, outputs))
"""
OWN_NETWORK = {key: value for key, value in MLP.items() if key != "hidden"} | {"network": "mine"}


@pytest.fixture(autouse=True)
def as_in_a_pack():
    with machine.configured():
        yield


def batched_and_plain(**settings):
    pack = specs(2, **settings, precision="float64")
    with emulated() as card:
        together = finished([started(spec) for spec in pack], batched=True, graphs=True)
    assert card.counts["replays"]
    for run in together:
        assert not difference(outcome(run), outcome(finished([started(run.spec)])[0]), tolerance=1e-9)
    return together


def test_a_hook_that_zeroes_every_gradient_keeps_every_weight(plugin):
    hook = "for p in net.module.parameters(): p.register_hook(lambda gradient: gradient * 0)"
    plugins.load(plugin(METHOD + f"    def start_task(self, net, task, state):\n        {hook}"))
    run = trained(**MLP, method="mine")
    assert run.steps and torch.equal(run.net.weights, started(run.spec).net.weights)


def test_a_hook_that_clips_only_late_gradients_is_not_lost_in_a_batch(plugin, caplog):
    clipped = "(body, body.weight.register_hook(lambda g: g.clamp(-0.3, 0.3)))[0], nn.ReLU()"
    plugins.load(plugin(NETWORK.format(clipped)))
    pack = specs(2, **OWN_NETWORK, method="finetune", lr=1)
    plain, asked_to_batch = rows(pack), rows(pack, batched=True)
    assert [row["accuracy_matrix"] for row in plain] == [row["accuracy_matrix"] for row in asked_to_batch]
    assert "gradient hooks" in caplog.text


@pytest.mark.filterwarnings("ignore:.*torch.jit")  # torch's own use of it
def test_the_rate_may_be_any_number_and_a_convolution_has_forward_derivatives(plugin):
    text = """
    def start_task(self, net, task, state):
        net.lr = __import__("numpy").float32(0.01)
    def end_task(self, net, task, state):
        x = next(task.batches(3)).x
        with torch.enable_grad():
            state["slope"] = torch.func.jvp(net, (x,), (x,))[1].detach()
    """
    plugins.load(plugin(METHOD + text.lstrip("\n")))
    assert trained(**RESNET, method="mine").state["slope"].any()


@pytest.mark.parametrize("batched", [False, True])
def test_changing_a_saved_tensor_in_place_is_an_error(plugin, batched):
    loss = "p = net(new.x).sigmoid(); p.mul_(2); return p.mean()"
    plugins.load(plugin(METHOD + f"    def loss(self, net, new, old, state):\n        {loss}"))
    for row in rows(specs(2, **MLP, method="mine"), batched=batched):
        assert row["status"] == "failed" and "modified by an inplace operation" in row["error"]


def test_dropout_is_on_in_a_step_and_off_in_a_test(plugin, caplog):
    plugins.load(plugin(NETWORK.format("body, nn.Dropout(0.5)")))
    pack = specs(2, **OWN_NETWORK, method="finetune")
    run = started(pack[0])
    module, schedule = copy.deepcopy(run.net.module).train(), run.start_task()
    optimizer = torch.optim.SGD(module.parameters(), run.cell.training.lr)
    run.seed_globals("steps")
    for samples in (step for segment in schedule.segments for step in segment["new"]):
        batch = run.feed.train(torch.from_numpy(samples))
        optimizer.zero_grad()
        with torch.enable_grad():
            F.cross_entropy(module(batch.x), batch.y).backward()
        optimizer.step()
    ours = trained(**OWN_NETWORK | {"tasks": 1}, method="finetune").net
    torch.testing.assert_close(ours(batch.x), module.eval()(batch.x))
    plain, asked_to_batch = rows(pack), rows(pack, batched=True)
    assert [row["accuracy_matrix"] for row in plain] == [row["accuracy_matrix"] for row in asked_to_batch]
    [notice] = caplog.messages
    assert "random" in notice


def test_a_method_with_its_own_module_and_draws_is_batched(plugin):
    text = """
    def own_modules(self, net):
        return {"projection": torch.nn.Linear(net.head.in_features, 3)}
    def draw_random(self, rng, rows):
        return rng.standard_normal((rows, 3))
    def loss(self, net, new, old, state):
        projected = net.own["projection"](net.features(new.x))
        return F.cross_entropy(net.logits(new), new.y) + 0.1 * F.mse_loss(projected, new.random)
    """
    plugins.load(plugin(METHOD + text.lstrip("\n")))
    run, _ = batched_and_plain(**MLP, method="mine")
    assert not torch.equal(run.net.own["projection"].weight, started(run.spec).net.own["projection"].weight)


def test_frozen_weights_are_held_once_for_a_batch(plugin):
    plugins.load(plugin(NETWORK.format("body.requires_grad_(False), nn.ReLU()")))
    run, _ = batched_and_plain(**OWN_NETWORK, method="er")
    assert len(run.net.weights) == 17 * 10
    runs = [started(spec) for spec in specs(3, **OWN_NETWORK, method="er")]
    for each in runs:
        lanes.share_frozen(each, runs[0])
    assert len({each.net.module[0].weight.data_ptr() for each in runs}) == 1
    assert not any(key.startswith("frozen") for key in lanes.Lanes(runs).tensors["net"])


@pytest.mark.parametrize(
    ("scores", "status"),
    [
        ("net.logits(batch) * torch.nan", "diverged"),
        ("net.logits(batch).index_fill(1, torch.tensor([3]), torch.nan)", "diverged"),
        ("net.logits(batch).index_fill(1, torch.tensor([3]), torch.inf)", "diverged"),
        ("net.logits(batch).index_fill(1, torch.tensor([3]), -torch.inf)", "done"),
    ],
)
def test_nan_or_infinity_among_the_scores(plugin, scores, status):
    plugins.load(plugin(METHOD + f"    def predict(self, net, batch, state):\n        return {scores}"))
    [row] = rows(specs(**MLP, method="mine"))
    assert (row["status"], row["accuracy"] is None) == (status, status == "diverged")


@pytest.mark.parametrize("batched", [False, True])
def test_sys_exit_in_a_hook_fails_that_run_alone(plugin, batched):
    plugins.load(
        plugin("import sys\n" + METHOD + "    def end_task(self, net, task, state):\n        sys.exit()")
    )
    mine, other = rows(specs(**MLP, method=["mine", "er"]), batched=batched)
    assert (mine["status"], other["status"]) == ("failed", "done")
    assert 'mine.py", line 7' in mine["error"]
