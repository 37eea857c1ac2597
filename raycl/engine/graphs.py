"""Steps replayed as a CUDA graph, so that Python launches each kernel once and not once a step.

A process holds one graph at a time. Graphs that were captured on one stream share a cuBLAS workspace, and
destroying any of them frees it under the others (PyTorch issue 193402). One graph also takes less memory.
"""

import functools
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from raycl.engine.agreement import disagreement
from raycl.engine.contract import first_line
from raycl.engine.inputs import Inputs, Tensors

# Steps of one shape in a row before a capture, while libraries choose kernels and allocate workspaces. They
# are real steps, so nothing has to be undone; and a shape that is rare never pays for a capture.
WARM_UP = 2


class WrongReplayError(RuntimeError):
    pass


class CaptureError(RuntimeError):
    """It can leave torch's allocator in capture mode (PyTorch pull request 180395): the process is spoilt."""


class Graphed:
    """A step that changes only `tensors`. A graph is used once its first replay has equalled the step."""

    def __init__(self, step: Callable[[Inputs], object], tensors: Tensors) -> None:
        self._step, self._tensors = step, tensors
        self._graph: torch.cuda.CUDAGraph | None = None
        self._fixed: Inputs = {}  # a graph always reads its inputs at these addresses
        self._graph_shape: object = None
        self._last_shape: object = None
        self._streak = 0

    def __call__(self, inputs: Inputs) -> None:
        shape = [tensor.shape for tensor in _flat(inputs)]
        self._streak, self._last_shape = self._streak + 1 if shape == self._last_shape else 1, shape
        if self._graph and shape == self._graph_shape:
            self._replay(inputs)
        elif self._streak < WARM_UP:
            self._step(inputs)
        elif self._streak == WARM_UP:
            self._warm_up(inputs)
        else:
            self._capture()
            self._graph_shape = shape
            ungraphed = lambda: self._step(self._filled(inputs))  # noqa: E731
            if name := disagreement(self._tensors, lambda: self._replay(inputs), ungraphed):
                raise WrongReplayError(f"a CUDA graph's first replay differed from the same step in {name}")

    def close(self) -> None:
        """Destroy the graph now, and not whenever Python collects it."""
        if self._graph:
            torch.cuda.synchronize()
            self._graph.reset()
        self._graph = None

    def _replay(self, inputs: Inputs) -> None:
        assert self._graph
        self._filled(inputs)
        self._graph.replay()

    def _filled(self, inputs: Inputs) -> Inputs:
        for fixed, tensor in zip(_flat(self._fixed), _flat(inputs), strict=True):
            fixed.copy_(tensor)
        return self._fixed

    def _warm_up(self, inputs: Inputs) -> None:
        """On the capture's stream. A step that waits for the GPU raises here, and so spoils no capture."""
        self.close()
        self._fixed = {name: {k: t.clone() for k, t in tensors.items()} for name, tensors in inputs.items()}
        _stream().wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(_stream()), _waits_forbidden():
            self._step(self._fixed)
        torch.cuda.current_stream().wait_stream(_stream())

    def _capture(self) -> None:
        """Record the step, without running it."""
        self._graph = torch.cuda.CUDAGraph()
        try:
            # The outer context restores the stream, which a failed capture does not. Ray's other threads are
            # none of the capture's business.
            with (
                torch.cuda.stream(torch.cuda.current_stream()),
                torch.cuda.graph(self._graph, stream=_stream(), capture_error_mode="thread_local"),
            ):
                self._step(self._fixed)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            raise CaptureError(f"a CUDA graph could not be captured ({first_line(error)})") from error


@functools.cache
def _stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


@contextmanager
def _waits_forbidden() -> Iterator[None]:
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(before)


def _flat(inputs: Inputs) -> list[Tensor]:
    return [tensor for tensors in inputs.values() for tensor in tensors.values()]
