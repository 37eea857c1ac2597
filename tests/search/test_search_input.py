"""Bad input is refused by name, before Ray starts and with nothing written."""

import json
from pathlib import Path

import pytest
from helpers import cli

from raycl import InputError
from raycl.searching.api import search
from raycl.searching.definition import load_searches
from raycl.sweep import Selection

HEAD = "base: {stream: split, dataset: digits, method: er, writer: ring}\n"


@pytest.fixture(autouse=True)
def nothing_is_written(tmp_path):
    yield
    assert {path.name for path in tmp_path.iterdir()} <= {"s.yaml"}


def refused(text, **options):
    Path("s.yaml").write_text(text)
    with pytest.raises(InputError) as error:
        search("s.yaml", **{"address": "none"} | options)
    return str(error.value)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("lr: {uniform: [1, 0.1]}", "reversed"),
        ("lr: {uniform: [0.1, 0.1]}", "empty"),
        ("lr: {uniform: []}", "empty"),
        ("lr: {choice: []}", "empty"),
        ("reinjections: {int: [3, 3]}", "empty"),
        ("lr: {loguniform: [0, 1]}", "above 0"),
        ("lr: {loguniform: [-1, 1]}", "above 0"),
        ("reinjections: {logint: [0, 8]}", "above 0"),
        ("lr: {uniform: [0, 1]}", "greater than 0"),
        ("reinjections: {int: [0, 5000]}", "less than or equal to 1000"),
        ("lr: {choice: [0.1, -1]}", "greater than 0"),
        ("writer: {choice: [ring, resevoir]}", "Did you mean 'reservoir'"),
        ("noise: {uniform: [0, 1]}", "no run of er uses it"),
        ("beta1: {uniform: [0.5, 0.9]}", "no run of er uses it"),
        ("lrr: {uniform: [0.1, 1]}", "Did you mean 'lr'"),
        ("lr: {logunifrom: [0.1, 1]}", "Did you mean 'loguniform'"),
        ("lr: [0.01, 1]", "expected one of uniform"),
        ("lr: 0.1", "expected one of uniform"),
        ("lr: {uniform: [0.1, 1], choice: [1]}", "expected one of uniform"),
        ("lr: {uniform: [0.1, 0.5, 1]}", "two numbers"),
        ("lr: {uniform: 1}", "two numbers"),
        ("lr: {uniform: [0.1, high]}", "'high' is not a number"),
        ("lr: {uniform: [0.1, inf]}", "not a number"),
        ("lr: {uniform: [nan, 1]}", "not a number"),
        ("lr: {uniform: [-1e308, 1e308]}", "too wide"),
        ("lr: {uniform: [0.1, 1], step: 0.1}", "step goes with int"),
        ("reinjections: {uniform: [0, 8]}", "Use int"),
        ("reinjections: {int: [0, 2.5]}", "whole numbers"),
        ("reinjections: {int: [0, 8], step: 3}", "do not reach"),
        ("reinjections: {int: [0, 8], step: 0}", "whole number from 1"),
        ("hidden: {int: [16, 64]}", "hidden"),
        ("buffer_size: {int: [10, 100]}", "multiple of 10"),
        ("method: {choice: [er, single-task]}", "single-task is told the task and er is not"),
        ("tasks: {int: [1, 3]}", "changes the problem"),
        ("dataset: {choice: [digits, tiny]}", "changes the problem"),
        (f"epochs: {{choice: {list(range(1, 99))}}}", "limit is 50"),
    ],
)
def test_a_bad_dimension_is_refused_with_its_line(line, cause):
    message = refused(f"{HEAD}search:\n  space:\n    {line}\n")
    assert message.startswith("s.yaml:4: ") and cause in message


LR = "space: {lr: {loguniform: [0.01, 1]}}"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEAD, "s.yaml has no search block"),
        (HEAD + "search:", "expected keys and values"),
        (HEAD + "search: {samples: 3}", "needs a space"),
        (HEAD + "search: {space: {}}", "empty"),
        (HEAD + f"search: {{sample: 3, {LR}}}", "Did you mean 'samples'"),
        (HEAD + f"search: {{samples: 0, {LR}}}", "samples: '0' is not valid"),
        (HEAD + f"search: {{samples: 1e9, {LR}}}", "from 1 to 2,000"),
        (HEAD + f"search: {{fresh_seeds: 1, {LR}}}", "fresh_seeds"),
        (HEAD + "search: {space: {per_class: {int: [1, 3]}, buffer_size: {choice: [10, 20]}}}", "not both"),
        (
            HEAD + "search: {space: {writer: {choice: [reservoir, ring]}, buffer_size: {int: [10, 20]}}}",
            "ring",
        ),
        (HEAD + f"runs: {{lr: [0.1, 0.2]}}\nsearch: {{{LR}}}", "lr: it is searched"),
        (HEAD + f"runs: {{score_on: validation}}\nsearch: {{{LR}}}", "score_on"),
        (HEAD + f"runs: {{epochs: {list(range(1, 40))}}}\nsearch: {{{LR}}}", "limit is 32"),
        (
            HEAD + "runs: {method: [er, finetune]}\nsearch: {space: {per_class: {int: [1, 3]}}}",
            "finetune uses",
        ),
        (
            f"runs: {{stream: permuted-mnist, method: ewc, tune: {{strength: [1, 2]}}}}\nsearch: {{{LR}}}",
            "tune",
        ),
    ],
)
def test_a_bad_block_is_refused(text, cause):
    assert cause in refused(text)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"samples": 0}, "--samples"),
        ({"samples": 2.5}, "--samples"),
        ({"set": {"lr": 0.1}}, "nothing to search"),
        ({"device": "gpu"}, "--device"),
        ({"address": "http://127.0.0.1:8265"}, "--address"),
        ({"out": "s.yaml/below"}, "is a file"),
        ({"store": "s.yaml"}, "is a file"),
    ],
)
def test_a_bad_option_is_refused(options, cause):
    assert cause in refused(f"{HEAD}search: {{{LR}}}", **options)


def test_the_command_exits_with_2_and_loads_neither_ray_nor_torch():
    done = cli("search", "cr-search", "--set", "method=er", env={"PYTHONPROFILEIMPORTTIME": "1"})
    *imports, message = done.stderr.splitlines()
    assert done.returncode == 2 and "noise: it is searched, but no run of er uses it" in message
    assert not {line.split("|")[-1].strip() for line in imports} & {"ray", "torch"}


def test_the_shipped_search():
    [found] = load_searches("cr-search", Selection())
    assert found.default().point == {"noise": 0.05, "reinjections": 4}
    assert [list(rung) for rung in found.rungs] == [[0], [0, 1, 2], [0, 1, 2, 3, 4]]
    assert found.samples >= 20 and found.fresh_seeds == [5, 6, 7, 8, 9]


def test_spelling_and_order_do_not_make_another_search(sweep):
    [clean] = load_searches(sweep(), Selection())
    typed = {"Replay-Batch": {"INT": ["1", "2e1"]}, "LR": {"loguniform": ["3e-3", "1.0"]}}
    Path("s.yaml").write_text(json.dumps(sweep(typed, samples=30, name="other")))
    assert load_searches("s.yaml", Selection())[0].id == clean.id


@pytest.mark.parametrize(
    ("seeds", "rungs", "fresh"), [(None, [1, 3, 5], [5, 6]), (1, [1], [1, 2]), ([7, 0], [1, 2], [1, 2])]
)
def test_the_sweeps_seeds_score_and_the_fresh_ones_are_others(sweep, seeds, rungs, fresh):
    document = {key: value for key, value in sweep(seeds=seeds).items() if value is not None}
    [found] = load_searches(document, Selection())
    assert [len(rung) for rung in found.rungs] == rungs and found.fresh_seeds == fresh


def test_set_takes_a_setting_out_of_the_space(sweep):
    [found] = load_searches(sweep(), Selection(set={"lr": 0.2}))
    assert list(found.space) == ["replay_batch"] and found.default().cell.settings["lr"] == 0.2
