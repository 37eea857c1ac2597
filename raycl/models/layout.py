"""Where a module's tensors are, and how its trained ones lie in one flat vector."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

Places = list[tuple[dict[str, Any], str]]  # a submodule's table and a key in it; a tied weight has several


class Layout:
    """A module's tensors, in three lists: trained parameters, buffers, and frozen parameters."""

    def __init__(self, module: nn.Module) -> None:
        places: dict[Tensor, Places] = {}
        for part in module.modules():
            for table in (part._parameters, part._buffers):
                for name, tensor in table.items():
                    if tensor is not None:
                        places.setdefault(tensor, []).append((table, name))
        self.trained = [tensor for tensor in places if tensor.requires_grad]
        self._trained = [places.pop(tensor) for tensor in self.trained]
        self._frozen = [places.pop(tensor) for tensor in module.parameters() if tensor in places]
        self._buffers = list(places.values())
        kernels = {getattr(part, "weight", None) for part in module.modules() if isinstance(part, nn.Conv2d)}
        self.flat = Flat([(tensor.shape, tensor in kernels) for tensor in self.trained])

    @property
    def buffers(self) -> list[Tensor]:
        return _read(self._buffers)

    @property
    def frozen(self) -> list[Tensor]:
        return _read(self._frozen)

    def flatten(self, like: Tensor) -> Tensor:
        """Move the trained parameters into one vector, and return it.

        They stay the same objects, hooks and all. To autograd, the vector is their concatenation.
        """
        vector = self.flat.join([tensor.detach() for tensor in self.trained], like)
        for tensor, piece in zip(self.trained, self.flat.split(vector), strict=True):
            tensor.data = piece
        with torch.enable_grad():
            return _Concatenation.apply(self.flat, vector, *self.trained)

    def holding(self, weights: Tensor, others: Sequence[Tensor]) -> AbstractContextManager[None]:
        """For a while, the module holds these flat weights, and these buffers and then frozen parameters."""
        return _holding(self._trained + self._buffers + self._frozen, [*self.flat.split(weights), *others])

    def holding_buffers(self, buffers: Sequence[Tensor]) -> AbstractContextManager[None]:
        return _holding(self._buffers, buffers)


class Flat:
    """Tensors of some shapes, end to end.

    A convolution's weights lie with their channels last, like its inputs, or each pass would copy them.
    """

    def __init__(self, shapes: list[tuple[torch.Size, bool]]) -> None:
        self._shapes = [((s[0], *s[2:], s[1]) if is_kernel else s, is_kernel) for s, is_kernel in shapes]
        self._sizes = [shape.numel() for shape, _ in shapes]

    def split(self, vector: Tensor) -> list[Tensor]:
        pieces = vector.split_with_sizes(self._sizes) if self._sizes else ()
        return [
            piece.view(shape).movedim(-1, 1) if is_kernel else piece.view(shape)
            for piece, (shape, is_kernel) in zip(pieces, self._shapes, strict=True)
        ]

    def join(self, tensors: Sequence[Tensor], like: Tensor) -> Tensor:
        pieces = [
            (tensor.movedim(1, -1) if is_kernel else tensor).reshape(-1)
            for tensor, (_, is_kernel) in zip(tensors, self._shapes, strict=True)
        ]
        return torch.cat(pieces) if pieces else like.new_empty(0)


class _Concatenation(torch.autograd.Function):
    """Of tensors that already lie in the vector, so it copies nothing and stays true as they change."""

    @staticmethod
    def forward(context: Any, flat: Flat, vector: Tensor, *pieces: Tensor) -> Tensor:
        context.flat = flat
        return vector.detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *context.flat.split(gradient)


@contextmanager
def _holding(places: list[Places], tensors: Sequence[Tensor]) -> Iterator[None]:
    before = _read(places)
    _write(places, tensors)
    try:
        yield
    finally:
        _write(places, before)


def _read(places: list[Places]) -> list[Tensor]:
    return [table[name] for (table, name), *_ in places]


def _write(places: list[Places], tensors: Sequence[Tensor]) -> None:
    for homes, tensor in zip(places, tensors, strict=True):
        for table, name in homes:
            table[name] = tensor
