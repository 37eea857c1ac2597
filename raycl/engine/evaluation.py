"""Right predictions on a task's test rows."""

from collections.abc import Hashable, Iterable, Iterator
from functools import partial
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
from raycl.engine.scores import Hits, differ_in_classes
from raycl.methods import Method


def count_hits(group: Group, tasks: range) -> list[Hits | None]:
    """For each run, its right predictions in some tasks, or None if any output or score is NaN or +∞.

    A prediction is the highest score among the task's head, or else among the classes seen. A score of −∞
    rules its class out.
    """
    runs, first = group.runs, group.runs[0]
    sizes = [len(first.tasks[index].test) for index in tasks]
    if 0 in sizes:
        raise ValueError(f"task {tasks[sizes.index(0)]} has no rows to score on")
    masks = np.zeros((len(runs), 1 + len(tasks), first.net.classes), bool)
    for (seen, *own), run in zip(masks, runs, strict=True):
        seen[[label for task in run.tasks[: tasks.stop] for label in task.taught]] = True
        for mask, index in zip(own, tasks, strict=True):
            mask[list(run.tasks[index].classes)] = True
    count = partial(_hits, told=differ_in_classes(first.tasks))

    def of_rows(learner: Learner, classes: Tensor, rows: Tensor) -> Tensor:
        batches = (
            (learner.feed.test(index, chunk) for chunk in own.split(group.pass_rows))
            for index, own in zip(tasks, rows.split(sizes), strict=True)
        )
        return count(learner, classes, batches)

    def of_permuted(learner: Learner, classes: Tensor) -> Tensor:
        return count(learner, classes, (_permuted(first, learner.feed, i, group.pass_rows) for i in tasks))

    if _takes_permuted_inputs(first):
        counts = group.map(of_permuted, first.feed.placed(masks))
    else:
        rows = np.array([np.concatenate([run.tasks[index].test for index in tasks]) for run in runs])
        counts = group.map(of_rows, first.feed.placed(masks), first.feed.placed(rows))
    return [hits if hits[0][0] >= 0 else None for hits in counts.tolist()]


def shape_of_tests(run: Run) -> Hashable:
    """Equal for runs that can be tested as one group."""
    sizes = tuple(len(task.test) for task in run.tasks)
    return sizes, differ_in_classes(run.tasks), _takes_permuted_inputs(run) and run.common_test


def _hits(learner: Learner, classes: Tensor, tasks: Iterable[Iterable[Batch]], told: bool) -> Tensor:
    """`Hits`, or all −1 if an output was not sound. `classes` has those seen, and then each task's."""
    method, net, seen = learner.method, learner.net, classes[0]
    counts, peaks = [], []
    note_outputs = net.module.register_forward_hook(lambda _, __, out: peaks.append(out.amax()))
    with note_outputs, net.mode(training=False):
        for own, batches in zip(classes[1:], tasks, strict=True):
            labels, hits, hits_if_told = [], [], []
            for batch in batches:
                scores = method.predict(net, batch, learner.state)
                if getattr(scores, "shape", None) != (len(batch), net.classes):
                    raise shape_error(method, "predict", (len(batch), net.classes), scores)
                peaks.append(scores.amax())
                labels.append(batch.y)
                hits.append(_right(scores, seen if batch.head is None else batch.head, batch.y))
                hits_if_told.append(_right(scores, own, batch.y) if told else hits[-1])
            y = torch.cat(labels)
            by_class = y.new_zeros(net.classes).scatter_add(0, y, torch.cat(hits).long())
            counts.append(torch.cat([by_class, torch.cat(hits_if_told).sum()[None]]))
    return torch.stack(counts).where((torch.stack(peaks) < torch.inf).all(), -1)


def _right(scores: Tensor, allowed: Tensor, labels: Tensor) -> Tensor:
    best, choice = scores.where(allowed, -torch.inf).max(1)
    return (choice == labels) & (best > -torch.inf)


def _takes_permuted_inputs(run: Run) -> bool:
    """Whether every task has the same test images, which are only permuted on their way to linear layers."""
    return bool(
        run.feed.tables.keys() == {"permutations"}
        and run.feed.moments is None
        and not run.feed.transforms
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
