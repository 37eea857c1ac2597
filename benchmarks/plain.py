"""The same runs as a good engineer would write them in plain PyTorch.

Data sits in tensors, each task's test set is prepared once, tests go in large batches, images and
kernels have their channels last, and there is no DataLoader.

Tasks, first weights, the order of rows and the writers' choices come from raycl, so the protocol is the same.
Only the draws from memory, the noise, and the mean image of joined data sets differ.
"""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raycl.data import Arrays
from raycl.memory import Memory, Offer
from raycl.seeding import generator
from raycl.spec import RunSpec

Rows = tuple[Tensor, Tensor]


class Protocol:
    """A run's network, and its tasks as tensors."""

    def __init__(self, spec: RunSpec, arrays: Arrays, device: str) -> None:
        cell = self.cell = spec.cell
        self.seed = spec.seed
        self.arrays, self.device, self.settings = arrays, device, dict[str, Any](cell.settings)
        self.tasks = cell.stream.build(cell.source, arrays, spec.seed)
        rng = generator(spec.seed, "weights", self.tasks[0].number)
        self.model = cell.network.build(cell.source.shape, cell.outputs, rng)
        self.model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.test_rows = 2000 if cell.network.flat else 250
        self.scale = 255 if arrays.x_train.dtype == np.uint8 else 1
        self.mean = (
            torch.tensor(arrays.x_train.mean(0, np.float32)) if cell.stream.centered else torch.zeros(())
        )
        # For each class, the outputs outside its head.
        self.foreign = torch.ones(cell.source.classes, cell.source.classes, dtype=torch.bool, device=device)
        for task in self.tasks:
            own = torch.tensor(task.classes, device=device)
            self.foreign[own[:, None], own] = False
        torch.manual_seed(spec.seed)

    def rows(self, index: int, split: str) -> Rows:
        task = self.tasks[index]
        x, y = (
            torch.from_numpy(getattr(self.arrays, f"{name}_{split}")[getattr(task, split)]) for name in "xy"
        )
        x = (x.to(self.device) - self.mean.to(self.device)) / self.scale
        x = x.flatten(1) if self.cell.network.flat else x.permute(0, 3, 1, 2)
        return x if task.permutation is None else x[:, task.permutation], y.to(self.device)

    def logits(self, x: Tensor, y: Tensor) -> Tensor:
        logits: Tensor = self.model(x)[:, -self.cell.source.classes :]
        return logits.masked_fill(self.foreign[y], -1e30) if self.cell.stream.heads else logits


class Finetune(Protocol):
    def run(self) -> float:
        """Train, test every task so far after each one, and give the final mean accuracy."""
        self.parameters = list(self.model.parameters())
        kind = torch.optim.Adam if self.settings["optimizer"] == "adam" else torch.optim.SGD
        self.optimizer = kind(self.parameters, self.settings["lr"], fused=True)
        self.memory, self.held = Memory(self.settings.get("buffer_size", 0)), (torch.empty(0), torch.empty(0))
        tests, seen = [], torch.zeros(self.cell.source.classes, dtype=torch.bool, device=self.device)
        for index, task in enumerate(self.tasks):
            rows, rng = self.rows(index, "train"), generator(self.seed, "order", task.number)
            self.model.train()
            self.start_task()
            for _ in range(self.settings["epochs"]):
                order = torch.from_numpy(rng.permutation(len(task.train)))
                x, y = rows[0][order], rows[1][order]
                for new in _batches((x, y), self.settings["batch_size"]):
                    self.step(new, self.replayed())
            self.model.eval()
            self.end_task(index, (x, y))
            tests.append(self.rows(index, "test"))
            seen[list(task.classes)] = True
            accuracies = [self.accuracy(test, seen) for test in tests]
        return float(np.mean(accuracies))

    @torch.no_grad()
    def accuracy(self, rows: Rows, seen: Tensor) -> float:
        batches = _batches(rows, self.test_rows)
        hits = [self.logits(x, y).masked_fill(~seen, -1e30).argmax(1) == y for x, y in batches]
        return torch.cat(hits).float().mean().item()

    def replayed(self) -> Rows | None:
        if not len(self.memory):
            return None
        slots = torch.randperm(len(self.memory), device=self.device)[: self.settings["replay_batch"]]
        return self.held[0][slots], self.held[1][slots]

    def backward(self, rows: Rows, scale: float = 1) -> list[Any]:
        self.optimizer.zero_grad()
        loss = F.cross_entropy(self.logits(*rows), rows[1])
        (loss if scale == 1 else scale * loss).backward()
        return [parameter.grad for parameter in self.parameters]

    def start_task(self) -> None:
        pass

    def step(self, new: Rows, old: Rows | None) -> None:
        self.backward(new if old is None else (torch.cat([new[0], old[0]]), torch.cat([new[1], old[1]])))
        self.optimizer.step()

    @torch.no_grad()
    def end_task(self, index: int, rows: Rows) -> None:
        if not self.cell.writer:
            return

        def features() -> np.ndarray:
            head, found = [m for m in self.model.modules() if isinstance(m, nn.Linear)][-1], []
            with head.register_forward_pre_hook(lambda _, inputs: found.append(inputs[0])):
                logits()
            return torch.cat(found).cpu().numpy()

        def logits() -> np.ndarray:
            return torch.cat([self.logits(*batch) for batch in _batches(rows, self.test_rows)]).cpu().numpy()

        count, (x, y) = len(self.memory), rows
        classes, per_class = self.tasks[index].classes, self.settings["per_class"]
        offer = Offer(count + np.arange(len(y)), y.cpu().numpy(), classes, per_class, features, logits)
        self.memory = self.cell.writer.write(
            self.memory.replace(samples=np.arange(count)),
            offer,
            generator(self.seed, "memory", self.tasks[index].number),
        )
        x, y = (torch.cat([self.held[0], x]), torch.cat([self.held[1], y])) if count else rows
        self.held = x[self.memory.samples], y[self.memory.samples]


class AGEM(Finetune):
    def step(self, new: Rows, old: Rows | None) -> None:
        reference = old and self.backward(old)
        gradients = self.backward(new)
        if reference and (overlap := _dot(gradients, reference)) < 0:
            torch._foreach_sub_(gradients, reference, alpha=overlap / _dot(reference, reference))
        self.optimizer.step()


class MER(Finetune):
    def step(self, new: Rows, old: Rows | None) -> None:
        start = _copy(self.parameters)
        for row in _batches(old, 1) if old else ():
            super().step(row, None)
        self.backward(new, self.settings["speed"])
        self.optimizer.step()
        with torch.no_grad():
            torch._foreach_lerp_([*self.parameters], start, 1 - self.settings["gamma"])


class Regularised(Finetune):
    anchor: list[Tensor] | None = None
    importance: list[Tensor]

    def descend(self, gradients: list[Tensor]) -> None:
        with torch.no_grad():
            for g, p, anchor, weight in (
                zip(gradients, self.parameters, self.anchor, self.importance, strict=True)
                if self.anchor
                else ()
            ):
                g.addcmul_(weight, p - anchor, value=2 * self.settings["strength"])
        self.optimizer.step()

    def step(self, new: Rows, old: Rows | None) -> None:
        self.descend(self.backward(new))

    def zeros(self) -> list[Tensor]:
        return [torch.zeros_like(parameter) for parameter in self.parameters]


class MAS(Regularised):
    def end_task(self, index: int, rows: Rows) -> None:
        self.anchor, self.importance = _copy(self.parameters), self.zeros()
        for x, _ in _batches(rows, 10):
            gradients = torch.autograd.grad(self.model(x).square().sum(), self.parameters)
            torch._foreach_add_(self.importance, [g.abs_() for g in gradients], alpha=1 / len(rows[1]))


class EWC(Regularised):
    def start_task(self) -> None:
        self.steps, self.squares = 0, self.zeros()
        self.fisher: list[Tensor] = self.fisher if self.anchor else self.zeros()

    def step(self, new: Rows, old: Rows | None) -> None:
        gradients = self.backward(new)
        torch._foreach_addcmul_(self.squares, gradients, gradients)
        self.descend(gradients)
        self.steps += 1
        if self.steps % self.settings["fisher_every"] == 0:
            self.periodic()

    def periodic(self, clear: bool = True) -> None:
        torch._foreach_mul_(self.fisher, 0.1)
        torch._foreach_add_(self.fisher, self.squares, alpha=0.9 / self.settings["fisher_every"])
        if clear:
            torch._foreach_zero_(self.squares)

    def end_task(self, index: int, rows: Rows) -> None:
        self.anchor, self.importance = _copy(self.parameters), _min_max(self.fisher)


class RWalk(EWC):
    def start_task(self) -> None:
        super().start_task()
        self.fall, self.path, self.mark = self.zeros(), self.zeros(), _copy(self.parameters)

    def descend(self, gradients: list[Tensor]) -> None:
        plain = _copy(gradients)
        super().descend(gradients)
        torch._foreach_addcmul_(
            self.fall, plain, gradients, value=self.settings["lr"]
        )  # Δθ is −lr × gradient

    @torch.no_grad()
    def periodic(self, clear: bool = False) -> None:
        for path, fall, fisher, p, mark in zip(
            self.path, self.fall, self.fisher, self.parameters, self.mark, strict=True
        ):
            path += (fall / (1e-3 + fisher * (p - mark).square_())).relu_()
        self.fall, self.mark = self.zeros(), _copy(self.parameters)
        super().periodic(clear)

    def end_task(self, index: int, rows: Rows) -> None:
        super().end_task(index, rows)
        self.score: list[Tensor] = (
            [1.5 * s + 0.5 * p for s, p in zip(self.score, self.path, strict=True)] if index else self.path
        )
        torch._foreach_add_(self.importance, _min_max(self.score))


class CombinedReplay(Finetune):
    def start_task(self) -> None:
        self.teacher = copy.deepcopy(self.model).requires_grad_(False)

    def step(self, new: Rows, old: Rows | None) -> None:
        classes = self.cell.source.classes
        inputs, targets = [new[0]], [torch.cat([new[0], F.one_hot(new[1], classes)], 1)]
        if old:
            x = old[0] + self.settings["noise"] * torch.randn_like(old[0])
            for _ in range(self.settings["reinjections"] + 1):
                inputs.append(x)
                targets.append(self.teacher(x).sigmoid())
                x = targets[-1][:, :-classes]
        self.optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(self.model(torch.cat(inputs)), torch.cat(targets)).backward()
        self.optimizer.step()


LOOPS = {
    "er": Finetune,
    "agem": AGEM,
    "mer": MER,
    "ewc": EWC,
    "mas": MAS,
    "rwalk": RWalk,
    "combined-replay": CombinedReplay,
}


def accuracy(spec: RunSpec, arrays: Arrays, device: str = "cpu") -> float:
    return LOOPS[spec.cell.method.name](spec, arrays, device).run()


def _batches(rows: Rows, size: int) -> Iterator[Rows]:
    return zip(rows[0].split(size), rows[1].split(size), strict=True)


def _copy(tensors: Iterable[Tensor]) -> list[Tensor]:
    return [tensor.detach().clone() for tensor in tensors]


def _dot(one: list[Tensor], other: list[Tensor]) -> float:
    return float(sum(a.flatten() @ b.flatten() for a, b in zip(one, other, strict=True)))


def _min_max(tensors: list[Tensor]) -> list[Tensor]:
    low, high = min(float(t.min()) for t in tensors), max(float(t.max()) for t in tensors)
    return [(tensor - low) / (high - low) for tensor in tensors]
