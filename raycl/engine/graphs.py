"""Steps replayed as CUDA graphs, so that Python launches each kernel once and not once a step."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from raycl.engine.training import Batches

# Steps of a shape taken before capture, while libraries choose kernels and allocate workspaces. They are
# real steps, so nothing has to be undone; and a shape that is rare never pays for a capture.
WARM_UP = 3


@dataclass
class _Shape:
    inputs: Batches  # a graph always reads these addresses
    calls: int = 0
    graph: torch.cuda.CUDAGraph | None = None


class Graphed:
    """A step that changes only tensors which outlive it. On a CPU, all but the capture is the same."""

    def __init__(self, step: Callable[[Batches], object]) -> None:
        self._step = step
        self._shapes: dict[tuple[torch.Size, ...], _Shape] = {}

    def __call__(self, batches: Batches) -> None:
        tensors = _flat(batches)
        key = tuple(tensor.shape for tensor in tensors)
        if key not in self._shapes:
            empty = {
                name: {k: t.new_empty(t.shape) for k, t in batch.items()} for name, batch in batches.items()
            }
            # A memory that is filling gives a new shape every step; none of those is seen again.
            self._shapes = dict(list(self._shapes.items())[-3:]) | {key: _Shape(empty)}
        shape = self._shapes[key]
        for fixed, tensor in zip(_flat(shape.inputs), tensors, strict=True):
            fixed.copy_(tensor)
        shape.calls += 1
        if not tensors[0].is_cuda:
            self._step(shape.inputs)
        elif shape.calls <= WARM_UP:
            self._warm_up(shape)
        else:
            if shape.graph is None:
                shape.graph = torch.cuda.CUDAGraph()
                # Ray's other threads are none of the capture's business.
                with torch.cuda.graph(shape.graph, capture_error_mode="thread_local"):
                    self._step(shape.inputs)  # recorded, not run
            shape.graph.replay()

    def _warm_up(self, shape: _Shape) -> None:
        side = torch.cuda.Stream()  # torch requires warm-up to be off the default stream
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            self._step(shape.inputs)
        torch.cuda.current_stream().wait_stream(side)


def _flat(batches: Batches) -> list[Tensor]:
    return [tensor for batch in batches.values() for tensor in batch.values()]
