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
# The tensors of the "new" and the "old" batch, and their "slots" in the memory: for one step, or for several.
Inputs = dict[str, Tensors]


def chunks(runs: list[Run], segments: list[list[Segment]], rows_a_chunk: int) -> Iterator[Tensors]:
    """The runs' segments, which have one shape, as (runs, steps, rows, …) tensors of a few steps each."""
    first = runs[0]
    first.seed_globals("steps")
    noise = {run.spec.seed: generator(run.spec.seed, "noise", run.number) for run in runs if run.method.noisy}
    own = {run: generator(run.spec.seed, "draws", run.number) for run in runs if run.method.draws_random}
    placed = first.feed.placed

    for alike in zip(*segments, strict=True):
        rows = {name: alike[0][name].shape[1] for name in ("new", "old") if name in alike[0]}
        size = max(1, rows_a_chunk // sum(rows.values()))
        for start in range(0, len(alike[0]["new"]), size):
            chunk = {key: placed(np.stack([s[key][start : start + size] for s in alike])) for key in alike[0]}
            steps = chunk["new"].shape[1]
            if noise and "old" in rows:  # once a seed
                shape = steps, rows["old"], *first.feed.row_shape
                drawn = {seed: placed(rng.standard_normal(shape, np.float32)) for seed, rng in noise.items()}
                chunk["old noise"] = torch.stack([drawn[run.spec.seed] for run in runs])
            if own:
                arrays = [[_drawn(run, own[run], sum(rows.values())) for _ in range(steps)] for run in runs]
                parts = placed(np.array(arrays)).split(list(rows.values()), dim=2)
                chunk |= {f"{name} random": part for name, part in zip(rows, parts, strict=True)}
            yield chunk


def each_step(inputs: Inputs, axis: int) -> list[Inputs]:
    steps: list[Inputs] = [{name: {} for name in inputs} for _ in range(inputs["new"]["y"].shape[axis])]
    for name, tensors in inputs.items():
        for key, tensor in tensors.items():
            for step, part in zip(steps, tensor.unbind(axis), strict=True):
                step[name][key] = part
    return steps


def _drawn(run: Run, rng: np.random.Generator, rows: int) -> np.ndarray:
    values = np.asarray(run.method.draw_random(rng, rows))
    if values.shape[:1] != (rows,):
        raise shape_error(run.method, "draw_random", (rows, *values.shape[1:]), values)
    return values
