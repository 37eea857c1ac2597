"""What a step is given: sample numbers from the schedule, and random draws made beforehand.

NumPy makes the draws, so they are the same on any device, however the steps are chunked or batched.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from raycl.engine.contract import shape_error
from raycl.engine.run import Run
from raycl.engine.schedule import Segment
from raycl.seeding import generator

Tensors = dict[str, Tensor]
# The tensors of the "new" and the "old" batch, and the rest of the "schedule": for one step, or several.
Inputs = dict[str, Tensors]


def chunks(runs: list[Run], segments: list[list[Segment]], rows_a_chunk: int) -> Iterator[Tensors]:
    """The runs' segments, which have one shape, as (runs, steps, rows, …) tensors of a few steps each."""
    first = runs[0]
    first.seed_globals("steps")
    numbers = {run.spec.seed: run.number for run in runs}
    noise, views = (
        {s: generator(s, purpose, n) for s, n in numbers.items()} for purpose in ("noise", "augment")
    )
    own = {run: generator(run.spec.seed, "draws", run.number) for run in runs if run.method.draws_random}
    placed = first.feed.placed

    def once_a_seed(drawn: dict[int, np.ndarray]) -> Tensor:
        tensors = {seed: placed(array) for seed, array in drawn.items()}
        return torch.stack([tensors[run.spec.seed] for run in runs])

    for alike in zip(*segments, strict=True):
        rows = {name: alike[0][name].shape[1] for name in ("new", "old") if name in alike[0]}
        size = max(1, rows_a_chunk // sum(rows.values()))
        for start in range(0, len(alike[0]["new"]), size):
            chunk = {key: placed(np.stack([s[key][start : start + size] for s in alike])) for key in alike[0]}
            steps = chunk["new"].shape[1]
            if first.method.noisy and "old" in rows:
                shape = steps, rows["old"], *first.feed.row_shape
                chunk["old noise"] = once_a_seed(
                    {s: rng.standard_normal(shape, np.float32) for s, rng in noise.items()}
                )
            if not first.cell.augment.does_nothing:
                shape = steps, sum(rows.values()), first.cell.augment.draws
                uniform = once_a_seed({s: rng.random(shape, np.float32) for s, rng in views.items()})
                chunk |= _shared_out(uniform, rows, "augment")
            if own:
                arrays = [[_drawn(run, own[run], sum(rows.values())) for _ in range(steps)] for run in runs]
                chunk |= _shared_out(placed(np.array(arrays)), rows, "random")
            yield chunk


def each_step(inputs: Inputs, axis: int) -> list[Inputs]:
    steps: list[Inputs] = [{name: {} for name in inputs} for _ in range(inputs["new"]["y"].shape[axis])]
    for name, tensors in inputs.items():
        for key, tensor in tensors.items():
            for step, part in zip(steps, tensor.unbind(axis), strict=True):
                step[name][key] = part
    return steps


def _shared_out(draws: Tensor, rows: dict[str, int], purpose: str) -> Tensors:
    parts = draws.split(list(rows.values()), dim=2)
    return {f"{name} {purpose}": part for name, part in zip(rows, parts, strict=True)}


def _drawn(run: Run, rng: np.random.Generator, rows: int) -> np.ndarray:
    values = np.asarray(run.method.draw_random(rng, rows))
    if values.shape[:1] != (rows,):
        raise shape_error(run.method, "draw_random", (rows, *values.shape[1:]), values)
    return values
