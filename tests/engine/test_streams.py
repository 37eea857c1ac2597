"""Base sessions, class orders, blurred tasks, domains, and a plug-in's own rows."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import specs
from runs import rows, started, trained
from samples import save_folders, save_table, structs

import raycl
from raycl import plugins
from raycl.data import catalog

SPLIT = {"stream": "split", "dataset": "digits", "hidden": "16"}
OWN_TASKS = """
@raycl.stream("mine")
class Mine(raycl.Stream):
    def layout(self, source, seed):
        dark = lambda x, y: x.mean((1, 2, 3)) < 78
        return [
            raycl.Task(tuple(range(10)), rows=dark),
            raycl.Task(tuple(range(5)), rows=lambda x, y: np.flatnonzero(~dark(x, y)), transform={}),
        ]
"""


def test_the_order_of_1993_with_a_base_session():
    [spec] = specs(stream="split", dataset="cifar100", method="ncm", class_order=1993, classes_per_task=1)
    assert [task.classes for task in spec.cell.stream.layout(spec.cell.source, 7)][:5] == [
        (c,) for c in (68, 56, 78, 8, 23)
    ]
    [spec] = specs(**{**spec.cell.settings, "tasks": None, "first_task_classes": 50, "classes_per_task": 10})
    assert [len(task.classes) for task in spec.cell.stream.layout(spec.cell.source, 0)] == [50, *[10] * 5]


@pytest.mark.parametrize("method", ["er", "er-ace", "lwf"])
def test_with_blur_every_row_is_seen_once_an_epoch(method):
    run = started(*specs(**SPLIT, method=method, blur=0.2))
    labels, shown = run.feed.data.arrays.y_train, []
    for task in run.tasks:
        assert np.isin(labels[task.train], task.classes).mean() == pytest.approx(0.8, abs=0.02)
        assert set(run.feed.data.arrays.y_test[task.test]) == set(task.classes)
        shown += [segment["new"].ravel() % len(labels) for segment in run.start_task().segments]
        run.scores.matrix.append([])
    assert sorted(np.concatenate(shown)) == list(range(len(labels)))
    pack = specs(2, **SPLIT, method=method, blur=0.2, train_rows=40, precision="float64")
    assert [(r["status"], r["accuracy"]) for r in rows(pack, batched=True)] == [
        ("done", r["accuracy"]) for r in rows(pack)
    ]


@pytest.mark.parametrize("score_on", ["test", "validation"])
def test_domains_match_their_classes_by_name(score_on):
    x, y, *_ = catalog.load(catalog.describe("tiny", Path()))
    names = ["ant", "bee", "cat", "dog"]
    save_folders("light", x, y, names=names)
    save_table("dark/train.parquet", {"label": names[::-1]}, image=structs(x // 2), label=3 - y)
    run = trained(stream="domains", dataset="light+dark", method="ncm", distance="cosine", score_on=score_on)
    assert run.cell.source.by_name == ((0, 1, 2, 3), (3, 2, 1, 0))
    assert run.net.classes == 4 and [task.classes for task in run.tasks] == [(0, 1, 2, 3)] * 2
    light, dark = (run.feed.train(torch.from_numpy(task.train)).x.mean() for task in run.tasks)
    assert dark < 0.7 * light and min(run.matrix[-1]) > 0.7


def test_a_plugins_task_names_its_rows_and_transforms_them(plugin):
    plugins.load(plugin(OWN_TASKS.format("lambda x: x.flip(2)")))
    pack = specs(2, stream="mine", dataset="digits", method="er", hidden="16")
    run, arrays = started(pack[0]), pack[0].cell.source.load()
    dark = arrays.x_train.mean((1, 2, 3)) < 78
    assert run.tasks[0].train.tolist() == np.flatnonzero(dark).tolist()
    assert run.tasks[1].train.tolist() == np.flatnonzero(~dark & (arrays.y_train < 5)).tolist()
    plain, flipped = run.feed.train(torch.tensor([0, len(dark)])).x.view(2, 8, 8)
    assert torch.equal(plain.flip(0), flipped)
    assert [(row["status"], row["engine"]) for row in rows(pack, batched=True)] == [("done", "alone")] * 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"first_task_classes": 10}, "10 classes, so first_task_classes leaves no later task"),
        ({"blur": 0.1, "method": "fecam"}, "fecam needs new classes"),
        ({"class_order": 7}, "class_order: '7' is not valid"),
        ({"stream": "domains"}, "needs a data set for each task"),
        ({"stream": "domains", "dataset": "cifar10+cifar100"}, "only one of cifar10 and cifar100 has '10'"),
    ],
)
def test_what_cannot_be_made_is_refused(settings, message):
    with pytest.raises(raycl.InputError, match=message):
        specs(**{"stream": "split", "dataset": "digits", "method": "ncm"} | settings)
