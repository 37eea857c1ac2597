"""Verdicts, gaps to the paper and tuned rates, on made-up rows whose truth is known."""

import json

import pytest
from scipy import stats

from raycl.analysis import combined_replay, prioritized_replay
from raycl.analysis.claims import FAILS, HOLDS, NOT_RUN, UNSURE
from raycl.report import results
from raycl.report.formats import latex, markdown
from raycl.spec import RunSpec
from raycl.sweep import Selection, load

WRITERS = "Prioritised writers beat the plain ring and reservoir"
MARGINS = "Feature margin beats classification margin"
ENOUGH = "1 to 3 reinjections are enough"


def scored(rows, accuracy):
    """Seeds differ far more than cells do, so only a paired test can tell cells apart."""
    return [
        row | {"accuracy": accuracy(json.loads(row["settings"])) + row["seed"] / 20 + row["accuracy"] / 200}
        for row in rows
    ]


@pytest.fixture
def items(table_of):
    return lambda script, rows, seeds=None: {i.name: i for i in script.build(table_of(rows), seeds).items}


def verdicts(items, stream):
    return {r["claim"]: r["verdict"] for r in items["verdicts"].records if r["stream"] == stream}


def test_each_verdict(items, rows_of):
    def accuracy(settings):
        kind = settings.get("writer", "").split("-")[0]
        return 0.4 + {"mof": 0.02, "unforgettable": 0.04}.get(kind, 0) + 0.1 * ("writer" in settings)

    rows = scored(rows_of("per-table3"), accuracy)
    found = items(prioritized_replay, rows)
    assert verdicts(found, "Permuted MNIST") == {
        WRITERS: HOLDS,
        "The hybrid reservoir is best": UNSURE,
        MARGINS: FAILS,
        "MER with MoF Reservoir leads": FAILS,
        "Replay beats the regularisers": HOLDS,
        "More memory helps": NOT_RUN,
    }
    assert set(verdicts(found, "Split CIFAR").values()) == {NOT_RUN}
    assert "the weakest 6 of 17" in markdown.item(found["evidence"])

    def means(kind):
        own = [r for r in rows if '"method": "er"' in r["settings"] and f'"{kind}-' in r["settings"]]
        return [sum(r["accuracy"] for r in own if r["seed"] == seed) / 2 for seed in range(5)]

    [record] = (r for r in found["evidence"].records if r["difference"] == "ER: MoF − UnForgettable")
    bounds = stats.ttest_rel(means("mof"), means("unforgettable")).confidence_interval()
    assert (record["mean"] - record["ci95"], record["mean"] + record["ci95"]) == pytest.approx(bounds)


def test_one_seed_or_a_missing_part_decides_nothing(items, rows_of):
    def accuracy(settings):
        return 0.4 + 0.1 * ("-" in settings.get("writer", ""))

    for selection in {"seeds": 1}, {"where": {"method": ["er", "agem"]}}:
        found = items(prioritized_replay, scored(rows_of("per-table3", **selection), accuracy))
        assert verdicts(found, "Permuted MNIST")[WRITERS] == UNSURE
    assert "4 of 6 parts hold; 2 of 6 parts not run" in markdown.item(found["verdicts"])


@pytest.mark.parametrize(("gain", "verdict"), [(0.01, HOLDS), (0.03, FAILS)])
def test_enough_means_within_the_margin(items, rows_of, gain, verdict):
    rows = scored(rows_of("cr-fig6"), lambda settings: 0.4 + gain * (settings["reinjections"] == 8))
    assert verdicts(items(combined_replay, rows), "CIFAR-10")[ENOUGH] == verdict


def test_reduced_runs_are_labelled_and_never_compared_with_full_ones(items, rows_of):
    def rows(times, **more):
        return scored(rows_of("cr-fig6", where={"reinjections": times}, set=more), lambda settings: 0.4)

    found = items(combined_replay, rows([3, 8], train_rows=50))
    assert "**holds (reduced)**" in markdown.item(found["verdicts"])
    assert "reduced (train_rows=50)" in markdown.item(found["evidence"])
    assert verdicts(items(combined_replay, rows(3) + rows(8, train_rows=50)), "CIFAR-10")[ENOUGH] == NOT_RUN


def test_gaps_count_full_cells_and_name_the_far_ones(items, rows_of):
    rows = rows_of("per-table3", level=0.69, where={"method": "er"}) + rows_of("per-table4", set={"tasks": 2})
    [section] = items(prioritized_replay, rows)["gaps"].sections
    assert section.title.startswith("Permuted MNIST: 3 of 6 within 3 points")
    assert [entry.text for entry in section.rows[0]] == [
        "ER, MoF Ring, per_class=1",
        "69.0",
        "5",
        "72.4",
        "−3.4",
    ]


def test_tuned_rates_stand_beside_the_defaults(items, rows_of, table_of):
    where = {"method": "finetune"}
    sweep = load("per-tuned-mnist", Selection(where=where))
    rows = rows_of("per-table3", level=0.5, where=where)
    assert "per-tuned-mnist" not in items(prioritized_replay, rows)
    for _, cell in sweep.entries[0].candidates:
        level = 0.8 if cell.training.lr == 0.01 else 0.7
        rows += [rows[0] | {"run_id": RunSpec(cell, s).id, "seed": s, "accuracy": level} for s in sweep.seeds]
    picked = results.plan(sweep, table_of(rows)).to_run
    rows += [rows[0] | {"run_id": spec.id, "seed": spec.seed, "accuracy": 0.6} for spec in picked]
    [record] = items(prioritized_replay, rows)["per-tuned-mnist"].records
    assert (record["default"], record["picked"], record["n"]) == ("lr=0.03", "lr=0.01", 5)
    assert record["gain"] == pytest.approx(0.1)


def test_a_size_that_is_partly_run_leaves_the_verdicts_standing(items, rows_of):
    rows = rows_of("per-table3") + rows_of("per-table6", where={"method": "er", "writer": "ring"})
    rows = scored(rows, lambda settings: 0.4 + 0.1 * ("-" in settings.get("writer", "")))
    assert verdicts(items(prioritized_replay, rows), "Permuted MNIST")[WRITERS] == HOLDS


def test_a_count_with_no_far_cell_reaches_latex(items, rows_of):
    rows = rows_of("per-table3", level=0.71, where={"method": "er"})
    assert "6 of 6 within 3 points" in latex.item(items(prioritized_replay, rows)["gaps"])


def overview(items):
    return {(r["item"], r["subject"]): (r["run"], r["seeds"], r["near"]) for r in items["overview"].records}


def test_one_full_seed_takes_the_place_of_three_reduced_ones(items, rows_of):
    where = {"stream": "cifar10-features"}
    reduced = rows_of("cr-table2", level=0.2, where=where, set={"resize": 64, "train_rows": 100})
    assert overview(items(combined_replay, reduced))["Table 2", "CIFAR-10"][:2] == ("reduced", "3")

    full = [row | {"forgetting": 0.5} for row in rows_of("cr-table2", level=0.6, where=where, seeds=1)]
    found = items(combined_replay, reduced + full)
    column = [r for r in found["table2"].records if r["n"] and r["metric"] == "accuracy"]
    assert [(r["mean"], r["n"], r["reduced"]) for r in column] == [(pytest.approx(0.6), 1, "")] * 5
    assert "reduced" not in markdown.item(found["table2"]).lower()
    assert verdicts(found, "CIFAR-10")["CR forgets least with tiny buffers"] == UNSURE
    near = "2 of 5 within 0.03 in forgetting; mean gap −0.039, widest −0.366; 1 against a poor target"
    assert overview(found)["Table 2", "CIFAR-10"] == ("in full", "1 of 3", near)
    mixed = items(combined_replay, reduced + full[:1])
    assert overview(mixed)["Table 2", "CIFAR-10"][0] == "1 of 5 cells in full, 4 of 5 cells reduced"


@pytest.mark.parametrize(("gain", "verdict"), [(0.0, HOLDS), (0.05, FAILS)])
def test_a_reduced_part_of_figure_6_is_drawn_and_judged(items, rows_of, gain, verdict):
    where = {"method": ["combined-replay", "ahb"], "reinjections": [0, 1, 3, 4, 8]}
    rows = rows_of("cr-fig6", where=where, set={"epochs": 1})
    found = items(combined_replay, scored(rows, lambda s: 0.4 + gain * (s["reinjections"] == 8)))
    figure = found["figure6"]
    lines = {s.label: [(p.x, p.n) for p in s.points] for s in figure.panels[0].series if s.points}
    assert lines == {name: [(times, 3) for times in where["reinjections"]] for name in ("CR", "AHB")}
    assert figure.title.endswith("(reduced)") and figure.warnings[0].startswith("Reduced (epochs=1)")
    assert f"**{verdict} (reduced)**" in markdown.item(found["verdicts"])
    assert overview(found)["Figure 6", "CIFAR-10, reinjections"] == (
        "10 of 45 cells reduced",
        "3",
        f"“{ENOUGH}”: {verdict} (reduced)",
    )


def test_the_papers_tables_mark_who_is_told_the_task(items, rows_of):
    found = items(prioritized_replay, rows_of("per-table3", seeds=1) + rows_of("per-table4", seeds=1), 1)
    [mark] = (note.mark for note in found["table3"].notes if note.text.startswith("Told the task"))
    marked = [line for line in markdown.item(found["table3"]).splitlines() if f"<sup>{mark}</sup> |" in line]
    assert [line.split()[1] for line in marked] == ["PNN", "SINGLE-TASK"]
    assert not any("Told" in note.text for note in found["table4"].notes)
