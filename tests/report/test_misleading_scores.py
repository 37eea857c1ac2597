"""Unequal tasks, methods that are told the task, and settings that are not at their defaults."""

import csv
import io
import json
import re
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
from helpers import specs

import raycl
from raycl import plugins
from raycl.cli.sweeps import completed
from raycl.data import catalog
from raycl.report import fairness, results, text
from raycl.report.cells import cells
from raycl.report.defaults import changed_settings
from raycl.report.formats import charts, folder, html
from raycl.report.sweep import assembly
from raycl.sweep import Selection, load

DIGITS = {"stream": "split", "dataset": "digits"}
UNEQUAL = {"seeds": 3, "base": DIGITS | {"classes_per_task": 9, "method": ["finetune", "er"]}}


@pytest.fixture
def shown(rows_of, table_of):
    """A sweep's report by item, with what `raycl run` prints and the text of the page."""

    def shown(sweep, rows=None, baseline=None):
        loaded, stored = load(sweep), table_of(rows_of(sweep) if rows is None else rows)
        report = assembly.build(loaded, stored, baseline or {})
        page = html.document(report, {f"{item.name}.png": b"" for item in report.items})
        printed = text.summary(cells(results.plan(loaded, stored), stored))
        return {"printed": printed, "page": page} | {item.name: item for item in report.items}

    return shown


def files(table):
    return {name.split(".")[1]: content.decode() for name, content in folder.item_files(table).items()}


def headings(table):
    return [entry.text for entry in table.header[0]]


def mean(rows, column, method):
    return fmean(row[column] for row in rows if json.loads(row["settings"])["method"] == method)


def older(rows, which=lambda row: True):
    return [row | {"pooled_accuracy": None} if which(row) else row for row in rows]


def data(name, test_rows, train_rows=(20, 20, 20, 20)):
    y_train, y_test = (np.repeat(range(4), counts) for counts in (train_rows, test_rows))
    x = np.random.default_rng(0).random((len(y_train) + len(y_test), 3))
    np.savez(name, x_train=x[: len(y_train)], y_train=y_train, x_test=x[len(y_train) :], y_test=y_test)
    return {"stream": "split", "dataset": name}


def unequal(**settings):
    [spec] = specs(**{"method": "er"} | settings)
    return fairness.has_unequal_tasks(spec.cell)


def test_tasks_with_other_numbers_of_classes_are_unequal():
    assert [n for n in range(1, 11) if unequal(**DIGITS, classes_per_task=n)] == [3, 4, 6, 7, 8, 9]
    assert not unequal(**DIGITS, classes_per_task=3, tasks=3)
    assert not unequal(stream="permuted", dataset="digits")


def test_tasks_with_over_twice_the_test_rows_are_unequal():
    assert not unequal(**data("twice.npz", (10, 10, 5, 5)))
    skewed = data("skewed.npz", (40, 10, 5, 5))
    assert unequal(**skewed) and not unequal(**skewed, test_rows=10)
    assert not unequal(**skewed, score_on="validation")  # the test set has no say in a search
    assert unequal(**data("train.npz", (5, 5, 5, 5), (100, 100, 20, 20)), score_on="validation")
    paired_off = data("paired.npz", (40, 5, 40, 5))
    assert not unequal(**paired_off) and unequal(**paired_off, class_order="shuffled")


def test_the_rule_holds_when_the_cached_data_is_gone():
    [spec] = specs(method="er", **data("skewed.npz", (41, 10, 5, 5)))
    catalog.array_file(spec.cell.source.parts[0]).unlink()
    assert fairness.has_unequal_tasks(spec.cell)


@pytest.mark.parametrize("sweep", ["per-all", "cr-all", "beyond-the-papers", "quickstart"])
def test_the_shipped_sweeps_lead_with_accuracy(sweep):
    assert not any(fairness.has_unequal_tasks(entry.cell) for entry in load(sweep).entries)


def test_a_real_run_on_unequal_tasks_leads_with_the_share_of_all_test_rows():
    sweep = {"base": DIGITS | {"classes_per_task": 9, "method": "finetune", "hidden": 16, "epochs": 3}}
    printed, _ = completed(sweep, Selection(), "store", "none", "cpu")
    [row] = (stored := raycl.results(store="store")).to_pylist()
    header, _, line = (re.split(r"\s{2,}", line) for line in printed.splitlines()[:3])
    nine, one = row["accuracy_matrix"][-1]
    assert header[1:3] == ["pooled accuracy %", "accuracy %"] and one - nine > 0.3
    assert line[1:3] == [f"{100 * (317 * nine + 42 * one) / 359:.1f}", f"{50 * (nine + one):.1f}"]
    assert re.search(r"pooled accuracy % +accuracy %", text.runs_table(stored))


def test_tables_tests_and_figures_all_take_the_pooled_accuracy(shown, rows_of):
    sweep = UNEQUAL | {"runs": {"lr": [0.01, 0.1]}}
    report = shown(sweep)
    rows = [row for row in rows_of(sweep) if json.loads(row["settings"])["lr"] == 0.01]
    finetune, er = (mean(rows, "pooled_accuracy", method) for method in ("finetune", "er"))
    assert headings(report["results"])[2:4] == ["Pooled accuracy %", "Accuracy %"]
    line = next(csv.DictReader(io.StringIO(files(report["results"])["csv"])))
    assert float(line["pooled_accuracy"]) == pytest.approx(finetune)
    assert list(line).index("pooled_accuracy") < list(line).index("accuracy")

    [pair] = (
        r
        for r in report["differences"].records
        if (r["cell"], r["against"]) == ("er, lr=0.01", "finetune, lr=0.01")
    )
    assert pair["difference"] == pytest.approx(er - finetune)
    assert report["differences"].caption.startswith("Pooled accuracy")
    for name in ("against-lr", "bytes"):
        assert report[name].panels[0].series[0].points[0].mean == pytest.approx(finetune)
    assert charts.draw(report["against-lr"]).axes[0].get_ylabel() == "Final pooled accuracy (%)"
    assert report["over-tasks"].panels[0].series[0].aside == pytest.approx(finetune)
    assert charts.draw(report["over-tasks"]).axes[0].get_xticklabels()[-1].get_text() == "pooled"


def test_older_rows_show_accuracy_and_say_so(shown, rows_of):
    rows = older(rows_of(UNEQUAL))
    report = shown(UNEQUAL, rows)
    assert (
        "Pooled accuracy %" not in headings(report["results"])
        and "pooled accuracy %" not in report["printed"]
    )
    assert f"{100 * mean(rows, 'accuracy', 'er'):.1f}" in report["printed"]
    for told in (report["printed"], files(report["results"])["md"], files(report["differences"])["md"]):
        assert "older than the column" in told
    assert report["bytes"].panels[0].metric == "accuracy" and "older" in report["bytes"].warnings[0]


def test_the_two_scores_never_meet_in_a_mean_or_a_difference(shown, rows_of):
    sweep = UNEQUAL | {"runs": {"method": ["finetune", "er", "agem"]}}
    rows = older(rows_of(sweep), lambda row: '"agem"' in row["settings"] and row["seed"] == 1)
    report = shown(sweep, rows)
    assert [r["pooled_accuracy"] is None for r in report["results"].records] == [False, False, True]
    assert re.search(r"agem +- +\d.* no pooled accuracy", report["printed"])
    records = report["differences"].records
    assert [r["metric"] for r in records] == ["pooled_accuracy", "accuracy", "accuracy"]
    gap = mean(rows, "accuracy", "agem") - mean(rows, "accuracy", "finetune")
    assert (records[1]["difference"], records[1]["n"]) == (pytest.approx(gap), 3)
    assert "Score" in headings(report["differences"])


def test_each_stream_is_compared_by_its_own_score(shown):
    report = shown(UNEQUAL | {"runs": {"classes_per_task": [2, 9]}})
    assert [r["metric"] for r in report["differences"].records] == ["accuracy", "pooled_accuracy"]
    assert {panel.metric for panel in report["against-classes-per-task"].panels} == {"pooled_accuracy"}


TOLD = {"seeds": 2, "base": DIGITS | {"method": ["single-task", "er", "pnn", "finetune"]}}


def pairs(report):
    return [(record["cell"], record["against"]) for record in report["differences"].records]


def test_a_method_that_is_told_the_task_is_marked_everywhere(shown):
    report = shown(TOLD)
    table = files(report["results"])
    for content in (report["printed"], table["md"], table["tex"]):
        marked = [line for line in content.splitlines() if re.search("(?<!is )told the task", line)]
        assert [re.search(r"[\w-]+", line)[0].lower() for line in marked] == ["single-task", "pnn"]
    assert [r["told_the_task"] for r in report["results"].records] == [True, False, True, False]
    labels = ["Single-task (told the task)", "ER", "PNN (told the task)", "Fine-tuning"]
    for name in ("over-tasks", "bytes"):
        assert [series.label for series in report[name].panels[0].series] == labels
    assert [heatmap.title for heatmap in report["matrices"].heatmaps] == labels


def test_it_is_tested_only_against_its_like(shown):
    assert pairs(shown(TOLD)) == [("pnn (told the task)", "single-task (told the task)"), ("finetune", "er")]
    assert pairs(shown(TOLD, baseline={"method": "er"})) == [("finetune", "er")]
    many = {"base": DIGITS, "runs": [{"method": "pnn"}, {"method": "er", "buffer_size": list(range(1, 9))}]}
    assert {against for _, against in pairs(shown(many))} == {"er, buffer_size=1"}
    two = {"base": DIGITS | {"method": ["er", "pnn"]}}
    assert "differences" not in shown(two) and "differences" not in shown(two, baseline={"method": "er"})


def test_with_a_head_for_each_task_all_are_told_and_all_are_compared(shown):
    report = shown({"base": {"stream": "split-cifar100", "method": ["er", "single-task"]}})
    assert pairs(report) == [("single-task", "er")]
    assert "every method is told the task" in report["printed"]
    assert all(record["told_the_task"] for record in report["results"].records)


def test_a_list_of_runs_marks_it_too(rows_of, table_of):
    lines = text.runs_table(results.of_store(table_of(rows_of(TOLD, seeds=1)))).splitlines()
    assert {line.split()[1] for line in lines if line.endswith("told the task")} == {"pnn", "single-task"}


def test_a_plug_in_is_judged_by_its_own_class(shown, tmp_path):
    (path := tmp_path / "mine.py").write_text(
        "import raycl\n\n@raycl.method('mine')\nclass Mine(raycl.Method):\n"
        "    keeps_past = True\n    defaults = {'epochs': 4}\n    gain: float = 0.5\n    depth: int = 2\n"
    )
    try:
        report = shown(
            {"plugins": str(path), "base": DIGITS, "runs": [{"method": "mine", "depth": 3}, {"method": "er"}]}
        )
    finally:
        plugins.unload(path)
    assert "differences" not in report and headings(report["results"])[:3] == [
        "method",
        "depth",
        "Accuracy %",
    ]


@pytest.mark.parametrize(
    ("settings", "changed"),
    [
        ({"stream": "permuted-mnist", "method": "agem"}, []),
        ({"stream": "permuted-mnist", "method": "agem", "lr": 0.1, "tasks": 20}, ["lr"]),
        ({"stream": "permuted-mnist", "method": "er", "lr": 0.1, "tasks": 3}, ["tasks"]),
        ({"stream": "permuted-mnist", "method": "er", "buffer_size": 600}, ["per_class"]),
        ({"stream": "permuted", "method": "er", "tasks": 7, "writer": "Reservoir"}, ["tasks"]),
        ({"stream": "split", "method": "er", "optimizer": "adam"}, ["optimizer"]),
        ({"stream": "split", "method": "ahb", "beta1": 0.5}, ["beta1"]),
        ({"stream": "split", "method": "ncm"}, []),
        ({"stream": "cifar10-features", "method": "er", "features": None}, ["features"]),
    ],
)
def test_a_default_is_that_of_the_stream_and_the_method(settings, changed):
    assert changed_settings(specs(**settings)[0].cell) == changed


@pytest.mark.parametrize(
    "runs",
    [
        [{"method": "derpp", "alpha": 0.841}],
        [{"method": "derpp", "alpha": 0.841}, {"method": "er"}],
        [{"method": "derpp", "alpha": 0.841, "lr": [0.01, 0.1]}],
        [{"method": "derpp", "alpha": 0.841, "beta": 0.7}, {"method": "derpp"}],
    ],
)
def test_a_changed_setting_is_in_every_table_in_every_format(shown, rows_of, runs):
    sweep = {"seeds": 3, "base": DIGITS | {"batch_size": 37, "per_class": 19}, "runs": runs}
    report = shown(sweep, rows_of(sweep, lambda settings, seed: "done" if seed else None))
    tables = [report[name] for name in ("results", "unfinished", "differences") if name in report]
    contents = [report["page"], *(content for table in tables for content in files(table).values())]
    for content in contents:
        assert all(word in content.replace("\\_", "_") for word in ("alpha", "0.841", "batch_size", "37"))
        assert "per_class" in content.replace("\\_", "_") and "19" in content
    assert all(word in report["printed"] for word in ("0.841", "batch_size=37", "buffer_size=190"))
    assert "replay_batch" not in files(report["results"])["md"]


def test_a_caveat_of_the_data_is_in_every_format_and_names_its_data(shown, home):
    with np.load(home / "tiny.npz") as tiny:
        np.savez("uncut.npz", x_train=tiny["x_train"], y_train=tiny["y_train"])
    report = shown({"base": {"stream": "split", "dataset": ["tiny", "uncut.npz"], "method": ["er", "agem"]}})
    [caveat] = (f"uncut.npz: {line}" for line in catalog.describe("uncut.npz", Path()).caveats)
    start = caveat[:35]
    assert start in report["printed"] and start in report["page"]
    for name in ("results", "differences"):
        assert all(start in content for content in files(report[name]).values())
    assert all(
        caveat in report[name].warnings and caveat in report[name].caveats for name in ("bytes", "matrices")
    )
