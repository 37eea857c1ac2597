"""How many runs a batch can hold in a GPU's memory. An estimate: a batch that does not fit is halved."""

from collections.abc import Sequence

import torch

from raycl.engine.lanes import PASS_NUMBERS
from raycl.engine.vmap import VmapTrainer
from raycl.spec import Cell, RunSpec

WORKSPACE = 2**30  # bytes, for testing one run at a time, for cuDNN, and for the allocator's waste
# A run's tensors exist as its own, in its lane, and once more while a graph's first replay is checked.
COPIES = 3
TEMPORARIES = 4  # the size of the weights, within a step


def bytes_a_run(cell: Cell) -> int:
    method, network, shape = cell.method, cell.network, cell.source.shape
    weights, _ = network.size(shape, cell.outputs)
    moments = sum(tensor.dim() for tensor in cell.optimizer.moments(torch.empty(1)).values())
    new, old = cell.training.batch_size, cell.replayed_rows
    _, rows = method.workload(new, old, task=1)
    # A chunk's rows, as often as `rehearse` multiplies them, with their targets, while the next chunk loads.
    chunk = 4 * max(VmapTrainer.chunk_rows, new + old) * rows / (new + old) * cell.source.width
    activations = network.activation_size(shape, cell.outputs)
    # A test in lanes keeps nothing for a backward pass.
    test = min(PASS_NUMBERS, sum(max(part.train, part.test) for part in cell.source.parts) * activations) // 3
    numbers = (
        weights * (COPIES * (1 + moments + method.state_copies) + TEMPORARIES)
        + 2 * rows * activations
        + chunk
        + test * network.flat
    )
    return int(numbers * getattr(torch, cell.training.precision).itemsize)


def runs_that_fit(specs: Sequence[RunSpec], free_bytes: int) -> int:
    """At least 1."""
    largest = max(map(bytes_a_run, {spec.cell.id: spec.cell for spec in specs}.values()))
    return max(1, (free_bytes - WORKSPACE) // largest)
