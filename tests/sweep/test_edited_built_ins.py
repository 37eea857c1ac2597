"""An edit to raycl's own code gives new ids to the runs that use it, until it is listed."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, specs

from raycl import plugins
from raycl.errors import InputError
from raycl.record import record
from raycl.revisions import built_in
from raycl.sweep import load
from raycl.sweep.settings import REGISTRIES

PLUGIN = """
import raycl
@raycl.method("child")
class Child(raycl.method["er"]): pass
@raycl.method("caller")
class Caller(raycl.Method):
    def loss(self, *arguments): return raycl.method["er"]().loss(*arguments)
@raycl.method("importer")
class Importer(raycl.Method):
    def loss(self, *arguments):
        from raycl.methods import er
        return er.ExperienceReplay().loss(*arguments)
@raycl.method("apart")
class Apart(raycl.Method): pass
"""
METHODS = {"er", "ewc", "rwalk", "ncm", "child", "caller", "importer", "apart"}
BASE = {"stream": "split", "dataset": "digits", "writer": "ring", "method": sorted(METHODS)}
LINE = b"\nEDITED = 1\n"


def test_the_list_is_current(listed_code):
    assert built_in.entries(listed_code).keys() == built_in.LISTED.keys(), "Run `python scripts/list_code.py`"


def test_every_module_beside_the_parts_is_used_by_one():
    """Or it is imported in a way that the list cannot see."""
    parts = [part for registry in REGISTRIES.values() for part in registry.values() if part.is_built_in()]
    used = built_in.entries(name for part in parts for name in part.built_in_modules())
    packages = {part.__module__.split(".")[1] for part in parts}
    assert {name for name in built_in._FILES if name.split(".")[1] in packages} <= used.keys()


@pytest.fixture
def edit(monkeypatch):
    """Lists the code as it stands. Then changes a module's text, as if before raycl was imported."""

    def forget():
        plugins.unload(Path("mine.py").resolve())
        built_in.edits.cache_clear(), built_in.code.cache_clear()

    def change(module, how=lambda text: text + LINE):
        monkeypatch.setitem(built_in._TEXTS, f"raycl.{module}", how(built_in._TEXTS[f"raycl.{module}"]))
        forget()

    Path("mine.py").write_text(PLUGIN)
    monkeypatch.setattr(
        built_in, "LISTED", built_in.LISTED | built_in.entries(built_in.edits(frozenset(built_in._FILES)))
    )
    forget()
    yield change
    forget()


def ids():
    return {e.cell.method.name: e.cell.id for e in load({"plugins": ["mine.py"], "base": BASE}).entries}


@pytest.mark.parametrize(
    ("module", "rerun"),
    [
        ("methods.er", {"er", "child", "caller", "importer"}),
        ("methods.ewc", {"ewc", "rwalk"}),
        ("methods.regulariser", {"ewc", "rwalk"}),
        ("memory.ring", {"er", "child"}),
        *(
            (module, METHODS)
            for module in ("engine.pack", "methods.base", "models.net", "seeding", "metrics")
        ),
        *((module, METHODS) for module in ("data.batch", "data.source", "data.features", "streams.general")),
        *((module, set()) for module in ("methods.agem", "report.text", "cli.app", "store.store")),
    ],
)
def test_an_edit_reruns_the_runs_that_use_it(edit, module, rerun):
    before = ids()
    edit(module)
    assert {name for name, new in ids().items() if new != before[name]} == rerun


def test_comments_line_endings_and_a_new_part_rerun_nothing(edit):
    before = ids()
    edit("methods.er", lambda text: b'"""Doc."""  # why\n' + text.replace(b"\n", b"\r\n"))
    edit("engine.pack", lambda text: text.replace(b"\n", b"\r\n"))
    edit("methods", lambda text: text + b"from raycl.methods import new\n")
    assert ids() == before


def test_features_of_edited_code_are_kept_apart(edit):
    def folder():
        return specs(stream="cifar10-features", method="ncm")[0].cell.source.shards[0].folder

    before = folder()
    edit("engine.pack")
    assert folder() == before
    edit("data.fused")
    assert folder() != before


def test_a_listed_edit_keeps_the_id_and_the_row_tells_its_code(edit, monkeypatch):
    def row():
        return record(specs(stream="split", dataset="digits", method="er")[0], "done")

    first = row()
    edit("methods.er")
    edited = row()
    monkeypatch.setattr(built_in, "LISTED", built_in.LISTED | built_in.entries(["raycl.methods.er"]))
    built_in.edits.cache_clear()
    listed = row()
    assert first["run_id"] == listed["run_id"] != edited["run_id"]
    assert first["code"] != listed["code"] == edited["code"]
    assert "+" in json.loads(edited["revisions"])["method"]


def test_a_worker_refuses_a_pack_that_was_planned_with_other_code(edit):
    from ray import cloudpickle

    from raycl.orchestration.pickling import wrapped

    pack = wrapped(specs(stream="split", dataset="digits", method="er"))
    edit("methods.ewc")
    assert cloudpickle.loads(pack)[0].cell.method.name == "er"
    edit("methods.er")
    with pytest.raises(InputError, match=r"raycl\.methods\.er has been edited"):
        cloudpickle.loads(pack)


def test_in_a_real_clone_an_edit_counts_from_the_next_import():
    shutil.copytree(ROOT / "raycl", "raycl", ignore=shutil.ignore_patterns("__pycache__"))
    program = """
import sys
from raycl.sweep import load
def cell_id(): return load({"base": {"stream": "permuted-mnist", "method": "er"}}).entries[0].cell.id
before = cell_id()
assert not {"torch", "ray"} & sys.modules.keys()
open("raycl/engine/__init__.py", "a").write("EDITED = 1\\n")
assert cell_id() == before
print(before)
import raycl.engine
"""
    run = [sys.executable, "-c", program]
    first, second = (
        subprocess.run(run, env=os.environ | {"PYTHONPATH": "."}, capture_output=True, text=True)
        for _ in "12"
    )
    assert first.stdout.strip() == specs(stream="permuted-mnist", method="er")[0].cell.id
    assert second.stdout not in ("", first.stdout)
    assert "__init__.py has been edited since raycl was imported" in first.stderr
