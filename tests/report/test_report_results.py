"""`raycl status` and `raycl results`."""

import csv
import io
import json
import os
import re
import statistics

import pytest
from helpers import cli

import raycl
from raycl.report import formatting, results, text
from raycl.report.cells import cells, telling_keys
from raycl.sweep import load


def troubled(settings, seed):
    return (
        ["done", "failed", "diverged"][seed] if settings.get("writer") == "ring" else "done" if seed else None
    )


@pytest.fixture(scope="module")
def rows(rows_of):
    return rows_of("quickstart", troubled)


@pytest.fixture(scope="module")
def store(store_of, rows, rows_of):
    return store_of(rows + rows_of("quickstart", seeds=1, set={"lr": 0.5}))


def columns(line):
    return re.split(r"\s{2,}", line)


def test_cells_hold_each_seed_and_no_other_sweeps_runs(rows, rows_of, table_of):
    stored = table_of(rows + rows_of("quickstart", set={"lr": 0.5}))
    finetune, ring, *_ = found = cells(results.plan(load("quickstart"), stored), stored)
    assert [row["status"] for row in finetune.rows.values()] == ["missing", "done", "done"]
    assert ring.notes == ["1 failed", "1 diverged"]
    scores = [row["accuracy"] for row in rows[:2]]
    assert finetune.values("accuracy") == scores

    header, _, first, second, *_ = text.summary(found).splitlines()
    assert columns(header) == [
        "method",
        "writer",
        "buffer_size",
        "accuracy %",
        "forgetting %",
        "seeds",
        "note",
    ]
    assert columns(first)[3] == f"{100 * statistics.mean(scores):.1f} ± {100 * statistics.stdev(scores):.1f}"
    assert "± is the standard deviation over seeds." in text.summary(found)
    assert ring.label(["method", "writer", "noise", "tasks"]) == "er, ring, tasks=5"
    assert columns(second)[-2:] == ["1", "1 failed, 1 diverged"]


def test_telling_keys_tell_every_cell_apart_with_no_key_to_spare():
    settings = [
        {"method": "er", "lr": 0.1, "epochs": 1, "noise": 0},
        {"method": "er", "lr": 0.1, "epochs": 2, "noise": 0},
        {"method": "agem", "lr": 0.03, "epochs": 1},
    ]
    assert telling_keys(settings) == ["method", "epochs"]
    assert telling_keys(settings, always=["lr"]) == ["method", "lr", "epochs"]


def test_status_counts_each_state_and_names_the_error(store):
    done = cli("status", "quickstart", "--store", store)
    assert done.returncode == 0
    assert "quickstart: 12 runs: 7 done, 3 missing, 1 failed, 1 diverged." in done.stdout
    assert columns(done.stdout.splitlines()[3])[:6] == ["er", "ring", "1", "0", "1", "1"]
    assert "ValueError: <b> is 50% wrong" in done.stdout and "Traceback" not in done.stdout


def test_three_formats_give_the_same_runs(store, rows):
    out = {
        kind: cli("results", "quickstart", "--store", store, "--format", kind).stdout
        for kind in ("table", "csv", "json")
    }
    ids = [row["run_id"] for row in rows]
    objects, lines = json.loads(out["json"]), list(csv.DictReader(io.StringIO(out["csv"])))
    assert [columns(line)[0] for line in out["table"].splitlines()[2:]] == ids
    assert [o["run_id"] for o in objects] == [line["run_id"] for line in lines] == ids
    for row, found, line in zip(rows, objects, lines, strict=True):
        assert found.items() >= json.loads(row["settings"]).items()
        assert found["accuracy"] == row.get("accuracy") == json.loads(line["accuracy"] or "null")
        assert found["accuracy_matrix"] == json.loads(line["accuracy_matrix"] or "null")
        assert found["accuracy_matrix"] == row.get("accuracy_matrix")


def test_a_whole_store_shows_what_tells_its_runs_apart(store):
    found = raycl.results(store=store)
    assert len(found) == 9 + 4
    assert columns(text.runs_table(found).splitlines()[0])[:5] == ["run_id", "method", "writer", "lr", "seed"]


def test_rows_of_older_code_are_labelled(rows, table_of):
    revisions = json.dumps(json.loads(rows[0]["revisions"]) | {"method": 0})
    found = results.of_store(table_of([rows[0] | {"revisions": revisions}, rows[1]]))
    assert found["outdated"].to_pylist() == [True, False]
    assert text.runs_table(found).splitlines()[2].endswith("outdated")


def test_a_setting_with_two_types_becomes_text(rows, table_of):
    settings = [json.dumps(json.loads(rows[0]["settings"]) | {"mode": mode}) for mode in (1, "fast")]
    found = results.of_store(
        table_of([row | {"settings": s} for row, s in zip(rows, settings, strict=False)])
    )
    assert sorted(found["mode"].to_pylist()) == ["1", "fast"]


def test_no_runs_in_each_format(table_of):
    empty = results.of_store(table_of([]))
    assert json.loads(text.as_json(empty)) == []
    assert len(text.runs_table(empty).splitlines()) == 2


def test_csv_keeps_formulas_as_text_and_numbers_as_numbers():
    values = ["=1+1", "-x", "@a", "+b", -0.5, 'a,"b"\nc', None]
    _, line = csv.reader(io.StringIO(formatting.as_csv("abcdefg", [values])))
    assert line == ["'=1+1", "'-x", "'@a", "'+b", "-0.5", 'a,"b"\nc', ""]


@pytest.mark.slow
def test_ten_thousand_runs_are_read_in_seconds(rows_of, store_of, tmp_path):
    block = {"method": ["er", "agem"], "per_class": list(range(1, 21)), "lr": [n / 100 for n in range(1, 26)]}
    sweep = tmp_path / "large.json"
    sweep.write_text(json.dumps({"seeds": 10, "base": {"stream": "permuted-mnist"}, "runs": block}))
    store = store_of(rows_of(sweep, level=0.5))
    for command in ("status", "results"):
        before = os.times().children_user  # unlike wall time, this holds on a busy machine
        done = cli(command, sweep, "--store", store)
        assert os.times().children_user - before < 3
        assert "10,000 done" in done.stdout or done.stdout.count(" done ") == 10_000


def test_a_method_that_trains_nothing_is_listed_with_the_whole_store(rows_of, store_of):
    rows = rows_of({"base": {"stream": "split", "dataset": "digits", "method": "ncm"}})
    assert set(raycl.results(store=store_of(rows))["outdated"].to_pylist()) == {False}
