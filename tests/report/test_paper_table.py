"""A table for a paper: a setting across, printed names, the best in bold, and what ± is."""

import csv
import json
import re
import statistics
from pathlib import Path

import pytest
from helpers import cli

import raycl
from raycl import plugins
from raycl.report.document import Table, placed
from raycl.report.formats import charts, folder, html, latex, markdown
from raycl.report.sweep import assembly
from raycl.sweep import load

DIGITS = {"stream": "split", "dataset": "digits"}
SIZES = {"method": ["er", "derpp"], "buffer_size": [200, 50]}
SWEEP = {"seeds": 3, "base": DIGITS, "runs": [{"method": ["multi-task", "pnn", "ewc"]}, SIZES]}


@pytest.fixture
def build(rows_of, table_of):
    def build(sweep, rows=None, **options):
        report = assembly.build(
            load(sweep), table_of(rows_of(sweep) if rows is None else rows), {}, **options
        )
        return {item.name: item for item in report.items}

    return build


@pytest.fixture
def scored(rows_of):
    """Rows whose (accuracy, forgetting) are a function of their settings."""

    def scored(sweep, scores, **options):
        rows = rows_of(sweep, **options)
        names = "accuracy", "forgetting"
        return [row | dict(zip(names, scores(json.loads(row["settings"])), strict=True)) for row in rows]

    return scored


@pytest.fixture
def plugin(tmp_path):
    def write(source):
        path.write_text(f"import raycl\nfrom raycl.methods.derpp import DarkReplay\n{source}", "utf-8")
        return str(path)

    path = tmp_path / "mine.py"
    yield write
    plugins.unload(path)


def lines(table):
    return [row for section in table.sections for row in section.rows]


def names(table):
    return [row[0].text for row in lines(table)]


def bold(table):
    """Each bold entry's row, and its first column."""
    return {(row[0].text, at) for row in lines(table) for at, entry in placed(row) if entry.style == "strong"}


def notes(table):
    return [note.text for note in table.notes]


def values(rows, column, **settings):
    return [row[column] for row in rows if json.loads(row["settings"]).items() >= settings.items()]


def test_methods_go_down_and_sizes_across_in_one_unit(build, rows_of):
    rows = rows_of(SWEEP)
    table = build(SWEEP, rows, columns="Buffer-Size", spread="sd")["results"]
    assert names(table) == ["Multi-task", "PNN (told the task)", "EWC", "ER", "DER++"]
    assert [entry.text for entry in table.header[0][1:]] == ["Accuracy %", "Forgetting %"]
    assert [entry.text for entry in table.header[1][1:]] == ["50", "200"] * 2
    seeds = [
        values(rows, column, method="derpp", buffer_size=size)
        for column in ("accuracy", "forgetting")
        for size in (50, 200)
    ]
    assert [(entry.text.replace("−", "-"), entry.spread) for entry in lines(table)[-1][1:]] == [
        (f"{100 * statistics.mean(some):.1f}", f"{100 * statistics.stdev(some):.1f}") for some in seeds
    ]
    assert len({(entry.text, entry.spread) for entry in lines(table)[2][1:3]}) == 1
    assert "Runs that have no buffer_size are repeated in each column: Multi-task, PNN, EWC." in notes(table)
    assert table.caption.startswith("Mean over 3 seeds ± their standard deviation")


def test_only_comparable_rows_compete(build, scored):
    def scores(settings):
        own = {"multi-task": (0.99, None), "pnn": (0.98, 0), "ewc": (0.6, 0.5)}
        by_size = {("er", 50): (0.5, 0.3), ("er", 200): (0.8, 0.2), ("derpp", 50): (0.4, 0.3001)}
        return own.get(name := settings["method"]) or by_size.get(
            (name, settings["buffer_size"]), (0.9, 0.25)
        )

    report = build(SWEEP, scored(SWEEP, scores), columns="buffer_size")
    assert bold(report["results"]) == {("EWC", 1), ("DER++", 2), ("ER", 3), ("DER++", 3), ("ER", 4)}
    assert any(re.search("Never bold: Multi-task.*; PNN", note) for note in notes(report["results"]))
    assert bold(report["cells"]) == {("DER++", 2), ("ER", 3)}


@pytest.mark.parametrize("other", [{"tasks": [2, 3]}, {"score_on": ["test", "validation"]}])
def test_each_stream_has_its_own_best(build, other):
    sweep = {"base": DIGITS | SIZES | other}
    table = build(sweep, columns="buffer_size")["results"]
    assert len({section.title for section in table.sections}) == 2
    for rows, _ in table.sections:
        winner = max(rows, key=lambda row: float(row[1].text))
        assert [row[1].style == "strong" for row in rows] == [row is winner for row in rows]


def test_where_all_are_told_the_task_all_compete_and_a_lone_cell_is_not_bold(build, scored):
    sweep = {"base": {"stream": "split-cifar100", "method": ["er", "single-task"]}}
    rows = scored(sweep, lambda settings: (0.5, 0.1) if settings["method"] == "er" else (0.6, 0))
    assert bold(build(sweep, rows)["results"]) == {("Single-task", 1), ("Single-task", 2)}
    alone = build({"base": DIGITS | {"method": ["er", "pnn"]}})["results"]
    assert not bold(alone) and "bold" not in alone.caption


def test_gaps_are_marked_and_a_cell_that_diverged_cannot_win(build, scored):
    def status(settings, seed):
        cell = settings["method"], settings["buffer_size"]
        return None if cell == ("agem", 200) else "diverged" if cell == ("er", 50) and seed else "done"

    sweep = {"seeds": 3, "base": DIGITS | SIZES | {"method": ["er", "derpp", "agem"]}}
    levels = {"er": 0.9, "derpp": 0.8, "agem": 0.7}
    rows = scored(sweep, lambda settings: (levels[settings["method"]], None), status=status)
    table = build(sweep, rows, columns="buffer_size")["results"]
    marks = {note.mark: note.text for note in table.notes}
    er, _, agem = lines(table)
    assert marks[er[1].marks] == "Over 1 seed, 2 diverged." and not er[1].spread
    assert (agem[2].text, marks[agem[2].marks]) == ("–", "3 missing.")
    assert bold(table) == {("DER++", 1), ("ER", 2)} and "unless marked" in table.caption
    assert names(build(sweep, [], columns="buffer_size")["results"]) == ["ER", "DER++", "A-GEM"]


def test_a_grid_makes_rows_and_settings_tuned_for_each_size_make_a_note(build):
    tuned = [{"method": "derpp", "alpha": 0.3, "buffer_size": n, "lr": n / 1000} for n in (50, 200)]
    sweep = {"base": DIGITS, "runs": [SIZES | {"method": "er", "lr": [0.01, 0.1]}, *tuned]}
    table = build(sweep, columns="buffer_size")["results"]
    assert names(table) == ["ER, lr=0.01", "ER, lr=0.1", "DER++"]
    assert "DER++: lr=0.05 at 50, 0.2 at 200; alpha=0.3." in notes(table)


@pytest.mark.parametrize(
    ("axes", "key", "across", "down"),
    [
        ({"dataset": ["digits", "tiny"]}, "dataset", ["digits", "tiny"], ["ER", "DER++"]),
        ({"per_class": [2, 1]}, "buffer_size", ["10", "20"], ["ER", "DER++"]),
        ({"buffer_size": [20, 10]}, "per_class", ["1", "2"], ["ER", "DER++"]),
        ({"writer": ["ring", "reservoir"]}, "writer", ["ring", "reservoir"], ["ER", "DER++"]),
        ({"lr": [0.1, 0.5]}, "method", ["ER", "DER++"], ["lr=0.1", "lr=0.5"]),
        ({"train_rows": [None, 30]}, "train_rows", ["30", "null"], ["ER", "DER++"]),
        (
            {"method": "er", "optimizer": ["sgd", "adam"], "beta1": [0.5, 0.9]},
            "beta1",
            ["0.5", "0.9"],
            ["ER, sgd", "ER, adam"],
        ),
        (
            {"method": "er", "tasks": [2, 3], "per_class": [1, 5]},
            "tasks",
            ["2", "3"],
            ["ER, per_class=1", "ER, per_class=5"],
        ),
    ],
)
def test_any_setting_goes_across_and_no_cell_is_lost(build, axes, key, across, down):
    report = build({"seeds": 2, "base": DIGITS | {"method": ["er", "derpp"]} | axes}, columns=key)
    table = report["results"]
    assert [entry.text for entry in table.header[1][1:3]] == across and names(table) == down
    shown = [entry.text for row in lines(table) for at, entry in placed(row) if at in (1, 2)]
    assert set(shown) == {f"{100 * record['accuracy']:.1f}" for record in table.records}


@pytest.mark.parametrize(
    ("base", "options", "message"),
    [
        ({}, {"columns": "bufer_size"}, "--columns: .*Did you mean 'buffer_size'"),
        (
            {},
            {"columns": "noise"},
            "--columns: no run of this sweep has noise. Try one of: method, buffer_size",
        ),
        ({}, {"columns": ""}, "--columns: unknown key"),
        ({"buffer_size": [10, 15]}, {"columns": "per_class"}, "Use buffer_size"),
        ({"buffer_size": list(range(1, 18))}, {"columns": "buffer_size"}, "17 values.*--where"),
        ({}, {"spread": "sem"}, "--spread: 'sem' is not valid: should be ci95 or sd"),
    ],
)
def test_a_bad_option_is_refused(build, base, options, message):
    with pytest.raises(raycl.InputError, match=message):
        build({"base": DIGITS | SIZES | base}, [], **options)


def test_the_deviation_is_in_figures_and_csv_and_every_spread_is_named(build, rows_of):
    rows = rows_of(SWEEP, lambda settings, seed: "done" if seed or settings["method"] != "ewc" else None)
    report = build(SWEEP, rows, columns="buffer_size", spread="sd")
    sd = statistics.stdev(seeds := values(rows, "accuracy", method="er", buffer_size=50))
    [record] = (r for r in report["results"].records if (r["method"], r["buffer_size"]) == ("er", 50))
    assert record["accuracy_sd"] == pytest.approx(sd) and record["accuracy_ci95"] > 2 * sd
    figure = report["against-buffer-size"]
    assert next(r["sd"] for r in figure.records if r["series"] == "er") == pytest.approx(sd)
    (_, low), (_, high) = charts.draw(figure).axes[0].collections[0].get_segments()[0]
    assert (low, high) == pytest.approx([100 * (statistics.mean(seeds) + way * sd) for way in (-1, 1)])
    for name in ("results", "cells", "over-tasks", "against-buffer-size", "bytes"):
        assert "standard deviation" in report[name].caption and "interval" not in report[name].caption
    assert "± the 95% t interval" in report["differences"].caption


def test_each_page_of_a_long_table_says_what_its_spread_is(build):
    table = build({"seeds": 2, "base": DIGITS | {"method": "er", "tasks": 2, "buffer_size": range(1, 50)}})
    captions = re.findall(r"\\caption.*", latex.item(table["results"]))
    assert len(captions) == 2 and all("t interval" in caption for caption in captions)


def test_people_read_printed_names_and_programs_the_sweeps_own(build):
    for item in build({"seeds": 2, "base": DIGITS | SIZES}, columns="buffer_size").values():
        if isinstance(item, Table):
            shown = markdown.item(item)
        else:
            shown = str([s.label for p in item.panels for s in p.series] + [h.title for h in item.heatmaps])
        assert "DER++" in shown and "derpp" not in shown
        assert "DER++" not in str(item.records) and (item.name == "cells" or "derpp" in str(item.records))


MINE = r"""
@raycl.method("named")
class Named(raycl.Method):
    printed_name = r"=<b>50% \input{x} & _y_"

@raycl.method("heir")
class Heir(DarkReplay):
    pass

@raycl.method("twin")
class Twin(DarkReplay):
    printed_name = "DER++"
"""


def test_a_plug_ins_name_is_its_own_and_stays_text(build, plugin, typeset):
    runs = [{"method": "named"}, SIZES | {"method": ["heir", "twin", "derpp"]}]
    table = build({"seeds": 2, "plugins": plugin(MINE), "base": DIGITS, "runs": runs}, columns="buffer_size")
    table = table["results"]
    assert names(table) == [r"=<b>50% \input{x} & _y_", "heir", "DER++ (twin)", "DER++ (derpp)"]
    report = assembly.Report("mine", [], [table])
    assert "<b>" not in html.document(report, {})
    text = typeset(folder.write(report, "out").with_name("report.tex"))
    assert r"=<b>50% \input{x} &" in text
    assert len(re.findall(r"\d\s*±\s*\d", text)) == 4 * 4


def test_a_printed_name_must_be_text(build, plugin):
    path = plugin("@raycl.method('mine')\nclass Mine(raycl.Method):\n    printed_name = ('A',)\n")
    with pytest.raises(raycl.InputError, match=r"mine.py: printed_name: .* should be text"):
        build({"plugins": path, "base": DIGITS | {"method": "mine"}}, [])


def test_the_command_and_python_write_the_same_table_of_real_runs():
    sweep = {"seeds": 2, "base": DIGITS | SIZES | {"hidden": 16, "tasks": 2, "train_rows": 60}}
    Path("s.yaml").write_text(json.dumps(sweep))
    stored = raycl.run("s.yaml", address="none", progress=False).to_pylist()
    done = cli("report", "s.yaml", "--columns", "buffer_size", "--spread", "sd", "--out", "command")
    assert done.returncode == 0, done.stderr
    page = raycl.write_report("s.yaml", columns="buffer_size", spread="sd", baseline={"buffer_size": 50})
    assert page == Path("raycl-report/s/index.html")
    assert page.with_name("results.tex").read_text() == Path("command/results.tex").read_text()
    seeds = [row["accuracy"] for row in stored if (row["method"], row["buffer_size"]) == ("derpp", 50)]
    cell = f"{100 * statistics.mean(seeds):.1f} ± {100 * statistics.stdev(seeds):.1f}"
    assert re.search(rf"\| DER\+\+ +\| +\**{cell}", page.with_name("results.md").read_text("utf-8"))
    with page.with_name("results.csv").open() as file:
        assert [line["method"] for line in csv.DictReader(file)] == ["er", "er", "derpp", "derpp"]
    refused = cli("report", "s.yaml", "--spread", "se", "--out", "never")
    assert refused.returncode == 2 and "--spread" in refused.stderr and not Path("never").exists()
