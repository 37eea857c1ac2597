"""A network and its optimizer, as a method sees them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from raycl.data import Batch
from raycl.lazy import torch
from raycl.models.optimizers import Optimizer

Loss = Callable[[], "torch.Tensor"]

# A logit outside the row's head. It is finite, so that differences of masked logits are 0 and not NaN.
MASKED = -1e30


class Net:
    """A module whose trainable weights are views of one flat vector, `weights`.

    A formula over all weights is then one line, and a few kernels. The module is in training mode only
    while a loss is differentiated, so nothing else can change its statistics. The engine's subclasses say
    how gradients are found.
    """

    def __init__(
        self, module: torch.nn.Module, classes: int, optimizer: Optimizer, lr: float, like: torch.Tensor
    ) -> None:
        self.classes = classes
        self.optimizer = optimizer
        self.lr: float | torch.Tensor = lr
        self.loss_sum = like.new_zeros(())  # not finite once any loss was not
        self.reset(module)

    def reset(self, module: torch.nn.Module) -> None:
        """Between tasks: go on with this module and a new optimizer state.

        Parameters that do not require gradients stay fixed, and submodules in eval mode stay in it.
        """
        self.module = module.to(self.loss_sum)
        self._switched = [part for part in module.modules() if part.training]
        self._switch(training=False)
        # Where each tensor lives. Tied weights live in several places.
        self._homes: dict[int, list[tuple[dict, str]]] = {}
        found: dict[int, torch.Tensor] = {}
        for part in module.modules():
            if getattr(part, "momentum", None) is not None:
                part.num_batches_tracked = None  # type: ignore[assignment]  # unused, and shared by a batch
            for table in (part._parameters, part._buffers):
                for name, tensor in table.items():
                    if tensor is not None:
                        found[id(tensor)] = tensor
                        self._homes.setdefault(id(tensor), []).append((table, name))
        trained = {key: tensor for key, tensor in found.items() if tensor.requires_grad}
        others = {key: tensor for key, tensor in found.items() if key not in trained}
        self._order = [*trained, *others]
        # A convolution's weights lie with their channels last, like its inputs, or each pass would copy them.
        kernels = {id(part.weight) for part in module.modules() if isinstance(part, torch.nn.Conv2d)}
        laid = [t.detach().movedim(1, -1) if key in kernels else t.detach() for key, t in trained.items()]
        self._layouts = [(tensor.shape, key in kernels) for key, tensor in zip(trained, laid, strict=True)]
        self._sizes = [tensor.numel() for tensor in laid]
        self.weights = torch.cat([self.loss_sum.new_empty(0), *(tensor.flatten() for tensor in laid)])
        self.statistics = [tensor.detach() for tensor in others.values()]
        self.moments = self.optimizer.moments(self.weights)
        self._bind([*self._split(self.weights), *self.statistics])

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        """All outputs, unmasked."""
        return self.module(x)

    def logits(self, batch: Batch) -> torch.Tensor:
        """(n, classes) logits. Where tasks have their own heads, each row is masked to its own."""
        return self.masked(self(batch.x), batch)

    def masked(self, outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
        logits = outputs if outputs.shape[1] == self.classes else outputs[:, -self.classes :]
        return logits if batch.head is None else torch.where(batch.head, logits, MASKED)

    def features(self, x: torch.Tensor) -> torch.Tensor:
        """The input of the last linear layer."""
        head = [part for part in self.module.modules() if isinstance(part, torch.nn.Linear)][-1]
        seen: list[torch.Tensor] = []
        with head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
            self(x)
        return seen[-1]

    def gradient(self, loss: Loss, training: bool = True) -> torch.Tensor:
        """The gradient of `loss()`, flat like `weights`. With `training` off, the module is in eval mode."""
        raise NotImplementedError

    def step(self, gradient: torch.Tensor, scale: float = 1.0) -> None:
        """One step of the optimizer, at `scale` times the run's rate."""
        self.optimizer.step(self.weights, gradient, self.moments, self.lr * scale)

    def descend(self, loss: Loss, scale: float = 1.0) -> None:
        """One step down `loss()`. On a CPU this is faster than `gradient` followed by `step`."""
        self.step(self.gradient(loss), scale)

    def snapshot(self) -> torch.Tensor:
        """A frozen copy of the network, for `as_of`."""
        return torch.cat([self.weights, *(tensor.flatten() for tensor in self.statistics)]).detach()

    def as_of(self, snapshot: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        """All outputs of a frozen copy, in eval mode."""
        weights, *rest = snapshot.split([sum(self._sizes), *(tensor.numel() for tensor in self.statistics)])
        statistics = [flat.view(t.shape).to(t.dtype) for flat, t in zip(rest, self.statistics, strict=True)]
        with torch.no_grad(), self._bound([*self._split(weights), *statistics]), self._mode(training=False):
            return self(x)

    def tensors(self) -> dict[str, torch.Tensor]:
        """Everything that training changes."""
        statistics = {f"statistic {number}": tensor for number, tensor in enumerate(self.statistics)}
        return {"weights": self.weights, "loss_sum": self.loss_sum, **self.moments, **statistics}

    def _split(self, flat: torch.Tensor) -> list[torch.Tensor]:
        parts = flat.split_with_sizes(self._sizes) if self._sizes else ()
        return [
            part.view(shape).movedim(-1, 1) if is_kernel else part.view(shape)
            for part, (shape, is_kernel) in zip(parts, self._layouts, strict=True)
        ]

    def _bind(self, tensors: Sequence[torch.Tensor]) -> None:
        self._tensors = tensors
        for key, tensor in zip(self._order, tensors, strict=True):
            for table, name in self._homes[key]:
                table[name] = tensor

    @contextmanager
    def _bound(self, tensors: Sequence[torch.Tensor]) -> Iterator[None]:
        before = self._tensors
        self._bind(tensors)
        try:
            yield
        finally:
            self._bind(before)

    @contextmanager
    def _mode(self, training: bool) -> Iterator[None]:
        before = self._training
        self._switch(training)
        try:
            yield
        finally:
            self._switch(before)

    def _switch(self, training: bool) -> None:
        self._training = training
        for part in self._switched:
            vars(part)["training"] = training  # Module.train() would cost a tenth of a small step
