"""The script that sets the der-* runs beside the published values."""

import csv
import json

import pytest
from helpers import ROOT

from raycl.analysis import dark_experience
from raycl.report.formats import folder, markdown

ONE_EPOCH = {"where": {"method": ["er", "derpp"], "buffer_size": 500}, "set": {"epochs": 1}, "seeds": 1}


@pytest.fixture
def build(table_of):
    return lambda rows: {item.name: item for item in dark_experience.build(table_of(rows), 1).items}


def scored(table):
    return [record for record in table.records if record["n"]]


def as_published(row):
    settings = {key: str(value) for key, value in json.loads(row["settings"]).items()}
    with (ROOT / "analysis" / "published.csv").open() as file:
        lines = [line for line in csv.DictReader(file) if not line["protocol"]]
    keys = "stream", "method", "buffer_size"
    own = [line for line in lines if all(line[key] == settings.get(key, "") for key in keys)]
    return row | {line["metric"]: float(line["value"]) for line in own}


def test_an_empty_store_is_not_run(build):
    report = build([])
    assert {record["run"] for record in report.pop("overview").records} == {"not run"}
    assert len(report) == 6 and not any(map(scored, report.values()))
    assert "58 of the 58 published values have no full run" in report["gaps"].caption


def test_a_report_with_no_runs_can_be_typeset(table_of, tmp_path, typeset):
    page = folder.write(dark_experience.build(table_of([])), tmp_path / "out")
    assert "0 of 0 within 2.5 points" in typeset(page.with_name("report.tex"))


def test_the_count_is_of_58_values_and_lists_the_misses(build, rows_of):
    rows = list(map(as_published, rows_of("der-mnist", seeds=1)))
    for row in rows:
        settings = json.loads(row["settings"])
        row["accuracy"] += {"icarl": 0.2, "der": 0.024}.get(settings["method"], 0)
        if (settings["stream"], settings["method"]) == ("der-split-mnist", "si"):
            row["task_il_accuracy"] -= 0.026
    report = build(rows)
    assert report["gaps"].caption.startswith("In all, 57 of 58 within 2.5 points.")
    [miss] = (row for section in report["gaps"].sections for row in section.rows)
    assert [entry.text for entry in miss] == ["Split MNIST, SI (Task-IL)", "93.4", "1", "96.0", "−2.6"]
    table = report["table2"]
    assert [entry.text for entry in table.header[1][2:]] == ["Class-IL", "Task-IL"] * 2 + ["Domain-IL"] * 2
    ours, theirs = ([entry.text for entry in row] for row in table.sections[1].rows[:2])
    assert ours == ["ER", "ours", "80.4", "97.9", "missing", "72.4", "85.0"]
    assert theirs[2:] == ["80.4", "97.9", "44.8", "91.2", "72.4", "85.0"]
    assert {record["method"] for record in table.records if record["poor_target"]} == {"icarl"}


def test_one_epoch_is_table_5s_protocol_and_no_other_tables(build, rows_of):
    report = build(rows_of("der-cifar10", **ONE_EPOCH))
    found = [(r["method"], r["published"], r["reduced"]) for r in scored(report["table5"])]
    assert found == [("er", 0.4522, ""), ("derpp", 0.4804, "")]
    assert not scored(report["table2"]) and "reduced" not in markdown.item(report["table5"]).lower()
    assert not scored(build(rows_of("der-cifar10", seeds=1, set={"epochs": 1, "width": 8}))["table5"])


def test_reduced_runs_stand_beside_no_published_value(table_of, rows_of, tmp_path, typeset):
    rows = rows_of("der-cifar10", seeds=1, set={"epochs": 1, "train_rows": 50})
    rows += rows_of("der-cifar100", seeds=1, set={"train_rows": 50})
    rows += rows_of("online-cifar100", seeds=1, set={"train_rows": 50, "tasks": 4})
    built = dark_experience.build(table_of(rows), 1)
    report = {item.name: item for item in built.items}
    assert not any(scored(report[name]) for name in ("table2", "gaps", "table5", "cifar100"))
    for name, cells in (("reduced", 17 + 14), ("online", 5)):
        assert len(scored(report[name])) >= cells and report[name].title.endswith("(reduced)")
        assert all("train_rows=50" in r["reduced"] and r["published"] is None for r in report[name].records)
    assert "Online CIFAR-100 (reduced)" in typeset(
        folder.write(built, tmp_path / "out").with_name("report.tex")
    )


def test_online_runs_are_full_as_shipped_and_nothing_with_another_rate(build, rows_of):
    table = build(rows_of("online-cifar100", seeds=1))["online"]
    assert len(scored(table)) == 2 * 5 and not table.warnings
    assert not scored(build(rows_of("online-cifar100", seeds=1, set={"lr": 0.5, "tasks": 2}))["online"])


def test_a_plug_in_does_not_stand_for_the_built_in_of_its_name(build, rows_of, plugin):
    path = plugin("@raycl.method('finetune')\nclass Mine(raycl.Method):\n    pass\n")
    sweep = {"base": {"stream": "der-split-mnist", "train_rows": 50}, "runs": [{"method": "finetune"}]}
    assert scored(build(rows_of(sweep))["reduced"])
    assert not scored(build(rows_of(sweep | {"plugins": [str(path)]}))["reduced"])
