"""`tune`: choose on the tuning tasks, then score on the others."""

import numpy as np
import pytest

import raycl
from raycl.data import catalog, official
from raycl.spec import RunSpec
from raycl.sweep import Plan, Selection, load

RATES = [0.01, 0.1, 1.0]
SWEEP = {"seeds": 2, "base": {"stream": "permuted-mnist"}, "runs": {"method": "er", "tune": {"lr": RATES}}}


def plan_after(outcomes):
    """For each rate, each seed's accuracy, or its status if it has none."""
    sweep = load(SWEEP)
    rows = {}
    for (_, cell), results in zip(sweep.entries[0].candidates, outcomes, strict=True):
        for seed, result in enumerate(results):
            status, accuracy = (result, None) if isinstance(result, str) else ("done", result)
            rows[RunSpec(cell, seed).id] = {"status": status, "accuracy": accuracy}
    return Plan.of(sweep, rows)


@pytest.mark.parametrize(
    ("outcomes", "rate"),
    [
        ([(0.9, 0.1), (0.6, 0.6), (0.5, 0.5)], 0.1),
        ([(0.1, 0.1), (0.2, 0.2), (0.99, "diverged")], 0.1),
        ([("diverged", "diverged"), (0.2, "diverged"), (0.1, "diverged")], 0.1),
        ([(0.5, 0.5), (0.5, 0.5), (0.5, 0.5)], 0.01),
    ],
)
def test_the_best_mean_wins_and_diverging_ranks_last(outcomes, rate):
    plan = plan_after(outcomes)
    assert not plan.waiting
    assert [spec.cell.training.lr for spec in plan.to_run] == [rate, rate]
    untuned = load(SWEEP, Selection(set={"lr": rate})).entries[0]
    assert not untuned.candidates and plan.to_run[0].cell.id == untuned.cell.id


@pytest.mark.parametrize("last", [(0.1,), (0.1, "failed")])
def test_nothing_is_scored_until_every_candidate_has_run(last):
    plan = plan_after([(0.9, 0.9), (0.5, 0.5), last])
    assert len(plan.waiting) == 2
    assert [(spec.cell.stream.phase, spec.seed) for spec in plan.to_run] == [("tuning", 1)]


def test_candidates_see_no_scored_task_and_no_test_row():
    (entry,) = load(SWEEP, Selection(set={"tasks": 5, "per_class": 2})).entries
    assert list(entry.cell.stream.select(entry.cell.source, 0)) == [3, 4, 5, 6, 7]
    for _, cell in entry.candidates:
        assert list(cell.stream.select(cell.source, 0)) == [0, 1, 2]
        assert cell.source.validation and cell.replay.buffer_size == 2 * 10 * 3


def test_a_candidates_own_settings_are_tuned_with_it():
    block = {"method": ["er", "ncm"], "tune": {"optimizer": ["sgd", "adam"], "beta1": [0.5, 0.9]}}
    tuned, plain = load(SWEEP | {"runs": block}).entries
    assert [cell.settings.get("beta1") for _, cell in tuned.candidates] == [None, 0.5, 0.9]
    assert not plain.candidates


def test_one_run_tunes_then_scores_and_the_test_labels_have_no_say():
    digits = catalog.load(official.OFFICIAL["digits"])
    np.savez("scrambled.npz", **digits._replace(y_test=np.roll(digits.y_test, 1))._asdict())
    sweep = {
        "base": {"stream": "permuted-mnist", "hidden": 32, "tasks": 2, "train_rows": 300},
        "runs": {"method": "er", "dataset": ["digits", "scrambled.npz"], "tune": {"lr": [1e-5, 0.3, 1e9]}},
    }
    rows = raycl.run(sweep, address="none", progress=False).to_pylist()
    real, scrambled = rows[:4], rows[4:]
    for runs in (real, scrambled):
        assert [(row["phase"], row["lr"], row["status"]) for row in runs] == [
            ("tuning", 1e-5, "done"),
            ("tuning", 0.3, "done"),
            ("tuning", 1e9, "diverged"),
            ("scored", 0.3, "done"),
        ]
    assert real[1]["accuracy_matrix"] == scrambled[1]["accuracy_matrix"]
    assert real[3]["accuracy"] > 2 * scrambled[3]["accuracy"]
