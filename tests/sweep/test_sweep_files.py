"""Sweep files as people type them, the order of their layers, and the options that select runs."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from command import raycl

from raycl import plugins
from raycl.sweep import Plan, Selection, load
from raycl.sweep.document import shipped

CLEAN = """\
name: clean
seeds: 2
base:
  stream: split
  dataset: digits
  hidden: 64x32
runs:
  - method: [er, agem]
    writer: mof-ring
    buffer_size: 1000
    lr: 0.001
  - {method: finetune, activation: mish}
"""


def ids(sweep, **selection):
    return {spec.id for spec in Plan.of(load(sweep, Selection(**selection)), {}).specs}


def column(sweep, key, **selection):
    return [entry.cell.settings.get(key) for entry in load(sweep, Selection(**selection)).entries]


TYPED = {
    "exponents": CLEAN.replace("0.001", "1e-3").replace("1000", "1e3"),
    "whole numbers with a point": CLEAN.replace("1000", "1000.0").replace("seeds: 2", "seeds: 2.0"),
    "underscores": CLEAN.replace("1000", "1_000"),
    "quotes": CLEAN.replace("0.001", "'0.001'").replace("split", '" split "'),
    "names": CLEAN.replace("[er, agem]", "[ER, A-GEM]")
    .replace("mof-ring", "MoF_Ring")
    .replace("mish", "Mish"),
    "keys": CLEAN.replace("buffer_size", "Buffer-Size").replace("lr", "LR").replace("runs", "Runs"),
    "times sign": CLEAN.replace("64x32", "64 × 32"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace("  ", "\t"),
    "one tab": CLEAN.replace("  stream", "\tstream"),
    "no-break spaces": CLEAN.replace(" ", "\xa0"),
    "markers and comments": "---\n" + CLEAN.replace("\n", "  # é\n\n") + "...\n",
    "listed seeds": CLEAN.replace("seeds: 2", "seeds: [1, 0, 1]"),
    "no features": CLEAN.replace("  hidden", "  features: None\n  hidden"),
    "json": json.dumps(yaml.safe_load(CLEAN) | {"name": "🙂"}, separators=(",", ":")),
    "json with tabs": json.dumps(yaml.safe_load(CLEAN), indent="\t"),
    "merges": CLEAN.replace("- method: [er, agem]", "- &er\n    method: er")
    + "  - {<<: [{lr: 0.001}, *er, {lr: 5}], method: agem}",
}


@pytest.mark.parametrize("text", TYPED.values(), ids=TYPED)
def test_a_file_as_typed_gives_the_clean_files_runs(text):
    Path("typed.txt").write_bytes(text.encode())
    assert ids("typed.txt") == ids(yaml.safe_load(CLEAN))
    assert "6 runs: 0 done, 6 missing" in raycl("run typed.txt --dry-run").out
    assert load("typed.txt").name in ("clean", "🙂")


def test_paths_are_relative_to_the_file_and_may_have_spaces_or_a_tilde(home, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    folder = tmp_path / "my work"
    folder.mkdir()
    shutil.copy(home / "tiny.npz", folder / "a+b data.npz")
    expected = ids({"base": {"stream": "split", "method": "er", "dataset": "tiny"}})
    for path in ("a+b data.npz", "~/my work/a+b data.npz"):
        (folder / "s.yaml").write_text(f"base:\n  stream: split\n  method: er\n  dataset: {path}")
        assert ids("~/my work/s.yaml") == expected
    assert ids("my work/s.yaml", set={"dataset": Path("my work/a+b data.npz")}) == expected


def test_python_values_need_not_be_plain():
    block = {"stream": "split", "method": ("er",), "lr": np.array([0.5, 1]), "epochs": range(1, 3)}
    plain = {"stream": "split", "method": "er", "lr": [0.5, 1], "epochs": [1, 2]}
    assert ids({"runs": block}, seeds=np.int64(2)) == ids({"seeds": 2, "runs": [plain]})
    assert len(ids({"runs": block}, seeds=np.arange(3), where={"lr": np.array([1]), "seed": 2})) == 2


def test_each_layer_overrides_those_below():
    sweep = {"base": {"stream": "permuted-mnist"}, "runs": [{"method": ["er", "agem"]}, {"method": "er"}]}
    assert column(sweep, "lr") == [0.1, 0.03, 0.1]
    sweep["base"]["lr"] = 0.5
    sweep["runs"][1]["lr"] = [0.6, 0.7]
    assert column(sweep, "lr") == [0.5, 0.5, 0.6, 0.7]
    assert column(sweep, "lr", set={"lr": 0.8}) == [0.8, 0.8, 0.8]


def test_either_size_of_the_memory_overrides_the_other():
    sweep = {"base": {"stream": "split", "per_class": [1, 2]}, "runs": [{"method": "er", "buffer_size": 7}]}
    assert (column(sweep, "buffer_size"), column(sweep, "per_class")) == ([7], [None])
    assert column(sweep, "buffer_size", set={"per_class": 3}) == [30]


def test_a_methods_defaults_override_the_streams_and_its_keys_keep_their_case():
    file = Path("mine.py").resolve()
    file.write_text(
        "import raycl\n@raycl.method('mine')\nclass Mine(raycl.Method):\n    replays = True\n    K: int = 1\n"
        "    defaults = {'writer': 'reservoir', 'write_after': 'step'}\n"
    )
    sweep = {"plugins": file, "base": {"stream": "permuted-mnist", "method": ["er", "mine"], "K": 2}}
    try:
        assert column(sweep, "writer") == ["ring", "reservoir"]
        assert column(sweep, "write_after") == [None, "step"]
        assert column(sweep, "write_after", set={"write_after": "task"}) == [None, "task"]
        assert column(sweep, "K") == [None, 2]
    finally:
        plugins.unload(file)


def test_a_streams_defaults_reach_what_a_plug_in_inherits_but_not_what_it_declares():
    file = Path("mine.py").resolve()
    file.write_text(
        "import raycl\nfrom raycl.methods import method\n"
        "@raycl.method('mine')\nclass Mine(method['er']):\n    pass\n"
        "@raycl.network('wide')\nclass Wide(raycl.Network):\n    hidden: int = 64\n"
    )
    sweep = {"plugins": file, "base": {"stream": "split-mnist", "method": "mine", "network": ["mlp", "wide"]}}
    try:
        assert column(sweep, "reinjections") == [4, 4]
        assert column(sweep, "hidden") == ["200x200", 64]
    finally:
        plugins.unload(file)


def test_methods_without_a_memory_may_share_a_block_with_the_others():
    block = {"stream": "split", "method": ["finetune", "ncm", "er"], "writer": ["ring", "reservoir"]}
    assert len(ids({"runs": [block | {"per_class": [1, 2]}]})) == 1 + 1 + 4
    assert len(ids({"base": block}, where={"method": "finetune"})) == 1


def test_set_may_swap_a_part_and_leave_its_settings_unused():
    sweep = {"base": {"stream": "split", "method": "ewc", "strength": [1, 2]}}
    assert len(ids(sweep, set={"method": "er", "writer": "ring"})) == 1
    sweep = {"base": {"method": "er", "beta1": 0.5}}
    assert column(sweep, "beta1", set={"stream": "split", "optimizer": "adam"}) == [0.5]


@pytest.mark.parametrize(
    ("options", "runs"),
    [
        ("--where stream=split-cifar100 --set tasks=4", 305),
        ("--where network=mlp --set hidden=100 --set tasks=20", 305),
        ("--where dataset=cifar100 --where method=ER,A-GEM --where per_class=3 --set tasks=4", 60),
        ("--where buffer_size=2e2 --where writer=MoF_Ring --where seed=0,4", 6),
        ("--where method=finetune --where lr=3e-2 --seeds 2", 6),
    ],
)
def test_where_leaves_runs_out_before_they_can_be_refused(options, runs):
    assert f"per-all: {runs} runs" in raycl(f"run per-all --dry-run {options}").out


def test_where_does_not_read_the_data_of_runs_left_out():
    sweep = {"base": {"stream": "split", "method": "er", "dataset": ["digits", "on-another-machine"]}}
    assert column(sweep, "dataset", where={"dataset": "digits"}) == ["digits"]


@pytest.mark.parametrize(
    ("settings", "departures"),
    [
        ({"stream": "permuted-mnist", "lr": 1, "per_class": 3, "writer": "mof-ring"}, ()),
        ({"stream": "permuted-mnist", "tasks": 20, "dataset": "MNIST", "epochs": 1, "network": "mlp"}, ()),
        ({"stream": "permuted-mnist", "tasks": 2, "dataset": "digits"}, ("dataset", "tasks")),
        ({"stream": "permuted-mnist", "optimizer": "adam"}, ("optimizer",)),
        ({"stream": "permuted-mnist", "method": "ncm", "test_rows": 5}, ("test_rows",)),
        ({"stream": "split-mnist", "lr": 1}, ("lr",)),
        ({"stream": "cifar10-features", "resize": 96}, ("resize",)),
        ({"stream": "cifar10-features", "features": None}, ("features",)),
        ({"stream": "split", "tasks": 2}, ()),
    ],
)
def test_a_run_that_departs_from_its_paper_is_reduced(settings, departures):
    assert load({"base": {"method": "er"} | settings}).entries[0].cell.departures == departures


@pytest.mark.parametrize("name", shipped())
def test_a_shipped_sweep_plans_with_no_data_and_its_header_counts_its_runs(name, tmp_path, monkeypatch):
    monkeypatch.setenv("RAYCL_HOME", str(tmp_path / "empty"))
    sweep, text = load(name), shipped()[name].read_text("utf-8")
    plan = Plan.of(sweep, {})
    assert sweep.name == name and "# Expected: " in text
    assert re.search(rf"# Command: +raycl (run|search) {name}\b", text)
    assert not list(tmp_path.iterdir())
    if not sweep.search:
        counts = re.search(r"# Cost: +([\d,]+) runs(?:, then (\d+))?", text).groups("0")
        assert [int(count.replace(",", "")) for count in counts] == [len(plan.specs), len(plan.waiting)]


def test_per_all_is_its_tables_with_a_shared_cell_counted_once():
    assert len(ids("per-all")) == 915
    assert ids("per-all") == set().union(*(ids(f"per-table{number}") for number in range(3, 9)))
    assert ids("cr-all") == set().union(*map(ids, ("cr-table2", "cr-fig6", "cr-fig7", "cr-fig8")))
    assert not any(entry.cell.departures for name in ("per-all", "cr-all") for entry in load(name).entries)
