from __future__ import annotations

from raycl.component import setting
from raycl.lazy import F, torch
from raycl.methods.base import Batch, Method, Net, State, method, replay_mean


def true_target(net: Net, batch: Batch) -> torch.Tensor:
    """What an auto-hetero network should output: its input, then the label."""
    return torch.cat([batch.x, batch.one_hot(net.classes)], dim=1)


@method("ahb")
class AutoHeteroBuffer(Method):
    """An auto-hetero network that rehearses its memory rows with their true targets (Solinas et al., 2021).

    The network reconstructs its input and classifies it, under one binary cross-entropy.
    """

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
        losses = F.binary_cross_entropy_with_logits(net(rows.x), rows.target, reduction="none")
        return replay_mean(losses.mean(1), len(new), self.reinjections + 1)
