"""Each shortcut against the plain way."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from runs import MLP, trained
from torch import nn

from raycl.engine import folded, products
from raycl.engine.mish import mish
from raycl.engine.taped import TapedNet
from raycl.models import SGD


@pytest.mark.parametrize("sparse_below", [0, 1.1], ids=["dense", "bags"])
@pytest.mark.parametrize(("method", "hidden"), [("er", "70x12"), ("pnn", "12"), ("ahb", "130x12")])
def test_folded_testing_equals_permuting_the_images(monkeypatch, sparse_below, method, hidden):
    monkeypatch.setattr(folded, "SPARSE_BELOW", sparse_below)
    run = trained(**MLP | {"hidden": hidden, "test_rows": None}, method=method, precision="float64")
    assert run.feed.data.test_sets
    for index in [2] if method == "pnn" else range(3):
        batch = run.feed.test(index, torch.tensor(run.tasks[index].test))
        assert (run.net.logits(batch).argmax(1) == batch.y).sum().item() / len(batch) == run.matrix[-1][index]


class Awkward(nn.Module):
    """A layer used twice, a weight used outside its layer, one with no bias, three axes, and one unused."""

    def __init__(self):
        super().__init__()
        self.twice, self.bare, self.unused = nn.Linear(5, 5), nn.Linear(5, 5, bias=False), nn.Linear(2, 2)

    def forward(self, x):
        x = self.twice(self.twice(x).relu_()) @ self.twice.weight
        return self.twice(self.bare(x).tanh()[:, None])[:, 0]


def test_taped_steps_equal_autograd():
    torch.manual_seed(0)
    plain, x, y = Awkward().double(), torch.randn(7, 5).double(), torch.arange(7) % 5
    with torch.enable_grad():
        loss = F.cross_entropy(plain(x), y) + sum(p.square().sum() for p in plain.parameters())
        expected = torch.cat([g.flatten() for g in torch.autograd.grad(loss, list(plain.parameters()))])
    net = TapedNet(plain, 5, SGD(), 0.1, x)
    before = net.weights.clone()

    def same_loss():
        return F.cross_entropy(net(x), y) + net.weights.square().sum()

    torch.testing.assert_close(net.gradient(same_loss), expected)
    net.descend(same_loss)
    np.testing.assert_allclose(net.weights.detach(), before - 0.1 * expected, atol=1e-12)


@pytest.mark.parametrize("rows", [20, 70])
def test_onednn_products_equal_the_plain_ones(monkeypatch, rows):
    if not torch.backends.mkldnn.is_available():
        pytest.skip("this torch has no oneDNN")

    def gradient_and_step(available):
        monkeypatch.setattr(products, "_available", lambda: available)
        torch.manual_seed(0)
        x, y = torch.randn(rows, 400), torch.arange(rows) % 5
        module = nn.Sequential(
            nn.Linear(400, 300), nn.Tanh(), nn.Linear(300, 350), nn.Tanh(), nn.Linear(350, 5)
        )
        net = TapedNet(module, 5, SGD(), 0.1, x)
        assert products._suits(x, module[0].weight) == available
        gradient = net.gradient(lambda: F.cross_entropy(net(x), y))
        net.descend(lambda: F.cross_entropy(net(x), y))
        return gradient, net.weights, net(x)

    torch.testing.assert_close(gradient_and_step(True), gradient_and_step(False))


def test_a_loss_that_takes_gradients_itself_gets_the_right_one():
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(5, 6), nn.BatchNorm1d(6), nn.Tanh(), nn.Linear(6, 5)).double()
    plain, x = copy.deepcopy(module), torch.randn(7, 5).double().requires_grad_()

    def loss(network):
        return torch.autograd.grad(network(x).square().sum(), x, create_graph=True)[0].square().sum()

    with torch.enable_grad():
        expected = torch.cat(
            [g.flatten() for g in torch.autograd.grad(loss(plain), list(plain.parameters()))]
        )
    net = TapedNet(module, 5, SGD(), 0.1, x)
    net.watchful = True
    torch.testing.assert_close(net.gradient(lambda: loss(net)), expected)
    torch.testing.assert_close(net.statistics[0], plain[1].running_mean)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@torch.enable_grad()
def test_mish_and_its_slope_equal_torchs(dtype):
    x = torch.cat([torch.linspace(-110, 110, 4001), torch.tensor([-1e6, 0, 1e6])]).to(dtype).requires_grad_()
    torch.testing.assert_close(mish(x.detach()), F.mish(x))
    torch.testing.assert_close(mish(x), F.mish(x))
    torch.testing.assert_close(*(torch.autograd.grad(f(x).sum(), x) for f in (mish, F.mish)))
