"""What `raycl report` says of a sweep. The files' formats are in test_report_files.py."""

import json

import numpy as np
import pytest
from scipy import stats

from raycl.errors import InputError
from raycl.report.formats import charts, markdown
from raycl.report.sweep import assembly
from raycl.sweep import Selection, load

DIGITS = {"stream": "split", "dataset": "digits"}
SWEEP = {
    "seeds": 4,
    "base": DIGITS,
    "runs": [{"method": "finetune"}, {"method": ["er", "agem"], "buffer_size": [10, 50], "lr": [0.01, 0.1]}],
}


@pytest.fixture
def build(rows_of, table_of):
    def build(sweep, rows=None, baseline=None, **selection):
        stored = table_of(rows_of(sweep, **selection) if rows is None else rows)
        report = assembly.build(load(sweep, Selection(**selection)), stored, baseline or {})
        return {"lead": " ".join(report.lead)} | {item.name: item for item in report.items}

    return build


def runs(rows, column="accuracy", **settings):
    return [row[column] for row in rows if json.loads(row["settings"]).items() >= settings.items()]


def compared(report):
    return [(record["cell"], record["against"]) for record in report["differences"].records]


def test_each_cell_has_its_own_mean_interval_and_bytes(build, rows_of):
    rows = rows_of(SWEEP)
    records = build(SWEEP, rows)["results"].records
    assert len(records) == 9
    for record in records[1:]:
        for metric in ("accuracy", "forgetting"):
            values = runs(rows, metric, **{key: record[key] for key in ("method", "buffer_size", "lr")})
            low, high = stats.t.interval(0.95, 3, np.mean(values), stats.sem(values))
            assert (record[metric], record[f"{metric}_ci95"]) == pytest.approx(
                (np.mean(values), (high - low) / 2)
            )
        assert (record["n"], record["model_bytes"]) == (4, 5000)
        assert record["kept_bytes"] == 72 * record["buffer_size"] + 100


def test_a_setting_given_to_one_method_is_shown_and_so_are_defaults(build):
    blocks = [{"method": "er", "epochs": 3}, {"method": "agem"}]
    table = build({"base": {"stream": "permuted-mnist", "tasks": 2}, "runs": blocks})["results"]
    assert [entry.text for entry in table.header[0][:2]] == ["method", "epochs"]
    notes = [note.text for note in table.notes]
    assert "Methods differ in lr: 0.1 for ER; 0.03 for A-GEM." in notes
    assert "Reduced runs depart from their paper in: epochs, tasks." in notes
    assert [record["reduced"] for record in table.records] == ["epochs=3, tasks=2", "tasks=2"]


def test_runs_with_no_score_stay_visible(build, rows_of):
    def status(settings, seed):
        return {"finetune": None, "agem": "done"}.get(
            settings["method"], ["done", "failed", "diverged", None][seed]
        )

    report = build(SWEEP, rows_of(SWEEP, status))
    assert "36 runs: 20 done, 8 missing, 4 failed, 4 diverged" in report["lead"]
    results, unfinished = (markdown.item(report[name]) for name in ("results", "unfinished"))
    assert "4 missing" in results and results.count("1 missing, 1 failed, 1 diverged") == 4
    assert "0–3" in unfinished and "50% wrong" in unfinished and "in task 2" in unfinished
    assert len(report["unfinished"].records) == 16
    assert {record["n"] for record in report["differences"].records} == {0, 1}
    assert "8 missing" in report["over-tasks"].warnings[0]


def test_a_sweep_that_has_not_begun(build):
    report = build(SWEEP, [])
    assert report.keys() == {"lead", "results", "unfinished", "differences"}
    assert "0 done, 36 missing" in report["lead"]


def test_differences_are_paired_and_corrected_together(build, rows_of):
    rows = rows_of(SWEEP)
    records = build(SWEEP, rows)["differences"].records
    assert {record["against"] for record in records} == {"finetune, lr=0.03"} and len(records) == 8
    first, base = runs(rows, method="er", buffer_size=10, lr=0.01), runs(rows, method="finetune")
    assert records[0]["difference"] == pytest.approx(np.mean(first) - np.mean(base))
    assert records[0]["p"] == pytest.approx(stats.ttest_rel(first, base).pvalue)
    least = min(records, key=lambda record: record["p"])
    assert least["p_holm"] == pytest.approx(min(1, 8 * least["p"]))


def test_few_cells_are_all_compared_but_never_across_streams(build):
    report = build({"seeds": 2, "base": DIGITS | {"method": ["finetune", "er", "ewc"], "tasks": [2, 3]}})
    assert compared(report) == [("er", "finetune"), ("ewc", "finetune"), ("ewc", "er")] * 2
    assert [section.title for section in report["differences"].sections] == ["tasks=2", "tasks=3"]


def test_a_baseline_is_met_at_equal_settings(build):
    pairs = compared(build(SWEEP, baseline={"Method": "A-GEM"}))
    assert [(cell.replace("er", "agem", 1), base) for cell, base in pairs[4:]] == [
        (b, b) for _, b in pairs[4:]
    ]
    assert len(pairs) == 8 and all(cell.startswith("finetune") for cell, _ in pairs[:4])


@pytest.mark.parametrize(
    ("baseline", "message"),
    [
        ({"method": "ewc"}, "matches no cell"),
        ({"stream": "split"}, "leaves no cell"),
        ({"metod": "er"}, "'method'"),
    ],
)
def test_a_bad_baseline(build, baseline, message):
    with pytest.raises(InputError, match=f"--baseline: .*{message}"):
        build(SWEEP, baseline=baseline)


def test_a_line_along_an_axis_holds_all_else_equal(build, rows_of):
    rows = rows_of(SWEEP)
    report = build(SWEEP, rows)
    assert {name for name in report if name.startswith("against")} == {"against-buffer-size", "against-lr"}
    (panel,) = report["against-buffer-size"].panels
    lines = {series.label: series for series in panel.series}
    assert len(lines) == 5 and lines["Fine-tuning, lr=0.03"].level
    means = [np.mean(runs(rows, method="agem", lr=0.1, buffer_size=size)) for size in (10, 50)]
    assert (
        pytest.approx(np.array([[10, 50], means]))
        == np.array([point[:2] for point in lines["A-GEM, lr=0.1"].points]).T
    )

    kept, with_network = ([p.x for p in panel.series[1].points] for panel in report["bytes"].panels)
    assert (kept, with_network) == ([820, 3700], [5820, 8700])


def test_an_axis_may_be_a_setting_of_the_stream(build):
    (panel,) = build({"base": DIGITS | {"method": "er", "tasks": [2, 3, 5]}})["against-tasks"].panels
    assert [[point.x for point in series.points] for series in panel.series] == [[2, 3, 5]]


def test_curves_and_matrices_are_means_over_seeds(build, rows_of):
    sweep = {"seeds": 3, "base": DIGITS | {"method": ["er", "multi-task", "ncm"]}}
    rows = rows_of(sweep)
    report, matrices = build(sweep, rows), runs(rows, "accuracy_matrix", method="er")
    er, joint, _ = report["over-tasks"].panels[0].series
    assert [p.mean for p in er.points] == pytest.approx([np.mean([m[k] for m in matrices]) for k in range(5)])
    assert joint.level and not er.level
    shown = report["matrices"].heatmaps[0].matrix
    assert shown[3, 1] == pytest.approx(np.mean([m[3][1] for m in matrices])) and np.isnan(shown[1, 3])
    assert report["matrices"].records[3]["task_2"] == shown[3, 1]

    (ax,) = charts.draw(report["over-tasks"]).axes
    assert ax.lines[0].get_xydata() == pytest.approx(np.array([(p.x, 100 * p.mean) for p in er.points]))


def test_a_large_sweep_is_drawn_in_part_and_says_so(build):
    axes = {"lr": [n / 100 for n in range(1, 21)], "buffer_size": list(range(10, 30)), "tasks": 2}
    report = build({"base": DIGITS | {"method": ["er", "agem"]} | axes})
    figures = [item for name, item in report.items() if name.startswith("over-tasks")]
    assert len(figures) == 3 and all(len(p.series) <= 10 for figure in figures for p in figure.panels)
    assert "36 of 80 panels are drawn" in figures[0].notes[0].text
    assert len(figures[0].records) == len(report["matrices"].records) == 800 * 2
    assert len(report["results"].records) == 800


def test_scores_that_are_not_on_a_real_test_set_say_so(build, home, tmp_path):
    with np.load(home / "tiny.npz") as tiny:
        np.savez(tmp_path / "uncut.npz", x_train=tiny["x_train"], y_train=tiny["y_train"])
    report = build({"base": {"stream": "split", "dataset": "uncut.npz", "method": "er"}})
    assert "no test split" in report["lead"] and "no test split" in markdown.item(report["results"])
    report = build({"base": DIGITS | {"method": "er", "score_on": "validation"}})
    assert "not on the test set" in markdown.item(report["results"])


def test_tuning_that_is_under_way(build):
    sweep = {"base": {"stream": "permuted-mnist"}, "runs": {"method": "er", "tune": {"lr": [0.01, 0.1]}}}
    assert "1 more run will follow" in build(sweep, [])["lead"]
