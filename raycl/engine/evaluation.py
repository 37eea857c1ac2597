"""Accuracy on a task's test rows."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

import numpy as np
import torch
from torch import Tensor

from raycl.data import Batch
from raycl.engine.contract import shape_error
from raycl.engine.feed import Feed
from raycl.engine.folded import FoldedInput, prepared
from raycl.methods import Method

if TYPE_CHECKING:
    from raycl.engine.run import Run


def chunk_rows(feed: Feed) -> int:
    """Rows in one forward pass. On a CPU, their activations should stay in the cache."""
    if feed.data.device.type == "cpu":
        return 1000 if feed.flat else 25
    return 20_000 if feed.flat else 1000


def accuracies(run: "Run", tasks: range) -> list[float]:
    """The accuracy on each of some tasks, predicting among the task's head or else the classes seen."""
    seen = [task.classes for task in run.tasks[: tasks.stop]]
    correct = []
    for index in tasks:
        among = seen[index] if run.cell.stream.heads else sorted(set().union(*seen))
        classes = torch.tensor(among, device=run.feed.data.device)
        hits = []
        for batch in _test_batches(run, index):
            scores = run.cell.method.predict(run.net, batch, run.state)
            if getattr(scores, "shape", None) != (len(batch), run.net.classes):
                raise shape_error(run.cell.method, "predict", (len(batch), run.net.classes), scores)
            choice = (
                scores.argmax(1) if len(among) == run.net.classes else classes[scores[:, classes].argmax(1)]
            )
            hits.append(choice == batch.y)
        correct.append(torch.cat(hits).sum())
    counts = torch.stack(correct).tolist()  # the one wait for the device
    return [count / len(run.tasks[index].test) for count, index in zip(counts, tasks, strict=True)]


def _test_batches(run: "Run", index: int) -> Iterator[Batch]:
    feed, task, method = run.feed, run.tasks[index], run.cell.method
    if not len(task.test):
        raise ValueError(f"task {index} has no rows to score on")
    foldable = type(method).predict is Method.predict and getattr(run.net.module, "linear_input", False)
    if not (foldable and feed.tables.keys() == {"permutations"}):
        yield from (feed.test(index, rows) for rows in _chunks(feed, task.test))
        return
    data, key = feed.data, (task.test.tobytes(), feed.dtype)
    if key not in data.test_sets:
        chunks = _chunks(feed, task.test)
        data.test_sets[key] = [
            (prepared(data.inputs(data.x_test, r, feed.dtype)), data.y_test[r]) for r in chunks
        ]
    x = FoldedInput(feed.tables["permutations"][index].argsort())
    for x.rows, y in data.test_sets[key]:
        yield Batch(cast(Tensor, x), y, torch.full_like(y, index))


def _chunks(feed: Feed, rows: np.ndarray) -> tuple[Tensor, ...]:
    return torch.from_numpy(rows).to(feed.data.device).split(chunk_rows(feed))
