"""Rough costs, from counts of steps and multiplications. They order packs and scale the progress bar."""

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

from raycl.data.arrays import HELD_OUT
from raycl.spec import Cell, RunSpec
from raycl.streams.base import task_sizes

# One core with AVX2.
TRAIN_MULTIPLICATIONS = 28e9
TEST_MULTIPLICATIONS = 45e9
SECONDS_A_GRADIENT = 2e-4
SECONDS_A_WEIGHT = {"sgd": 2e-10, "adam": 2e-9}
SECONDS_A_RUN = 0.02


class Cost(NamedTuple):
    """Seconds on one core."""

    first_task: float
    total: float


@functools.lru_cache(maxsize=2**16)
def cost(cell: Cell) -> Cost:
    stream, source, method, training = cell.stream, cell.source, cell.method, cell.training
    weights, multiplications = cell.network.size(source.shape, cell.outputs)
    rows_a_class = [(part.train / part.classes, part.test / part.classes) for part in source.parts]
    train_a_class, test_a_class = (sum(column) / len(column) for column in zip(*rows_a_class, strict=True))
    if source.validation:
        train_a_class, test_a_class = train_a_class * (1 - HELD_OUT), train_a_class * HELD_OUT

    sizes = task_sizes(stream, source)
    train_rows = [min(classes * train_a_class, stream.train_rows or math.inf) for classes in sizes]
    test_rows = [min(classes * test_a_class, stream.test_rows or math.inf) for classes in sizes]
    a_gradient = SECONDS_A_GRADIENT + weights * SECONDS_A_WEIGHT.get(cell.optimizer.name, 2e-9)
    tasks = []
    for index, group in enumerate(method.task_groups(len(sizes))):
        held = min(cell.replay.buffer_size if cell.replay else 0, sum(train_rows[: group.stop]))
        passes, rows = method.task_passes(training.epochs, sum(train_rows[i] for i in group), held)
        gradients, covered = method.workload(
            min(training.batch_size, math.ceil(rows)),
            cell.replayed_rows * bool(index or cell.writes_every_step),
            index,
        )
        a_step = gradients * a_gradient + 3 * covered * multiplications / TRAIN_MULTIPLICATIONS
        tested = sum(test_rows[i] for i in method.tasks_to_test(group))
        steps = passes * math.ceil(rows / training.batch_size) * training.updates
        tests = math.ceil(steps / training.eval_every) if training.eval_every and steps else 1
        other = method.other_work(source.width, sum(sizes[: group.stop]), rows, tested)
        tasks.append(steps * a_step + (tests * tested * multiplications + other) / TEST_MULTIPLICATIONS)
    return Cost(tasks[0], SECONDS_A_RUN + sum(tasks))


def total_seconds(specs: Iterable[RunSpec]) -> float:
    """The cost of some runs, with a first task that several share counted once."""
    first_tasks, rest = {}, 0.0
    for spec in specs:
        first, total = cost(spec.cell)
        first_tasks[spec.first_task_id] = first
        rest += total - first
    return rest + sum(first_tasks.values())
