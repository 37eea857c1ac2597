"""Blocks with spaces of their own, under one budget."""

import re
from pathlib import Path

import pytest
from helpers import ROOT

import raycl
from raycl.searching.definition import load_searches
from raycl.sweep import Selection, load

LR = {"lr": {"loguniform": [0.003, 1]}}
ALPHA = {"alpha": {"uniform": [0.1, 1]}}
RUNS = [{"method": "er", "space": {"replay_batch": {"int": [1, 20]}}}, {"method": "derpp", "space": ALPHA}]


def searches(document, **selection):
    return load_searches(document, Selection(**selection))


def counts(result):
    return [len(outcome.candidates) for outcome in result.outcomes]


def test_each_method_searches_its_own_space_with_one_budget(sweep, here):
    narrow = {"method": "finetune", "space": {"lr": {"uniform": [2e-4, 1e-3]}}}
    result = here(sweep(LR, samples=4, runs=[*RUNS, narrow]), plot=True)
    er, derpp, finetune = result.outcomes
    assert (list(er.winner), list(derpp.winner)) == (["lr", "replay_batch"], ["alpha", "lr"])
    assert all(2e-4 <= candidate["lr"] <= 1e-3 for candidate in finetune.candidates)
    validated = [row["method"] for row in result.runs.to_pylist() if row["score_on"] == "validation"]
    assert [validated.count(name) for name in ("er", "derpp", "finetune")] == counts(result) == [4, 4, 4]

    winners = raycl.results(result.sweep_file).to_pylist()
    mean = sum(row["accuracy"] for row in winners if row["method"] == "derpp") / 2
    comparison = result.summary.partition("The winners, each from a budget of 4 candidates:")[2]
    assert re.search(rf"\nderpp +alpha={derpp.winner['alpha']:g}, lr=\S+ +4 +{100 * mean:.1f} ±", comparison)
    assert "± is the standard deviation over seeds." in comparison


def test_a_budget_raised_for_one_method_is_raised_for_all(sweep, here, caplog):
    document = sweep(LR, samples=2, runs=RUNS)
    [first] = here(document, samples=3, where={"method": "er"}).outcomes
    both = here(document)
    assert counts(both) == [3, 3] and both.outcomes[0].candidates == first.candidates
    assert "a budget of 3 candidates, so all get that" in caplog.text


def test_where_a_space_is_written_changes_no_id(sweep):
    shared = sweep(LR | ALPHA, runs=[{"method": "er"}, {"method": "derpp"}])
    mixed = sweep(LR, runs=[{"method": "er"}, {"method": "derpp", "space": ALPHA}])
    own = sweep(runs=[{"method": "er", "space": LR}, {"method": "derpp", "space": LR | ALPHA}] * 2)
    del own["search"]
    ids = [[search.id for search in searches(document)] for document in (shared, mixed, own)]
    assert ids[0] == ids[1] == ids[2] and len(ids[0]) == 2
    assert [e.cell.id for e in load(mixed).entries] == [e.cell.id for e in load(shared).entries]


def test_a_blocks_size_replaces_the_shared_one_and_options_act_on_each_block(sweep):
    sized = sweep({"per_class": {"int": [1, 3]}}, runs={"space": {"buffer_size": {"int": [5, 9]}}})
    assert [list(search.space) for search in searches(sized)] == [["buffer_size"]]
    document = sweep(LR, runs=RUNS)
    assert [list(s.space) for s in searches(document, set={"lr": 0.1})] == [["replay_batch"], ["alpha"]]
    assert [list(s.space) for s in searches(document, where={"method": "derpp"})] == [["alpha", "lr"]]
    with pytest.raises(raycl.InputError, match="nothing to search for derpp"):
        searches(document, set={"lr": 0.1, "alpha": 0.5})


def test_a_plug_in_keeps_a_setting_named_space(sweep, plugin):
    path = plugin("import raycl\n@raycl.method('roomy')\nclass Roomy(raycl.Method):\n    space: int = 1\n")
    runs = [{"method": "roomy", "space": [2, 3]}, {"method": "derpp", "space": ALPHA}]
    found = searches(sweep(LR, plugins=path, runs=runs))
    assert [search.entry.cell.settings.get("space") for search in found] == [2, 3, None]
    assert list(found[2].space) == ["alpha", "lr"]


RATE = "{lr: {loguniform: [0.01, 1]}}"


@pytest.mark.parametrize(
    ("block", "cause"),
    [
        ("{method: agem}", "space: agem has none"),
        ("{method: agem, space: {}}", "space: it is empty"),
        ("{method: agem, space: lr}", "space: expected keys and values"),
        ("{method: agem, space: {lr: {uniform: [1, 0.1]}}}", "lr: .*reversed"),
        ("{method: agem, space: {tasks: {int: [2, 3]}}}", "tasks: it changes the problem"),
        ("{method: ewc, space: {replay_batch: {int: [1, 5]}}}", "replay_batch: .*no run of ewc uses it"),
        (f"{{method: [agem, ncm], space: {RATE}}}", "ncm uses none of the searched settings"),
        (f"{{method: agem, samples: 99, space: {RATE}}}", ".*every block has the same budget"),
        (f"{{method: agem, search: {{space: {RATE}}}}}", ".*may have its own space"),
        ("{method: er, space: {lr: {uniform: [0.1, 1]}}}", "space: .*twice the budget"),
        (f"{{method: er, lr: 0.5, space: {RATE}}}", "lr: it is searched, so the sweep may give it only one"),
    ],
)
def test_a_bad_block_is_refused_with_its_line(block, cause):
    first = "{method: er, space: {lr: {loguniform: [0.01, 1]}, replay_batch: {int: [1, 5]}}}"
    Path("s.yaml").write_text(f"base: {{stream: split, dataset: digits}}\nruns:\n- {first}\n- {block}\n")
    with pytest.raises(raycl.InputError, match=f"^s.yaml:4: {cause}"):
        searches("s.yaml")


def test_the_manuals_comparison():
    manual = (ROOT / "docs" / "search.md").read_text("utf-8")
    Path("fair.yaml").write_text(re.search(r"```yaml\n(name: fair\n.*?)```", manual, re.DOTALL)[1])
    found = searches("fair.yaml")
    assert {search.samples for search in found} == {16}
    assert {search.entry.cell.method.name: list(search.space) for search in found} == {
        "er": ["lr"],
        "derpp": ["alpha", "beta", "lr"],
        "ewc": ["lr", "strength"],
    }
