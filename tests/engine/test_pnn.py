import pytest
import torch
import torch.nn.functional as F
from helpers import specs
from runs import MLP, RESNET, started
from torch import nn

from raycl import metrics
from raycl.engine.loop import plainly, train_task
from raycl.models.progressive import Progressive


@pytest.mark.parametrize("network", [MLP, RESNET], ids=["mlp", "resnet18"])
def test_earlier_columns_never_change(network):
    [spec] = specs(**network, method="pnn", precision="float64", lr=0.01)
    run, then = started(spec), []
    batches = [run.feed.test(index, torch.tensor(task.test)) for index, task in enumerate(run.tasks)]
    while not run.finished:
        train_task([run])
        then.append(run.net(batches[len(then)].x))
    for column, (batch, logits) in enumerate(zip(batches, then, strict=True)):
        now = Progressive([*run.net.module.columns][: column + 1])(batch.x)
        torch.testing.assert_close(now, logits, rtol=0, atol=1e-12)
        assert (run.net.masked(now, batch).argmax(1) == batch.y).sum() / len(batch) == pytest.approx(
            run.matrix[-1][column]
        )
    assert metrics.forgetting(run.matrix) == 0


def test_perceptron_columns_follow_the_formula():
    """Three columns as bare matrices, with no lateral merged."""
    [spec] = specs(**MLP, method="pnn", precision="float64", lr=0.05)
    run, columns = started(spec), []

    def logits(x):
        inputs = []
        for column in columns:
            values = [x]
            for depth, maps in enumerate(column):
                sources = [values[depth], *(earlier[depth] for earlier in inputs)]
                total = sum(h @ w.T + b for h, (w, b) in zip(sources, maps, strict=True))
                values.append(total.relu() if depth < 2 else total)
            inputs.append(values)
        return inputs[-1][-1]

    for index in range(3):
        schedule = run.start_task()
        newest = run.net.module.columns[-1] if index else None
        own, laterals = (newest.own.layers, newest.laterals) if newest else (run.net.module.layers, [[]] * 3)
        columns.append(
            [
                [
                    (m.weight.clone().requires_grad_(), m.bias.clone().requires_grad_())
                    for m in (layer, *others)
                ]
                for layer, others in zip(own, laterals, strict=True)
            ]
        )
        assert [len(maps) for maps in columns[-1]] == [index + 1] * 3
        trained = [tensor for maps in columns[-1] for pair in maps for tensor in pair]
        for rows in (rows for segment in schedule.segments for rows in segment["new"]):
            batch = run.feed.train(torch.tensor(rows))
            with torch.enable_grad():
                gradients = torch.autograd.grad(F.cross_entropy(logits(batch.x), batch.y), trained)
            for tensor, gradient in zip(trained, gradients, strict=True):
                tensor -= 0.05 * gradient
        plainly({run: schedule})
        run.add_scores([[0] * 11])
        torch.testing.assert_close(run.net(batch.x), logits(batch.x), rtol=0, atol=1e-10)


def test_resnet_column_follows_the_formula():
    [spec] = specs(**RESNET, method="pnn", precision="float64")
    run = started(spec)
    train_task([run])
    run.start_task()
    first, second = run.net.module.columns
    convs = [lateral for [lateral] in second.laterals if isinstance(lateral, nn.Conv2d)]
    assert [(c.in_channels, c.out_channels, c.stride[0], c.kernel_size[0]) for c in convs] == [
        (3, 20, 1, 1), (20, 20, 1, 1), (20, 40, 2, 1), (40, 80, 2, 1), (80, 160, 2, 1),
    ]  # fmt: skip
    assert all(c.weight.abs().max() <= 0.2001 and (c.bias - 0.1).abs().max() < 1e-7 for c in convs)
    old = new = x = run.feed.test(1, torch.arange(5)).x
    for frozen, stage, lateral in zip(first.own.stages, second.own.stages, convs, strict=True):
        old, new = frozen(old).relu(), (stage(new) + lateral(old)).relu()
    expected = second.own.head(new.mean((2, 3))) + second.laterals[-1][0](old.mean((2, 3)))
    torch.testing.assert_close(run.net(x), expected)
    assert len(run.net.weights) == sum(p.numel() for p in second.parameters())
