"""Accuracy on a task's test rows."""

from collections.abc import Iterator
from typing import cast

import numpy as np
import torch
from torch import Tensor

from raycl.data import Batch
from raycl.engine.contract import shape_error
from raycl.engine.feed import Feed
from raycl.engine.permuted_inputs import PermutedInput, prepared
from raycl.engine.run import Run
from raycl.methods import Method


def accuracies(run: Run, tasks: range) -> list[float] | None:
    """The accuracy on each of some tasks, or None if any output or score is NaN or +∞.

    A prediction is the highest score among the task's head, or else among the classes seen. A score of −∞
    rules its class out.
    """
    seen = [task.classes for task in run.tasks[: tasks.stop]]
    batches = _permuted_batches if _takes_permuted_inputs(run) else _batches
    correct, peaks = [], []
    note_outputs = run.net.module.register_forward_hook(lambda _, __, out: peaks.append(out.amax()))
    with note_outputs, run.net.mode(training=False):
        for index in tasks:
            if not len(run.tasks[index].test):
                raise ValueError(f"task {index} has no rows to score on")
            among = seen[index] if run.cell.stream.heads else sorted(set().union(*seen))
            classes = torch.tensor(sorted(among), device=run.feed.data.device)
            hits = []
            for batch in batches(run, index):
                scores = run.method.predict(run.net, batch, run.state)
                if getattr(scores, "shape", None) != (len(batch), run.net.classes):
                    raise shape_error(run.method, "predict", (len(batch), run.net.classes), scores)
                peaks.append(scores.amax())
                best, choice = (scores if len(among) == run.net.classes else scores[:, classes]).max(1)
                hits.append((classes[choice] == batch.y) & (best > -torch.inf))
            correct.append(torch.cat(hits).sum())
    sound = (torch.stack(peaks) < torch.inf).all()
    *counts, is_sound = torch.stack([*correct, sound]).tolist()
    if not is_sound:
        return None
    return [count / len(run.tasks[index].test) for count, index in zip(counts, tasks, strict=True)]


def _batches(run: Run, index: int) -> Iterator[Batch]:
    return (run.feed.test(index, rows) for rows in _chunks(run.feed, run.tasks[index].test))


def _takes_permuted_inputs(run: Run) -> bool:
    """Whether test images go to linear layers and nowhere else, and are only permuted on their way."""
    return (
        run.feed.tables.keys() == {"permutations"}
        and type(run.method).predict is Method.predict
        and getattr(run.net.module, "linear_input", False)
        and not run.rules.broken
    )


def _permuted_batches(run: Run, index: int) -> Iterator[Batch]:
    feed, data, test = run.feed, run.feed.data, run.tasks[index].test
    if (key := (test.tobytes(), feed.dtype)) not in data.test_sets:
        data.test_sets[key] = [
            (prepared(data.inputs(data.x_test, rows, feed.dtype)), data.y_test[rows])
            for rows in _chunks(feed, test)
        ]
    x = PermutedInput(feed.tables["permutations"][index].argsort())
    for x.rows, y in data.test_sets[key]:
        yield Batch(cast(Tensor, x), y, torch.full_like(y, index))


def _chunks(feed: Feed, rows: np.ndarray) -> tuple[Tensor, ...]:
    return torch.from_numpy(rows).to(feed.data.device).split(feed.pass_rows)
