from __future__ import annotations

from raycl.component import setting
from raycl.lazy import torch
from raycl.methods.base import Batch, Method, Net, State, method, replay_mean


def true_target(net: Net, batch: Batch) -> torch.Tensor:
    """What an auto-hetero network should output: its input, then the label."""
    return torch.cat([batch.x, batch.one_hot(net.classes)], dim=1)


def sigmoid_loss(logits: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """For each row, a stand-in for the mean binary cross-entropy, with exactly its gradient, σ(z) − target.

    Only the gradient is ever used, and the logarithms of the value itself would cost a tenth of a step.
    """
    return (logits * logits.detach().sigmoid().sub_(target)).mean(1)


@method("ahb")
class AutoHeteroBuffer(Method):
    """An auto-hetero network that rehearses its memory rows with their true targets (Solinas et al., 2021).

    The network reconstructs its input and classifies it, under one binary cross-entropy.
    """

    printed_name = "AHB"
    replays = True
    reconstructs = True

    reinjections: int = setting(
        default=4, help="each memory row counts R + 1 times", ge=0, le=1000, later=True
    )

    def target(self, net: Net, batch: Batch) -> torch.Tensor:
        return true_target(net, batch)

    def rehearse(self, net: Net, old: Batch, state: State) -> Batch:
        return old.replace(target=self.target(net, old))

    def loss(self, net: Net, new: Batch, old: Batch | None, state: State) -> torch.Tensor:
        rows = new.replace(target=self.target(net, new)) + old
        assert rows.target is not None
        losses = sigmoid_loss(net(rows.x), rows.target)
        return losses.mean() if old is None else replay_mean(losses, len(new), self.reinjections + 1)
