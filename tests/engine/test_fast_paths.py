"""Each shortcut against the plain way."""

import copy

import pytest
import torch
import torch.nn.functional as F
from runs import MLP, trained
from torch import nn

from raycl.engine import permuted_inputs
from raycl.models import SGD, Net, convolution, kernels
from raycl.models.kernels import mish
from raycl.models.optimizers import Adam


@pytest.mark.parametrize("sparse_below", [0, 1.1], ids=["dense", "bags"])
@pytest.mark.parametrize(("method", "hidden"), [("er", "70x12"), ("pnn", "12"), ("ahb", "130x12")])
def test_permuting_the_weights_equals_permuting_the_images(monkeypatch, sparse_below, method, hidden):
    monkeypatch.setattr(permuted_inputs, "SPARSE_BELOW", sparse_below)
    run = trained(**MLP | {"hidden": hidden, "test_rows": None}, method=method, precision="float64")
    assert run.feed.data.test_sets
    for index in [2] if method == "pnn" else range(3):
        batch = run.feed.test(index, torch.tensor(run.tasks[index].test))
        assert (run.net.logits(batch).argmax(1) == batch.y).sum().item() / len(batch) == run.matrix[-1][index]


@pytest.mark.parametrize("rows", [20, 70])
def test_onednn_products_equal_the_plain_ones(monkeypatch, rows):
    if not torch.backends.mkldnn.is_available():
        pytest.skip("this torch has no oneDNN")

    def gradient_and_step(available):
        monkeypatch.setattr(kernels, "_has_onednn", lambda: available)
        torch.manual_seed(0)
        x, y = torch.randn(rows, 400), torch.arange(rows) % 5
        module = nn.Sequential(
            nn.Linear(400, 300), nn.Tanh(), nn.Linear(300, 350), nn.Tanh(), nn.Linear(350, 5)
        )
        net = Net(module, 5, SGD(), 0.1, x)
        assert kernels._suits_onednn(x, module[0].weight)
        gradient = net.gradient(lambda: F.cross_entropy(net(x), y))
        net.descend(lambda: F.cross_entropy(net(x), y))
        return gradient, net.weights, net(x)

    torch.testing.assert_close(gradient_and_step(True), gradient_and_step(False))


def test_second_derivatives_pass_through_the_kernels():
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(400, 300), nn.BatchNorm1d(300), nn.Mish(), nn.Linear(300, 5))
    plain, x = copy.deepcopy(module), torch.randn(20, 400).requires_grad_()

    def loss(network):
        return torch.autograd.grad(network(x).square().mean(), x, create_graph=True)[0].square().sum()

    with torch.enable_grad():
        expected = torch.cat(
            [g.flatten() for g in torch.autograd.grad(loss(plain), list(plain.parameters()))]
        )
    net = Net(module, 5, SGD(), 0.1, x.detach())
    torch.testing.assert_close(net.gradient(lambda: loss(net)), expected)
    torch.testing.assert_close(net.layout.buffers[0], plain[1].running_mean)


def test_without_torchs_private_operators_a_run_takes_the_plain_ones(monkeypatch):
    settings = MLP | {"method": "combined-replay", "precision": "float64"}
    fused = trained(**settings)
    monkeypatch.delattr(torch, "_fused_adam_")
    monkeypatch.setattr(kernels, "_in_torch_func", lambda: True)
    torch.testing.assert_close(trained(**settings).net.weights, fused.net.weights)
    monkeypatch.setattr(torch.ops, "mkldnn", object())
    assert not kernels._has_onednn.__wrapped__()


@pytest.mark.parametrize(
    ("size", "stride", "padding", "side"),
    [(3, 1, 1, 17), (3, 2, 1, 8), (1, 2, 0, 7), ((2, 5), (1, 3), (1, 0), 9), ((3, 2), 1, (0, 1), 5)],
)
@torch.enable_grad()
def test_a_convolution_by_products_equals_torchs_to_the_second_derivative(size, stride, padding, side):
    torch.manual_seed(0)
    layer = nn.Conv2d(3, 4, size, stride, padding).double()
    x = torch.randn(2, 3, side, side + 1, dtype=torch.float64, requires_grad=True)
    assert convolution.suits(layer, x)

    def derivatives(y):
        first = torch.autograd.grad(y.sin().sum(), (x, *layer.parameters()), create_graph=True)
        return y, first, torch.autograd.grad(sum(g.square().sum() for g in first), (x, *layer.parameters()))

    torch.testing.assert_close(derivatives(convolution.convolved(layer, x)), derivatives(layer(x)))


@pytest.mark.parametrize("channels", range(1, 17, 2))
def test_a_strided_pointwise_convolution_of_few_channels_has_the_right_gradient(channels):
    layer = nn.Conv2d(channels, 2 * channels, 1, 2)
    exact, x = copy.deepcopy(layer).double(), torch.randn(32, 32, 32, channels).movedim(-1, 1)
    net = Net(layer, 2, SGD(), 0.1, x)
    with torch.enable_grad():
        expected = torch.autograd.grad(exact(x.double()).square().mean(), list(exact.parameters()))
    for _ in range(3):
        found = net.gradient(lambda: net(x).square().mean())
    torch.testing.assert_close(found, torch.cat([g.flatten() for g in expected]).float())


@pytest.mark.parametrize("fused", [True, False])
def test_adam_in_a_batch_equals_torchs_at_each_runs_rate(monkeypatch, fused):
    torch.manual_seed(0)
    rates, gradients = torch.tensor([0.1, 0.003]).double(), torch.randn(5, 2, 7).double()
    weights, expected = torch.ones(2, 7).double(), [torch.ones(7).double() for _ in rates]
    for lane, own in enumerate(expected):
        reference = torch.optim.Adam([own], rates[lane].item())
        for own.grad in gradients[:, lane]:
            reference.step()
    if not fused:
        monkeypatch.delattr(torch, "_fused_adam_")

    def step(weights, gradient, moments, lr):
        Adam().step([weights], [gradient], {key: [tensor] for key, tensor in moments.items()}, lr)
        return {}

    moments = {key: torch.stack([tensor] * 2) for key, tensor in Adam().moments(weights[0]).items()}
    for gradient in gradients:
        torch.vmap(step)(weights, gradient, moments, rates)
    torch.testing.assert_close(weights, torch.stack(expected))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@torch.enable_grad()
def test_mish_and_its_slope_equal_torchs(dtype):
    x = torch.cat([torch.linspace(-110, 110, 4001), torch.tensor([-1e6, 0, 1e6])]).to(dtype).requires_grad_()
    torch.testing.assert_close(mish(x.detach()), F.mish(x))
    torch.testing.assert_close(mish(x), F.mish(x))
    torch.testing.assert_close(*(torch.autograd.grad(f(x).sum(), x) for f in (mish, F.mish)))
