"""The scripts of analysis/."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest
from helpers import ROOT

from raycl.analysis import combined_replay, prioritized_replay
from raycl.report.formats import markdown
from raycl.sweep import load

ER_RING = {"method": "er", "writer": "ring"}


@pytest.fixture(scope="module")
def build(table_of):
    def build(script, rows, seeds=None):
        report = script.build(table_of(rows), seeds)
        return {"lead": report.lead[0]} | {item.name: item for item in report.items}

    return build


def record(table, metric="accuracy", **settings):
    (found,) = (r for r in table.records if r["metric"] == metric and r.items() >= settings.items())
    return found


def cells_of(table, label):
    """Our row with a label, and the published row below it, as Markdown."""
    lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in markdown.item(table).splitlines()]
    place = next(place for place, line in enumerate(lines) if line[:1] == [label])
    return lines[place][2:], lines[place + 1][2:]


def python(*arguments, **env):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | env, timeout=600)


@pytest.mark.parametrize(
    ("script", "sweep", "paper"),
    [(prioritized_replay, "per-all", "prioritized-replay"), (combined_replay, "cr-all", "combined-replay")],
)
def test_a_whole_sweep_fills_every_place_beside_its_published_value(build, rows_of, script, sweep, paper):
    rows = rows_of(sweep, seeds=1)
    report = build(script, rows, seeds=1)
    assert report.pop("lead").startswith(f"{len(rows)} cells: {len(rows)} full, 0 reduced, 0 with no result.")
    assert not any(item.warnings for item in report.values())
    assert f"python -m raycl.analysis.{paper.replace('-', '_')}" in load(sweep).file.read_text("utf-8")
    with (ROOT / "analysis" / "published.csv").open() as file:
        published = [line for line in csv.DictReader(file) if line["paper"] == paper]
    for line in published:
        settings = {key: line[key] or None for key in ("stream", "method", "writer")}
        settings["buffer_size"] = int(line["buffer_size"]) if line["buffer_size"] else None
        found = record(report[f"table{line['table']}"], line["metric"], **settings)
        assert found["published"] == json.loads(line["value"] or "null") and found["n"] == 1


def test_values_are_under_their_headings(build, rows_of):
    rows = rows_of("per-table5", seeds=1)
    table = build(prioritized_replay, rows, seeds=1)["table5"]
    ours, theirs = cells_of(table, "MoF Ring")
    assert "|".join(theirs).replace("*", "") == "63.1|67.6|0.271|55.0|63.7|0.355|58.9|39.3|0.309"
    (agem,) = (row for row in rows if '"agem"' in row["settings"] and '"mof-ring"' in row["settings"])
    (first,), (svhn, cifar) = agem["accuracy_matrix"]
    assert ours[3:6] == [f"{100 * svhn:.1f}", f"{100 * cifar:.1f}", f"{first - svhn:.3f}".replace("-", "−")]
    ours, theirs = cells_of(table, "MAS")
    assert (ours[3], theirs[0], theirs[6]) == ("RWALK", "*71.8*", "*51.4*")


def test_poor_targets_have_their_reason(build):
    per, table2 = build(prioritized_replay, []), build(combined_replay, [])["table2"]
    for table, label, place, value, reason in [
        (per["table5"], "Reservoir", 3, "NaN", "fault in its code"),
        (per["table8"], "Reservoir", 0, "35.4", "gets worse"),
        (per["table5"], "PNN", 0, "OoM", "no property of PNN"),
        (per["table7"], "Ring", 4, "54.4", "Chaudhry"),
        (table2, "AHBN", 5, "0.0550", "stopped learning"),
        (table2, "ER", 3, "0.8664", "twice"),
        (table2, "iCaRL", 1, "0.8664", "twice"),
    ]:
        (mark,) = (note.mark for note in table.notes if reason in note.text)
        assert cells_of(table, label)[1][place] == f"*{value}*<sup>{mark}</sup>"
    assert not any("poor target" in note.text for note in per["table3"].notes)
    assert [entry.text for entry in table2.header[1][2:]] == ["Accuracy %", "Forgetting"] * 3


def test_missing_failed_and_diverged_cells_are_named(build, rows_of):
    def status(settings, seed):
        if settings["method"] == "mer" or (settings["method"] == "pnn" and seed):
            return None
        if settings.items() >= ER_RING.items():
            return "diverged" if seed == 1 else "done"
        return {"ewc": "failed", "mas": "diverged"}.get(settings["method"], "done")

    report = build(prioritized_replay, rows_of("per-table3", status, seeds=3), seeds=3)
    expected = {
        "Missing: MER.",
        "Only 1 of 3 seeds run: PNN.",
        "3 of 3 seeds failed: EWC.",
        "3 of 3 seeds diverged: MAS.",
        "1 of 3 seeds diverged, and left out of the mean: ER (Ring).",
    }
    assert set(report["table3"].warnings) == set(report["figure1"].warnings) == expected
    assert report["table4"].warnings == ["Missing: every cell."]
    ours, _ = cells_of(report["table3"], "Ring")
    assert "<sup>" in ours[0] and ours[4] == "missing"
    assert cells_of(report["table3"], "VAN")[0][4] == "failed"
    assert record(report["table3"], **ER_RING)["n"] == 2


def test_full_runs_win_and_reduced_ones_fill_in_and_say_how(build, rows_of):
    rows = rows_of("per-table4", level=0.9, seeds=1, where=ER_RING)
    rows += rows_of("per-table4", level=0.2, seeds=2, set={"tasks": 2, "train_rows": 50})
    report = build(prioritized_replay, rows)
    table = report["table4"]
    full, reduced = record(table, **ER_RING), record(table, method="agem", writer="ring")
    assert (full["mean"], full["n"], full["reduced"]) == (pytest.approx(0.9), 1, "")
    assert (reduced["mean"], reduced["buffer_size"]) == (pytest.approx(0.2), 10)
    assert reduced["reduced"] == "tasks=2, train_rows=50"
    assert table.title.endswith("(partly reduced)") and "85 in the paper" in table.sections[0].title
    assert table.notes[0].text.startswith("Reduced (tasks=2, train_rows=50): ER (Reservoir, MoF Ring,")
    assert [bool(series.reduction) for series in report["figure2"].panels[0].series] == [False] + [True] * 5


def test_two_reductions_are_not_averaged_nor_chosen_by_score(build, rows_of):
    rows = rows_of("cr-fig8", level=0.2, seeds=1, set={"epochs": 1})
    rows += rows_of("cr-fig8", level=0.9, seeds=3, set={"epochs": 2}, where={"noise": [0.5, 1]})
    figure = build(combined_replay, rows)["figure8"]
    points = [point for series in figure.panels[0].series for point in series.points]
    assert [(point.mean, point.n) for point in points] == [(pytest.approx(0.2), 1)] * 14
    assert "Reduced (epochs=1): every cell." in figure.warnings


def test_a_part_of_a_reduced_sweep(build, rows_of):
    rows = rows_of("cr-fig8", seeds=1, set={"epochs": 1}, where={"method": "ahbn"})
    figure = build(combined_replay, rows, seeds=1)["figure8"]
    assert figure.warnings == ["Reduced (epochs=1): every cell that has runs.", "Missing: CR."]


def test_data_that_shares_only_a_name_is_not_averaged(build, rows_of):
    first, second = rows_of("per-table3", seeds=2, set={"tasks": 2}, where=ER_RING)
    found = record(build(prioritized_replay, [first, second | {"data": "other"}])["table3"], **ER_RING)
    assert found["n"] == 1


def test_no_line_joins_full_and_reduced_runs(build, rows_of):
    rows = rows_of("cr-fig8", seeds=1, set={"epochs": 1}) + rows_of(
        "cr-fig8", seeds=1, where={"noise": [0, 1]}
    )
    series = build(combined_replay, rows)["figure8"].panels[0].series
    lines = [(line.reduction, [point.x for point in line.points]) for line in series if line.label == "CR"]
    assert lines == [("", [0, 1]), ("epochs=1", [0.05, 0.1, 0.2, 0.3, 0.5])]


def test_a_memory_that_is_given_in_slots_is_matched_by_them(build, rows_of):
    rows = rows_of("cr-fig6", seeds=1, set={"tasks": 4})
    report = build(combined_replay, rows, seeds=1)
    assert report["figure6"].warnings == ["Reduced (tasks=4): every cell."]
    assert report["figure7"].warnings == ["Missing: every cell."]


def test_other_experiments_stand_in_for_nothing(build, rows_of):
    def rows(**settings):
        return rows_of("per-table3", seeds=1, where=ER_RING, set=settings)

    (old,) = rows(tasks=3)
    old["revisions"] = json.dumps(json.loads(old["revisions"]) | {"method": 0})
    others = [old, *rows(lr=0.5), *rows(lr=0.5, tasks=2), *rows(score_on="validation"), *rows(phase="tuning")]
    assert build(prioritized_replay, others)["table3"].warnings == ["Missing: every cell."]


@pytest.mark.slow
def test_the_command_needs_no_data_torch_or_ray(tmp_path, rows_of, store_of, typeset):
    rows = rows_of("per-table3", seeds=2) + rows_of("per-table4", seeds=1, set={"tasks": 2})
    rows += rows_of("per-table5", seeds=2, set={"dataset": "tiny+tiny"})
    arguments = "-X", "importtime", "-m", "raycl.analysis.prioritized_replay", "--store", store_of(rows)
    done = python(*arguments, RAYCL_HOME=str(tmp_path / "empty"))
    assert done.returncode == 0, done.stderr[-2000:]
    assert not re.search(r"\| +(torch|ray)$", done.stderr, re.MULTILINE)
    assert "Reduced (dataset=tiny+tiny): every cell." in done.stdout
    text = typeset(tmp_path / "raycl-report" / "prioritized-replay" / "report.tex")
    assert sorted(re.findall(r"(?:Table|Figure) (\d):", text)) == list(
        "1123456789"
    )  # with overview and verdicts


def test_the_file_runs_as_a_script():
    done = python(ROOT / "analysis" / "combined_replay.py", "--store", "nowhere")
    assert (done.returncode, done.stderr) == (2, "raycl: --store: there is no store at nowhere\n")


@pytest.mark.slow
def test_the_command_in_a_wheels_layout(tmp_path, rows_of, store_of, typeset):
    package = tmp_path / "site" / "raycl"
    shutil.copytree(ROOT / "raycl", package)
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    (package / "analysis").mkdir(exist_ok=True)
    for source, place in wheel["force-include"].items():
        (shutil.copytree if (ROOT / source).is_dir() else shutil.copy)(ROOT / source, package.parent / place)
    store = store_of(rows_of("cr-all", seeds=2))
    done = python(
        "-v", "-m", "raycl.analysis.combined_replay", "--store", store, PYTHONPATH=str(package.parent)
    )
    assert done.returncode == 0 and str(package / "analysis") in done.stderr
    text = typeset(tmp_path / "raycl-report" / "combined-replay" / "report.tex")
    assert sorted(re.findall(r"(?:Table|Figure) (\d):", text)) == list("1234678")  # with overview and claims


def test_pixels_in_place_of_features_are_reduced(build, rows_of):
    rows = rows_of("cr-table2", where={"stream": "cifar10-features"}, set={"features": None})
    assert "0 full, 5 reduced" in build(combined_replay, rows)["lead"]
