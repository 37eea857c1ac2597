"""Each score, recomputed from the model's predictions."""

import numpy as np
import pytest
import torch
from helpers import specs
from runs import MLP, RESNET, rows, started, trained

from raycl import metrics
from raycl.conformance.tiny_runs import difference, outcome
from raycl.engine import loop

UNEQUAL = {"stream": "split", "dataset": "digits", "classes_per_task": 4, "hidden": "16", "train_rows": 95}


def right(run, index, classes):
    """Whether each of a task's test rows is right among some classes, and its label."""
    batch = run.feed.test(index, torch.tensor(run.tasks[index].test))
    with torch.no_grad():
        best = run.net(batch.x)[:, list(classes)].argmax(1)
    return np.array(classes)[best] == batch.y.numpy(), batch.y.numpy()


def test_every_score_follows_from_the_predictions(monkeypatch):
    [spec] = specs(**UNEQUAL, method="er", eval_every=4, class_order="shuffled", lr=0.2)
    [row], run, tests = rows([spec]), started(spec), []

    def test():
        seen = sorted(c for task in run.tasks[: run.stage + 1] for c in task.classes)
        return [right(run, index, seen) for index in range(run.stage + 1)]

    step = loop.PlainTrainer.step
    monkeypatch.setattr(loop.PlainTrainer, "step", lambda *given: (step(*given), tests.append(test())))
    while not run.finished:
        loop.train_task([run])
    assert row["curve_steps"] == [4, 8, 10, 14, 18, 20, 24, 28, 30]
    curve = [[hits.mean() for hits, _ in tests[step - 1]] for step in row["curve_steps"]]
    assert row["curve_accuracies"] == curve
    assert row["anytime_accuracy"] == pytest.approx(np.mean([np.mean(each) for each in curve]))
    lowest = min(each[0] for each in curve[3:]), min(each[1] for each in curve[6:])
    assert row["worst_case_accuracy"] == pytest.approx(curve[-1][2] / 3 + 2 / 3 * np.mean(lowest))
    pooled = [np.concatenate([hits for hits, _ in tests[step]]).mean() for step in (9, 19, 29)]
    assert [row["pooled_accuracy"], row["incremental_accuracy"]] == pytest.approx(
        [pooled[-1], np.mean(pooled)]
    )
    hits, labels = map(np.concatenate, zip(*tests[-1], strict=True))
    assert row["class_accuracy"] == pytest.approx([hits[labels == c].mean() for c in range(10)])
    told = [right(run, index, task.classes)[0].mean() for index, task in enumerate(run.tasks)]
    assert row["accuracy"] < row["task_il_accuracy"] == pytest.approx(np.mean(told))


@pytest.mark.parametrize(
    "settings",
    [
        RESNET | {"method": "er"},
        UNEQUAL | {"method": "scr", "replay_batch": 5},
        MLP | {"method": "pnn"},
        MLP | {"method": "rwalk"},
    ],
    ids=lambda settings: settings["method"],
)
def test_eval_every_changes_no_weight(settings):
    tested = trained(**settings, eval_every=2)
    assert len(tested.scores.curve) > len(tested.matrix)
    assert not difference(outcome(tested), outcome(trained(**settings)))


@pytest.mark.parametrize("name", ["derpp", "scr"])
def test_a_batch_gives_the_plain_ways_scores(name):
    pack = specs(3, **UNEQUAL, method=name, eval_every=3, class_order="shuffled", precision="float64")
    for plain, batched in zip(rows(pack), rows(pack, batched=True), strict=True):
        assert batched["batch_runs"] == 3
        assert all(plain[key] == batched[key] for key in plain if "accura" in key)


def test_a_score_that_means_nothing_is_null():
    [domains], [joint] = rows(specs(**MLP, method="er")), rows(specs(**UNEQUAL, method="multi-task", tasks=2))
    assert [domains[key] for key in ("task_il_accuracy", "anytime_accuracy", "curve_steps")] == [None] * 3
    assert joint["incremental_accuracy"] is None and joint["class_accuracy"][8:] == [None, None]
    [exemplars] = rows(specs(**UNEQUAL, method="icarl", eval_every=2))
    assert exemplars["anytime_accuracy"] is None
    assert metrics.worst_case_accuracy([[0.2], [0.7]]) == 0.7
