"""Accuracy on a task's test rows."""

from collections.abc import Hashable, Iterable, Iterator
from typing import cast

import numpy as np
import torch
from torch import Tensor

from raycl.data import Batch
from raycl.engine.contract import shape_error
from raycl.engine.feed import Feed
from raycl.engine.group import Group, Learner
from raycl.engine.permuted_inputs import PermutedInput, prepared
from raycl.engine.run import Run
from raycl.methods import Method


def accuracies(group: Group, tasks: range) -> list[list[float] | None]:
    """For each run, its accuracy on each of some tasks, or None if any output or score is NaN or +∞.

    A prediction is the highest score among the task's head, or else among the classes seen. A score of −∞
    rules its class out.
    """
    runs, first = group.runs, group.runs[0]
    sizes = [len(first.tasks[index].test) for index in tasks]
    if 0 in sizes:
        raise ValueError(f"task {tasks[sizes.index(0)]} has no rows to score on")
    seen = np.zeros((len(runs), first.net.classes), bool)
    for classes, run in zip(seen, runs, strict=True):
        classes[[label for task in run.tasks[: tasks.stop] for label in task.classes]] = True

    def of_rows(learner: Learner, seen: Tensor, rows: Tensor) -> Tensor:
        batches = (
            (learner.feed.test(index, chunk) for chunk in own.split(group.pass_rows))
            for index, own in zip(tasks, rows.split(sizes), strict=True)
        )
        return _hits(learner, seen, batches)

    def of_permuted(learner: Learner, seen: Tensor) -> Tensor:
        return _hits(learner, seen, (_permuted(first, learner.feed, i, group.pass_rows) for i in tasks))

    if _takes_permuted_inputs(first):
        counts = group.map(of_permuted, first.feed.placed(seen))
    else:
        rows = np.array([np.concatenate([run.tasks[index].test for index in tasks]) for run in runs])
        counts = group.map(of_rows, first.feed.placed(seen), first.feed.placed(rows))
    return [
        [count / size for count, size in zip(hits, sizes, strict=True)] if sound else None
        for *hits, sound in counts.tolist()
    ]


def shape_of_tests(run: Run) -> Hashable:
    """Equal for runs that can be tested as one group."""
    return tuple(len(task.test) for task in run.tasks), _takes_permuted_inputs(run) and run.common_test


def _hits(learner: Learner, seen: Tensor, tasks: Iterable[Iterable[Batch]]) -> Tensor:
    """The right predictions in each task, and then whether all outputs were sound."""
    method, net = learner.method, learner.net
    counts, peaks = [], []
    note_outputs = net.module.register_forward_hook(lambda _, __, out: peaks.append(out.amax()))
    with note_outputs, net.mode(training=False):
        for batches in tasks:
            hits = []
            for batch in batches:
                scores = method.predict(net, batch, learner.state)
                if getattr(scores, "shape", None) != (len(batch), net.classes):
                    raise shape_error(method, "predict", (len(batch), net.classes), scores)
                peaks.append(scores.amax())
                best, choice = scores.where(seen if batch.head is None else batch.head, -torch.inf).max(1)
                hits.append((choice == batch.y) & (best > -torch.inf))
            counts.append(torch.cat(hits).sum())
    return torch.stack([*counts, (torch.stack(peaks) < torch.inf).all().long()])


def _takes_permuted_inputs(run: Run) -> bool:
    """Whether every task has the same test images, which are only permuted on their way to linear layers."""
    return bool(
        run.feed.tables.keys() == {"permutations"}
        and type(run.method).predict is Method.predict
        and getattr(run.net.module, "linear_input", False)
        and not run.rules.broken
        and run.common_test
    )


def _permuted(run: Run, feed: Feed, index: int, size: int) -> Iterator[Batch]:
    data = feed.data
    if (key := (run.common_test, feed.dtype, size)) not in data.test_sets:
        data.test_sets[key] = [
            (prepared(data.inputs(data.x_test, rows, feed.dtype)), data.y_test[rows])
            for rows in feed.placed(run.tasks[index].test).split(size)
        ]
    x = PermutedInput(feed.tables["permutations"][index].argsort())
    for x.rows, y in data.test_sets[key]:
        yield Batch(cast(Tensor, x), y, torch.full_like(y, index))
