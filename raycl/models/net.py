"""A network and its optimizer, as a method sees them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import compress

from raycl.data import Batch
from raycl.lazy import torch
from raycl.models.optimizers import Optimizer

Loss = Callable[[], "torch.Tensor"]

# A logit outside the row's head. It is finite, so that differences of masked logits are 0 and not NaN.
MASKED = -1e30


class LossShapeError(ValueError):
    """Raised, with the loss, by a net, which does not know whose loss it is."""


class Net:
    """A module whose trained parameters are views of one flat vector, `weights`.

    A formula over all weights is then one line, and a few kernels. The module is in training mode only
    while a loss is differentiated, so nothing else can change its buffers.
    """

    def __init__(
        self, module: torch.nn.Module, classes: int, optimizer: Optimizer, lr: float, like: torch.Tensor
    ) -> None:
        self.classes = classes
        self.optimizer = optimizer
        self.lr: float | torch.Tensor = lr
        self.scheduled: float | torch.Tensor = 1.0  # the schedule's share of `lr`, for this step
        self.own = torch.nn.ModuleDict()  # what `Method.own_modules` gave
        self.loss_sum = like.new_zeros(())  # not finite once any loss was not
        self._in_batch = False
        self.reset(module)

    def reset(self, module: torch.nn.Module) -> None:
        """Between tasks: go on with this module and a new optimizer state.

        Parameters that do not require gradients stay fixed. A new submodule in eval mode stays in it, and so
        does an old one whose parameters are all frozen.
        """
        from raycl.models import kernels, layout

        self.module, batch_norm = module, torch.nn.modules.batchnorm._BatchNorm
        whole = torch.nn.ModuleList([module, self.own]).to(self.loss_sum)
        self._switched = list(_parts_that_train(whole))
        self._switch(training=False)
        for part in whole.modules():
            kernels.speed_up(part)
            if isinstance(part, batch_norm) and part.momentum is not None:
                part.num_batches_tracked = None  # nothing reads it
        self._couples_rows = any(isinstance(part, batch_norm) for part in whole.modules())
        self.layout = layout.Layout(whole)
        self._weights = self.layout.flatten(self.loss_sum)
        self.moments = self.optimizer.moments(self._weights.detach())
        split = self.layout.flat.split
        self._pieces = split(self._weights.detach())
        self._moment_pieces = {key: split(t) if t.dim() else [t] for key, t in self.moments.items()}

    @property
    def weights(self) -> torch.Tensor:
        return self._weights

    @weights.setter
    def weights(self, values: torch.Tensor) -> None:
        if values is not self._weights:
            self._weights.copy_(values)

    @property
    def rate(self) -> float | torch.Tensor:
        """The rate of this step: `lr`, as the schedule has lowered it."""
        return (self.lr if torch.is_tensor(self.lr) else float(self.lr)) * self.scheduled

    @property
    def head(self) -> torch.nn.Linear:
        """The layer that makes the outputs: the module's `head`, or else its last `nn.Linear`."""
        named = getattr(self.module, "head", None)
        if isinstance(named, torch.nn.Linear):
            return named
        return [part for part in self.module.modules() if isinstance(part, torch.nn.Linear)][-1]

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        """All outputs, unmasked."""
        return self.module(x)

    def logits(self, batch: Batch) -> torch.Tensor:
        """(n, classes) logits. Where tasks have their own heads, each row is masked to its own."""
        return self.masked(self(batch.x), batch)

    def logits_apart(self, *batches: Batch) -> Sequence[torch.Tensor]:
        """Each batch's logits from a pass of its own. Without BatchNorm, one pass gives the same."""
        if self._couples_rows:
            return [self.logits(batch) for batch in batches]
        return self.logits(sum(batches[1:], batches[0])).split([len(batch) for batch in batches])

    def masked(self, outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
        logits = outputs if outputs.shape[1] == self.classes else outputs[:, -self.classes :]
        return logits if batch.head is None else torch.where(batch.head, logits, MASKED)

    def features(self, x: torch.Tensor) -> torch.Tensor:
        """The input of the head."""
        seen: list[torch.Tensor] = []
        with self.head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
            self(x)
        return seen[-1]

    def descend(self, loss: Loss, scale: float = 1.0) -> None:
        """One step down `loss()`: `gradient` and then `step`, but faster, as no flat gradient is made."""
        if self._in_batch:
            return self.step(self.gradient(loss), scale)
        return self._step_pieces(self._backward(loss, training=True), scale)

    def gradient(self, loss: Loss, training: bool = True) -> torch.Tensor:
        """The gradient of `loss()`, flat like `weights`. With `training` off, the module is in eval mode."""
        if self._in_batch:
            return self._functional_gradient(loss, training)
        return self.layout.flat.join(self._backward(loss, training), self.loss_sum)

    def step(self, gradient: torch.Tensor, scale: float = 1.0) -> None:
        """One step of the optimizer, at `scale` times the run's rate."""
        if not (self._in_batch or all(parameter.requires_grad for parameter in self.layout.trained)):
            return self._step_pieces(self.layout.flat.split(gradient.contiguous()), scale)
        moments = {key: [tensor] for key, tensor in self.moments.items()}
        return self.optimizer.step([self._weights], [gradient.contiguous()], moments, self.rate * scale)

    def snapshot(self) -> torch.Tensor:
        """A frozen copy of the network, for `as_of`."""
        return torch.cat([self._weights, *(tensor.flatten() for tensor in self._others())]).detach()

    def as_of(self, snapshot: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        """All outputs of a frozen copy, in eval mode."""
        others = self._others()
        weights, *rest = snapshot.split([len(self._weights), *(tensor.numel() for tensor in others)])
        then = [flat.view(now.shape).to(now.dtype) for flat, now in zip(rest, others, strict=True)]
        with torch.no_grad(), self.layout.holding(weights, then), self.mode(training=False):
            return self(x)

    @contextmanager
    def mode(self, training: bool) -> Iterator[None]:
        before = self._training
        self._switch(training)
        try:
            yield
        finally:
            self._switch(before)

    @contextmanager
    def as_in_training(self) -> Iterator[None]:
        """For passes that give what a step's would, but leave BatchNorm's running statistics alone."""
        buffers = [tensor.clone() for tensor in self.layout.buffers]
        with self.layout.holding_buffers(buffers), self.mode(training=True):
            yield

    @contextmanager
    def at_rate(self, share: torch.Tensor) -> Iterator[None]:
        self.scheduled = share if self._in_batch else float(share)
        try:
            yield
        finally:
            self.scheduled = 1.0

    def tensors(self) -> dict[str, torch.Tensor]:
        """Every tensor that it holds."""
        buffers = {f"buffer {number}": tensor for number, tensor in enumerate(self.layout.buffers)}
        frozen = {f"frozen {number}": tensor for number, tensor in enumerate(self.layout.frozen)}
        return {"weights": self._weights, "loss_sum": self.loss_sum, **self.moments, **buffers, **frozen}

    @contextmanager
    def in_batch(self, tensors: Mapping[str, torch.Tensor], lr: torch.Tensor) -> Iterator[None]:
        """For a while, be one run of a batch, with these in place of `tensors()` and `lr`."""
        before = dict(vars(self))
        self._in_batch, self.lr = True, lr
        self._weights, self.loss_sum = tensors["weights"], tensors["loss_sum"]
        self.moments = {key: tensors[key] for key in self.moments}
        others = [tensor for key, tensor in tensors.items() if key.startswith(("buffer", "frozen"))]
        try:
            with self.layout.holding(self._weights, others):
                yield
        finally:
            vars(self).update(before)

    def _step_pieces(self, gradients: list[torch.Tensor], scale: float) -> None:
        """As in torch, neither momentum nor decay moves a parameter that has been frozen."""
        weights, moments = self._pieces, self._moment_pieces
        if not all(moving := [parameter.requires_grad for parameter in self.layout.trained]):
            weights, gradients = list(compress(weights, moving)), list(compress(gradients, moving))
            moments = {
                k: list(compress(m, moving)) if self.moments[k].dim() else m for k, m in moments.items()
            }
        if weights:
            self.optimizer.step(weights, gradients, moments, self.rate * scale)

    def _backward(self, loss: Loss, training: bool) -> list[torch.Tensor]:
        """Ordinary autograd: the gradient of each trained parameter."""
        parameters = self.layout.trained
        with torch.enable_grad(), self.mode(training):
            value = _one_number(loss())
            for parameter in parameters:
                parameter.grad = None
            value.backward()
        self.loss_sum.add_(value.detach())
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
        for parameter in parameters:
            parameter.grad = None
        return gradients

    def _functional_gradient(self, loss: Loss, training: bool) -> torch.Tensor:
        """The same by `torch.func`, which unlike `backward` works under `vmap`."""
        from raycl.models import convolution

        outer = self._weights

        def of(weights: torch.Tensor, others: list[torch.Tensor]) -> torch.Tensor:
            self._weights = weights
            with self.layout.holding(weights, others), self.mode(training), convolution.by_products():
                return _one_number(loss())

        gradient, value = torch.func.grad_and_value(of)(outer, self._others())
        self._weights = outer
        self.loss_sum.add_(value)
        return gradient

    def _others(self) -> list[torch.Tensor]:
        return self.layout.buffers + self.layout.frozen

    def _switch(self, training: bool) -> None:
        self._training = training
        for part in self._switched:
            vars(part)["training"] = training  # Module.train() would cost a tenth of a small step


def _parts_that_train(module: torch.nn.Module, frozen: bool = False) -> Iterator[torch.nn.Module]:
    """Those in training mode, and those that are out of it only because a net switched them."""
    if trained := [parameter.requires_grad for parameter in module.parameters()]:
        frozen = not any(trained)
    vars(module)["_trains"] = module.training or (vars(module).get("_trains", False) and not frozen)
    if module._trains:
        yield module
    for child in module.children():
        yield from _parts_that_train(child, frozen)


def _one_number(value: torch.Tensor) -> torch.Tensor:
    if getattr(value, "shape", None) != ():
        raise LossShapeError(value)
    return value
