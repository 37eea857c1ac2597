"""The scores beyond accuracy and forgetting, accuracy within tasks, and what tables say of settings."""

import json
from statistics import fmean

import pytest
from helpers import cli

import raycl
from raycl.report import cells, results, text
from raycl.report.formats import charts, markdown
from raycl.report.sweep import assembly
from raycl.store import Store
from raycl.sweep import load

DIGITS = {"stream": "split", "dataset": "digits"}
SWEEP = {
    "seeds": 2,
    "base": DIGITS | {"eval_every": 10, "hidden": "16"},
    "runs": [{"method": "er", "buffer_size": [20, 100]}, {"method": ["finetune", "multi-task"]}],
}
FURTHER = ["task_il_accuracy", "incremental_accuracy", "anytime_accuracy", "worst_case_accuracy"]
NEUTRAL = {"momentum": 0.5, "weight_decay": 0.01, "schedule": "cosine", "updates": 2, "eval_every": 5}
NEUTRAL |= {"augment": "flip", "normalize": True, "width": 8}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scores")
    (folder / "sweep.yaml").write_text(json.dumps(SWEEP))
    done = cli("run", folder / "sweep.yaml", "--store", folder, "--address", "none")
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture
def rows(store):
    return Store(store).table().to_pylist()


@pytest.fixture
def build(table_of):
    def build(rows, sweep=SWEEP, **options):
        return {item.name: item for item in assembly.build(load(sweep), table_of(rows), {}, **options).items}

    return build


def having(rows, **settings):
    return [row for row in rows if json.loads(row["settings"]).items() >= settings.items()]


def scores(table):
    return [entry.text.removesuffix(" %") for entry in table.header[0] if entry.text.endswith("%")]


def column(table, heading):
    place = [entry.text for entry in table.header[0]].index(heading)
    return [row[place] for section in table.sections for row in section.rows]


def test_tables_show_each_score_and_fewer_across(build, rows):
    report = build(rows, columns="buffer_size")
    assert scores(report["results"]) == ["Accuracy", "Task-IL", "Forgetting"]
    assert scores(report["cells"])[1:-1] == ["Task-IL", "Incremental", "Anytime", "Worst case"]
    means = [fmean(row["task_il_accuracy"] for row in having(rows, buffer_size=n)) for n in (20, 100)]
    assert [entry.text for entry in report["results"].sections[0].rows[0][3:5]] == [
        f"{100 * mean:.1f}" for mean in means
    ]
    assert column(report["cells"], "Incremental %")[-1].text == "–"
    assert "older" not in markdown.item(report["cells"])


def test_chosen_scores_narrow_the_table_and_not_the_csv(build, rows):
    table = build(rows, scores="worst-case, accuracy")["results"]
    assert scores(table) == ["Worst case", "Accuracy"]
    for name in FURTHER:
        assert table.records[0][name] == pytest.approx(fmean(r[name] for r in having(rows, buffer_size=20)))


def test_bad_scores_are_refused(build, rows, store):
    done = cli("report", store / "sweep.yaml", "--store", store, "--scores", "acuracy")
    assert done.returncode == 2 and "--scores: unknown score 'acuracy'" in done.stderr
    with pytest.raises(raycl.InputError, match="no cell has anytime_accuracy, which needs eval_every"):
        build([row | {"anytime_accuracy": None} for row in rows], scores=["anytime"])


def test_one_older_row_leaves_its_cell_without_a_score_and_no_rival_bold(build, rows):
    lacking = [*FURTHER, "class_accuracy", "curve_steps", "curve_accuracies"]
    having(rows, buffer_size=100)[0].update(dict.fromkeys(lacking))
    table = build(rows)["results"]
    entries = column(table, "Task-IL %")
    assert [entry.text == "–" for entry in entries] == [False, True, False, False]
    assert {entry.style for entry in entries} == {"plain"} and table.records[1]["task_il_accuracy"] is None
    assert "strong" in {entry.style for entry in column(table, "Accuracy %")}
    assert any("older than task_il_accuracy" in note.text for note in table.notes)
    report = build([row | dict.fromkeys(lacking) for row in rows])
    assert scores(report["results"]) == ["Accuracy", "Forgetting"] and "within-tasks" not in report


def test_the_figure_within_tasks_draws_the_stored_tests(build, rows):
    figure = build(rows)["within-tasks"]
    earlier, so_far = (panel.series for panel in figure.panels)
    assert len(earlier) == 3  # multi-task has no earlier tasks
    own = having(rows, buffer_size=20)
    assert [point.x for point in so_far[0].points] == own[0]["curve_steps"]
    anytime = fmean(row["anytime_accuracy"] for row in own)
    assert fmean(point.mean for point in so_far[0].points) == pytest.approx(anytime)
    first, last = earlier[0].points[0], earlier[0].points[-1]
    assert first.x == earlier[0].boundaries[0] and len(earlier[0].boundaries) == 4
    assert first.mean == pytest.approx(fmean(row["accuracy_matrix"][0][0] for row in own))
    assert last.mean == pytest.approx(fmean(fmean(row["accuracy_matrix"][-1][:-1]) for row in own))
    assert len(charts.draw(figure).axes[0].lines) == 3 + 4


def test_seeds_with_tasks_of_other_lengths_are_matched_by_place(build, rows):
    one, other = having(rows, method="finetune")
    one |= {"curve_steps": [5, 15, 25, 27], "curve_accuracies": [[1], [0.2, 1], [0, 1], [0.6, 1]]}
    other |= {"curve_steps": [10, 11, 21, 23], "curve_accuracies": [[0], [0.8], [0.4, 1], [0.8, 1]]}
    [series] = build([one, other])["within-tasks"].panels[0].series
    assert [(p.x, round(p.mean, 6)) for p in series.points] == [(8, 0.9), (18, 0.3), (25, 0.7)]


@pytest.mark.parametrize("printed", ["", "printed_name = 'LwF'"])
def test_a_plug_in_with_a_built_ins_name_is_said_to_be_one(build, rows_of, table_of, plugin, printed):
    path = plugin(f"@raycl.method('lwf')\nclass Mine(raycl.Method):\n    {printed or 'pass'}\n")
    sweep = {"plugins": [str(path)], "base": DIGITS, "runs": [{"method": ["lwf", "finetune"]}]}
    stored = table_of(rows := rows_of(sweep))
    report = build(rows, sweep)
    assert column(report["results"], "method")[0].text == ("LwF (plug-in)" if printed else "lwf")
    in_terminal = text.summary(cells.cells(results.plan(load(sweep), stored), stored))
    for shown in (markdown.item(report["results"]), in_terminal, text.runs_table(results.of_store(stored))):
        assert "The method lwf is a plug-in" in shown and "finetune is a plug-in" not in shown


@pytest.mark.parametrize("key", NEUTRAL)
def test_a_neutral_setting_shows_only_when_changed(build, rows_of, key):
    def shown(*runs):
        sweep = {"base": {"stream": "split", "dataset": "cifar10", "network": "resnet18"}, "runs": [*runs]}
        return markdown.item(build(rows_of(sweep), sweep)["results"])

    assert key not in shown({"method": ["finetune", "er", "derpp"]})
    assert f"| {key} " in shown({"method": "finetune"}, {"method": "er", key: NEUTRAL[key]})
    assert f"{key}={cells.typed(NEUTRAL[key])}" in shown({"method": ["finetune", "er"], key: NEUTRAL[key]})


@pytest.mark.parametrize("sweep", ["der-mnist", "der-cifar10", "der-cifar100"])
def test_defaults_that_follow_the_memorys_size_leave_one_row_a_method(build, rows_of, sweep):
    table = build(rows_of(sweep), sweep, columns="buffer_size")["results"]
    names = [[row[0].text for row in section.rows] for section in table.sections]
    assert all(len(set(some)) == len(some) and {"ER", "DER++"} < set(some) for some in names)
    assert not any("=" in name for some in names for name in some)
    assert ("0.01 for ER with 200 slots" in markdown.item(table)) == (sweep == "der-mnist")
