"""Proposals and rungs, on scores that the tests make up."""

import math
from statistics import median

import pytest

from raycl.searching.definition import load_searches
from raycl.searching.halving import Halving
from raycl.searching.outcome import Outcome
from raycl.searching.plot import draw_space, is_plot
from raycl.searching.summary import as_text
from raycl.sweep import Selection


def finished(document, accuracy, pooled=lambda settings, seed: None):
    """`accuracy(settings, seed)` gives a run's result, or None if it diverges."""
    [search] = load_searches(document, Selection())
    rows = {}
    halving = Halving(search, search.samples, [], rows)
    for step in halving.steps():
        for run in step.runs:
            value = accuracy(run.cell.settings, run.seed)
            status = "diverged" if value is None else "done"
            rows[run.id] = {"status": status, "accuracy": value, "forgetting": 0.0}
            rows[run.id]["pooled_accuracy"] = pooled(run.cell.settings, run.seed)
    return halving


def peak(settings, seed):
    return 1 / (1 + math.log(settings["lr"] / 0.2) ** 2)


def column(halving, key):
    return [candidate.cell.settings.get(key) for candidate in halving.tried]


def test_weak_candidates_are_dropped_after_one_seed_then_after_three(sweep):
    halving = finished(sweep(samples=24, seeds=5), peak)
    assert [len(standing.rows) for standing in halving.ranking] == [5] * 3 + [3] * 5 + [1] * 16
    scores = [standing.score("accuracy") for standing in halving.ranking]
    assert scores == pytest.approx(sorted(scores, reverse=True))


def test_proposals_follow_the_scores(sweep):
    def late_rates(sign):
        halving = finished(sweep(samples=32), lambda s, seed: 0.5 + sign * math.log(s["lr"]) / 20)
        return median(column(halving, "lr")[16:])

    assert late_rates(+1) > 10 * late_rates(-1)


def test_the_mean_over_seeds_decides_and_not_a_lucky_first_seed(sweep):
    table = {0.1: [0.9, 0.5, 0.5], 0.2: [0.8, 0.8, 0.8], 0.3: [0.1, 1, 1]}
    document = sweep({"lr": {"choice": list(table)}}, seeds=3, base={"lr": 0.1})
    assert finished(document, lambda s, seed: table[s["lr"]][seed % 3]).best.settings["lr"] == 0.2


def test_if_every_finalist_diverges_the_next_best_are_tried(sweep):
    def accuracy(settings, seed):
        return None if settings["lr"] > 0.25 and seed == 4 else settings["lr"]

    halving = finished(sweep({"lr": {"choice": [0.1, 0.2, 0.3, 0.4]}}, seeds=5), accuracy)
    assert [standing.candidate.cell.settings["lr"] for standing in halving.ranking[:2]] == [0.2, 0.1]
    assert [standing.trouble for standing in halving.ranking] == [None, None, "diverged", "diverged"]


def test_the_defaults_go_first_and_win_a_tie(sweep):
    halving = finished(sweep(seeds=5), lambda settings, seed: 0.5)
    assert halving.tried[0].point == {"lr": 0.03, "replay_batch": 10}
    assert halving.best.id == halving.search.entry.cell.id and "The defaults won" in as_text([halving])


def test_every_kind_of_dimension_stays_within_its_values(sweep):
    space = {
        "lr": {"loguniform": [0.1, 0.2]},
        "beta2": {"uniform": [0.9991, 0.9999]},
        "per_class": {"logint": [1, 50]},
        "replay_batch": {"int": [3, 23], "step": 5},
        "activation": {"choice": ["ReLU", "Mish"]},
    }
    halving = finished(sweep(space, base={"optimizer": "adam"}, samples=20), peak)
    assert all(0.1 <= lr <= 0.2 and lr == round(lr, 3) for lr in column(halving, "lr"))
    assert all(0.9991 <= beta <= 0.9999 for beta in column(halving, "beta2"))
    assert len(set(column(halving, "beta2"))) > 15
    assert set(column(halving, "per_class")) <= set(range(1, 51))
    assert set(column(halving, "replay_batch")) <= {3, 8, 13, 18, 23}
    assert set(column(halving, "activation")) == {"relu", "mish"}


def test_a_small_space_is_tried_whole_and_nothing_twice(sweep):
    space = {"optimizer": {"choice": ["sgd", "adam"]}, "beta1": {"choice": [0.5, 0.8, 0.9]}}
    halving = finished(sweep(space), peak)
    assert sorted(column(halving, "beta1"), key=str) == [0.5, 0.8, 0.9, None]
    assert "4 candidates, which is the whole space" in as_text([halving])
    assert is_plot(draw_space([halving]))  # though one candidate has no place along beta1


def test_the_gain_is_paired_by_fresh_seed(sweep):
    def accuracy(settings, seed):
        return 0.1 * seed + (settings["lr"] == 0.5) * {0: 0.5, 1: 0.1, 2: 0.2, 3: 0.3}[seed]

    halving = finished(sweep({"lr": {"choice": [0.01, 0.5]}}, block={"fresh_seeds": 3}), accuracy)
    assert Outcome.of(halving).gain[:3] == pytest.approx((3, 0.2, 4.3027 * 0.1 / math.sqrt(3)), abs=1e-4)
    assert "+20.0 points of test accuracy (95% interval -4.8 to +44.8" in as_text([halving])


def test_a_winner_that_diverges_on_a_fresh_seed_is_not_passed_over_in_silence(sweep):
    def accuracy(settings, seed):
        return None if (settings["lr"], seed) == (0.5, 2) else settings["lr"]

    text = as_text([finished(sweep({"lr": {"choice": [0.01, 0.5]}}, block={"fresh_seeds": 3}), accuracy)])
    assert "1 diverged" in text and "paired over 2 seeds). That leaves out 1 seed" in text


def rate(settings, seed):
    return settings["lr"]


def against_rate(settings, seed):
    return 1 - settings["lr"]


def test_unequal_tasks_are_ranked_by_the_pooled_accuracy_and_equal_ones_are_not(sweep):
    space = {"lr": {"choice": [0.1, 0.2, 0.3]}}
    halving = finished(sweep(space, base={"classes_per_task": 9}, seeds=3), rate, against_rate)
    outcome, text = Outcome.of(halving), as_text([halving])
    assert (outcome.winner, outcome.ranked_by) == ({"lr": 0.1}, "pooled_accuracy")
    assert outcome.gain.mean == pytest.approx(0.03 - 0.1)
    assert "validation pooled accuracy %" in text and "-7.0 points of test pooled accuracy" in text
    assert text.index("test pooled accuracy %") < text.index("test accuracy %")

    halving = finished(sweep(space, seeds=3), rate, against_rate)
    assert Outcome.of(halving).winner == {"lr": 0.3} and "pooled" not in as_text([halving])


def test_proposals_follow_the_pooled_accuracy(sweep):
    halving = finished(sweep(base={"classes_per_task": 9}, samples=24), rate, against_rate)
    assert median(column(halving, "lr")[16:]) < 0.03


@pytest.mark.parametrize("older", [{0.1, 0.2, 0.3, 0.03}, {0.2}])
def test_one_older_row_puts_all_candidates_on_accuracy_and_says_so(sweep, older):
    document = sweep({"lr": {"choice": [0.1, 0.2, 0.3]}}, base={"classes_per_task": 9})
    halving = finished(document, rate, lambda s, seed: None if s["lr"] in older else 1 - s["lr"])
    text = as_text([halving])
    assert Outcome.of(halving).winner == {"lr": 0.3}
    assert "validation accuracy %" in text and "older than the column pooled_accuracy" in text


@pytest.mark.parametrize(
    ("dimension", "value", "edge"),
    [
        ({"loguniform": [0.01, 1]}, 0.858, "upper"),
        ({"loguniform": [0.01, 1]}, 0.04, None),
        ({"uniform": [0.01, 1]}, 0.04, "lower"),
        ({"uniform": [0.01, 1]}, 0.858, None),
        ({"choice": [0.3, "1e-2", 0.1]}, 0.01, "lower"),
        ({"choice": [0.3, 0.01, 0.1]}, 0.1, None),
        ({"choice": [0.3]}, 0.3, None),
    ],
)
def test_the_edge_of_a_dimension(sweep, dimension, value, edge):
    [search] = load_searches(sweep({"lr": dimension}), Selection())
    assert search.space["lr"].edge(value) == edge


@pytest.mark.parametrize(
    ("best", "edges", "said"),
    [
        (4, {"replay_batch": "upper"}, "upper edge of the space in replay_batch, so a wider space"),
        (1, {"replay_batch": "lower"}, "lower edge of the space in replay_batch, but the setting itself"),
        (2, {}, None),
    ],
)
def test_a_winner_on_the_edge_is_said_to_be(sweep, best, edges, said):
    document = sweep({"replay_batch": {"int": [1, 4]}, "writer": {"choice": ["ring", "reservoir"]}})
    halving = finished(document, lambda settings, seed: 0.5 + 0.1 * (settings["replay_batch"] == best))
    assert Outcome.of(halving).edges == edges
    assert said in as_text([halving]) if said else "edge" not in as_text([halving])


def test_the_settings_that_a_search_starts_from_are_printed_and_so_is_who_is_told(sweep):
    text = as_text([finished(sweep({"lr": {"choice": [0.1]}}, base={"method": "pnn"}), rate)])
    assert text.startswith("method pnn (told the task):") and "hidden=16" in text and "train_rows=40" in text
