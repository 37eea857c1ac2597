"""A run taken again with plain modules and autograd, in float64. Only its steps' rows are the engine's."""

import pytest
import torch
import torch.nn.functional as F
from helpers import specs
from runs import MLP, RESNET, finished, in_torchs_order, started
from torch.nn.utils import parameters_to_vector, vector_to_parameters

NETWORKS = pytest.mark.parametrize("network", [MLP, RESNET], ids=["mlp", "resnet18"])
ONE_HEAD = {"stream": "split", "dataset": "digits", "tasks": 3, "train_rows": 23, "hidden": "12x12"}
LR = 0.02


class Slow:
    """A finished run of the engine, the steps that it took, and a new network to take them again."""

    def __init__(self, **settings):
        [spec] = specs(**{"precision": "float64", "lr": LR} | settings)
        self.run = run = started(spec)
        schedules, start = [], run.start_task
        run.start_task = lambda: schedules.append(start()) or schedules[-1]
        finished([run])
        assert not run.diverged
        self.schedules = schedules
        self.tasks = [
            [
                [
                    run.feed.train(torch.tensor(segment[key][step])) if key in segment else None
                    for key in ("new", "old")
                ]
                for segment in schedule.segments
                for step in range(len(segment["new"]))
            ]
            for schedule in schedules
        ]
        self.net = run.new_module(0).double()

    @property
    def weights(self):
        return parameters_to_vector(self.net.parameters()).detach()

    @weights.setter
    def weights(self, vector):
        vector_to_parameters(vector.clone(), self.net.parameters())

    def logits(self, batch):
        logits = self.net(batch.x)
        return logits if batch.head is None else logits.masked_fill(~batch.head, -torch.inf)

    def gradient(self, loss):
        with torch.enable_grad():
            return torch.cat([g.flatten() for g in torch.autograd.grad(loss(), list(self.net.parameters()))])

    def cross_entropy(self, batch):
        return self.gradient(lambda: F.cross_entropy(self.logits(batch), batch.y))

    def assert_equal(self):
        assert (
            in_torchs_order(self.run) - parameters_to_vector(self.run.new_module(0).parameters())
        ).abs().max() > 1e-4
        torch.testing.assert_close(in_torchs_order(self.run), self.weights, rtol=1e-7, atol=1e-9)
        buffers = [buffer for buffer in self.net.buffers() if buffer.is_floating_point()]
        torch.testing.assert_close(self.run.net.layout.buffers, buffers, rtol=1e-7, atol=1e-9)
