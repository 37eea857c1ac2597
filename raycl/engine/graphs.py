"""Steps replayed as CUDA graphs, so that Python launches each kernel once and not once a step."""

import gc
import logging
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
        if tensors[0].is_cuda and shape.calls == WARM_UP + 1:
            shape.graph = self._captured(shape)
        if shape.graph:
            shape.graph.replay()
        elif tensors[0].is_cuda and shape.calls <= WARM_UP:
            self._warm_up(shape)
        else:
            self._step(shape.inputs)

    def _captured(self, shape: _Shape) -> torch.cuda.CUDAGraph | None:
        """The step, recorded and not run; or None if it cannot be, as when it copies from the host."""
        gc.collect()  # an old graph freed during the capture would spoil it
        graph = torch.cuda.CUDAGraph()
        try:
            # The outer context restores the stream, which a failed capture does not. Ray's other threads are
            # none of the capture's business.
            with (
                torch.cuda.stream(torch.cuda.current_stream()),
                torch.cuda.graph(graph, capture_error_mode="thread_local"),
            ):
                self._step(shape.inputs)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            logging.getLogger("raycl").warning("Going on without a CUDA graph: %s", error)
            return None
        return graph

    def _warm_up(self, shape: _Shape) -> None:
        side = torch.cuda.Stream()  # torch requires warm-up to be off the default stream
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            self._step(shape.inputs)
        torch.cuda.current_stream().wait_stream(side)


def _flat(batches: Batches) -> list[Tensor]:
    return [tensor for batch in batches.values() for tensor in batch.values()]
