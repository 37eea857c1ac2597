"""ER on Split CIFAR beside a loop with its own network, masks and update, given the same weights and rows."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import real_data, specs
from runs import started
from torch import nn

from raycl.engine.loop import plainly, train_task


def unit(inputs, outputs, size, stride):
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs, eps=1e-3))


class Block(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.first, self.second = unit(inputs, outputs, 3, stride), unit(outputs, outputs, 3, 1)
        self.skip = unit(inputs, outputs, 1, stride) if inputs != outputs else nn.Identity()

    def forward(self, x):
        return (self.second(self.first(x).relu()) + self.skip(x)).relu()


def resnet():
    stages = [(20, 20, 1), (20, 40, 2), (40, 80, 2), (80, 160, 2)]
    blocks = [block for i, o, stride in stages for block in (Block(i, o, stride), Block(o, o, 1))]
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(160, 100)
    return nn.Sequential(unit(3, 20, 3, 1), nn.ReLU(), *blocks, *head).double()


@pytest.mark.slow
def test_er_on_split_cifar_equals_an_independent_loop():
    [spec] = specs(
        stream="split-cifar100", dataset=str(real_data("cifar100-sample.npz")), method="er", writer="ring",
        per_class=1, tasks=3, train_rows=30, test_rows=50, precision="float64",
    )  # fmt: skip
    run, net, arrays = started(spec), resnet(), spec.cell.source.load()
    x, x_test = (torch.tensor(a).permute(0, 3, 1, 2).double() / 255 for a in (arrays.x_train, arrays.x_test))
    x, x_test = x - x.mean(0), x_test - x.mean(0)
    y, y_test = torch.tensor(arrays.y_train).long(), torch.tensor(arrays.y_test).long()
    for mine, theirs in zip(net.parameters(), run.net.module.parameters(), strict=True):
        mine.copy_(theirs)
    optimizer, mask = torch.optim.SGD(net.parameters(), 0.1), torch.full((100, 100), -1e32).double()
    for task in run.tasks:
        mask[np.ix_(task.classes, task.classes)] = 0

    def both(schedules, progress):
        plainly(schedules, progress)
        net.train()
        for segment in schedules[run].segments:
            for rows in np.hstack([segment[key] for key in ("new", "old") if key in segment]) % len(y):
                optimizer.zero_grad()
                with torch.enable_grad():
                    F.cross_entropy(net(x[rows]) + mask[y[rows]], y[rows]).backward()
                optimizer.step()
        net.eval()

    for stage in range(3):
        train_task([run], both)
        for mine, theirs in zip(net.parameters(), run.net.module.parameters(), strict=True):
            torch.testing.assert_close(mine, theirs, rtol=0, atol=1e-7)
        tests = [task.test for task in run.tasks[: stage + 1]]
        hits = [(net(x_test[rows]) + mask[y_test[rows]]).argmax(1) == y_test[rows] for rows in tests]
        assert run.matrix[-1] == pytest.approx([each.double().mean().item() for each in hits])
    assert len(set(y[run.memory.samples % len(y)].tolist())) == 15
