"""What keeps a score from misleading: which accuracy leads, and who is told the task.

`accuracy` is a mean over tasks, so a task of one class counts as much as a task of nine. Where tasks are
unequal, `pooled_accuracy` leads in its place: the share of all test rows that are right.
"""

import contextlib
import functools
from collections.abc import Iterable

import numpy as np

from raycl.data import DataInfo, Source, catalog
from raycl.data.arrays import HELD_OUT
from raycl.data.official import OFFICIAL
from raycl.errors import InputError
from raycl.record import Row
from raycl.spec import Cell
from raycl.streams import Stream
from raycl.streams.base import task_sizes

MEAN, POOLED = "accuracy", "pooled_accuracy"
TOLD = "told the task"
UNEQUAL_PAST = 2  # the largest task's test rows over the smallest's
# A seed may shuffle the classes. These are fixed, so that adding a seed never changes which score leads.
_LAYOUT_SEEDS = range(10)


def is_told_the_task(cell: Cell) -> bool:
    """Whether testing gives it each row's task, which is an easier problem than telling all classes apart."""
    return cell.stream.heads or cell.method.keeps_past


def is_told_unlike_others(cell: Cell) -> bool:
    """Whether it is told the task on a stream where most methods are not."""
    return is_told_the_task(cell) and not cell.stream.heads


def has_unequal_tasks(cell: Cell) -> bool:
    """Whether its tasks differ in their number of classes, or one has over twice the test rows of another.

    A paper's stream never has, since its scores stand beside the paper's means over tasks.
    """
    return cell.stream.paper_varies is None and _are_unequal(cell.stream, cell.source)


def leading_score(cells: Iterable[Cell], rows: Iterable[Row]) -> str:
    """The one column by which some cells are compared. Their rows may be older than `pooled_accuracy`."""
    return POOLED if any(map(has_unequal_tasks, cells)) and are_pooled(rows) else MEAN


def are_pooled(rows: Iterable[Row]) -> bool:
    """Whether every run that is done has a pooled accuracy."""
    return all(row.get(POOLED) is not None for row in rows if row["status"] == "done")


@functools.lru_cache(maxsize=1024)
def _are_unequal(stream: Stream, source: Source) -> bool:
    if len(set(task_sizes(stream, source))) > 1:
        return True
    parts = [_class_rows(part, source.validation) for part in source.parts]
    if source.by_name:
        sizes = np.minimum([rows.sum() for rows in parts[: stream.tasks]], stream.test_rows or np.inf)
        return bool(sizes.max() > UNEQUAL_PAST * sizes.min())
    if any(task.rows for task in stream.select(source, 0).values()):  # only the data could tell
        return True
    rows = np.concatenate(parts)
    if rows.max() <= UNEQUAL_PAST * rows.min():
        return False
    for seed in _LAYOUT_SEEDS:
        tasks = stream.select(source, seed).values()
        sizes = np.minimum([rows[list(task.classes)].sum() for task in tasks], stream.test_rows or np.inf)
        if sizes.max() > UNEQUAL_PAST * sizes.min():
            return True
    return False


def _class_rows(part: DataInfo, validation: bool) -> np.ndarray:
    """How many rows of each class are scored. A report needs no official set, so its classes count alike."""
    count, share = (part.train, HELD_OUT) if validation else (part.test, 1)
    if part.id not in OFFICIAL:
        with contextlib.suppress(InputError):  # the data may be gone altogether
            train, test = catalog.labels(part)
            return share * np.bincount(train if validation else test, minlength=part.classes)
    return np.full(part.classes, share * count / part.classes)
