"""An edit never gets an old row, and unchanged code never runs again."""

import linecache
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest
from edit_cases import BASE, EDITS, IMPORTED_LATE, IN_ONE_TEXT, OTHER, WITH_HELPERS, F, case

import raycl
from raycl import plugins
from raycl.component import Registry
from raycl.hashing import digest
from raycl.revisions.syntax import parse, plain
from raycl.sweep import load

pytestmark = pytest.mark.usefixtures("plugin")


def write(files, old="", new="", folder="."):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(text.replace(old, new).encode())


def cell_id(*files):
    return load({"base": BASE} | ({"plugins": list(files)} if files else {})).entries[0].cell.id


@pytest.mark.parametrize("kind", EDITS)
def test_an_edit_gives_a_new_id_and_undoing_it_gives_the_old_one(kind):
    found = []
    for old, new in (("", ""), ("1.5", "2.5"), ("\n", "  # why\r\n")):
        write(EDITS[kind], old, new)
        found.append(cell_id("mine.py"))
    assert found[0] == found[2] != found[1]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Its docstring.", "Another."),
        ("'''Its docstring.'''", ""),
        ("    return 1.5", "    '''Doc.'''\n\n    # why\n    return (\n 1.50 )"),
        ('"mine"', "'mine'"),
        ("import dataclasses", "'''A module.'''\n\n\nimport dataclasses"),
        ("def f(self): return 1.5", "def g(self): import unused"),
        (OTHER, ""),
        (OTHER, OTHER + "@raycl.writer('new')\nclass New(raycl.Writer): pass\n"),
        ("seeds=1", "seeds=2"),
        ("UNUSED = 1", "UNUSED = 2"),
    ],
)
def test_an_edit_that_cannot_matter_keeps_the_id(old, new):
    end = OTHER + "if __name__ == '__main__':\n    raycl.run('a.yaml', seeds=1)"
    files = case("import tools", "return tools.f()", end=end, tools=F, unused="UNUSED = 1")
    assert old in "".join(files.values())
    write(files)
    before = cell_id("mine.py")
    write(files, old, new)
    assert cell_id("mine.py") == before


def test_an_import_that_only_a_run_could_find_is_refused():
    write(case("import sys", "sys.path.append('far'); import tools", far__tools=F))
    with pytest.raises(raycl.InputError, match=r"cannot find tools.*top of the file"):
        cell_id("mine.py")


def test_a_value_that_is_read_as_the_file_loads_is_in_the_id(monkeypatch):
    write(case("thing = os.environ['RATE'], json.loads(__import__('pathlib').Path('a.json').read_text())"))
    found = set()
    for variable, content in ("11", "21", "12", "11"):
        monkeypatch.setenv("RATE", variable)
        write({"a.json": content})
        found.add(cell_id("mine.py"))
        plugins.unload(Path("mine.py").resolve())
    assert len(found) == 3


RESTLESS = """
import logging, pathlib, threading, time
from os import environ
from random import shuffle
from numpy.random import rand
import lib.tools
HERE, ABOVE, FIXED = os.path.dirname(__file__), pathlib.Path(__file__).parents[1] / "data", "/data/set"
STARTED = time.time()
LOG = logging.getLogger(__name__)
RNG = np.random.default_rng()
ALL = [HERE, ABOVE, FIXED, environ, shuffle, rand, set("abcdef"), object(), threading.Lock()]
"""


def in_a_new_process(*arguments, folder=".", **environment):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


PRINT = f"from raycl.sweep import load\nprint(load({ {'base': BASE} }).entries[0].cell.id)\n"


def test_the_id_is_the_same_in_another_process_and_folder_and_if_the_file_is_imported():
    write(case(RESTLESS, "return ALL, STARTED, LOG, RNG, lib.tools.f()", lib__tools=F), folder="a")
    here = cell_id("a/mine.py")
    shutil.copytree("a", "b/deeper")
    assert in_a_new_process("-c", "import mine\n" + PRINT, folder="b/deeper", PYTHONHASHSEED="7") == here


def test_a_script_keeps_its_ids_when_it_moves_or_its_sweep_changes():
    script = case("from random import shuffle\nthing = shuffle, os.path.dirname(__file__), 1.5")["mine.py"]
    write(
        {
            "a.py": script + PRINT,
            "b/b.py": f"SEEDS = 5\n{script}{PRINT}",
            "c.py": script.replace("1.5", "2.5") + PRINT,
        }
    )
    first, moved, edited = map(in_a_new_process, ("a.py", "b/b.py", "c.py"))
    assert first == moved != edited


def test_a_text_has_one_digest_in_every_version_of_python():
    """The same figure was seen with 3.11, 3.13 and 3.14."""
    text = """
class A(B, k=1):
    async def f(self, a, /, *b, c: int = 1, **d) -> None:
        return f"{a!r:>{c}} {d['é']:.2f} {a=}", {**d}, [x async for x in b if x], b[1:, ...], lambda: 0j
"""
    assert digest(plain(parse(text))) == "0e18776fe66d51ee69ba"


@pytest.fixture
def notebook(monkeypatch, tmp_path):
    """Runs a cell in a new `__main__`. As in IPython, the cell's text is in `linecache`, and in no file."""

    main, before, cells = ModuleType("__main__"), set(sys.modules), iter(range(100))
    monkeypatch.setitem(sys.modules, "__main__", main)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(text, source=True):
        name = f"<cell {next(cells)} of {tmp_path}>"
        if source:
            monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(True), name))
        exec(compile(text, name, "exec"), vars(main))
        return cell_id()

    def restart():
        vars(main).clear()
        main.__name__ = "__main__"
        Registry.forget("__main__")
        plugins._forget(plugins._own(sys.modules.keys() - before))

    run.restart = restart
    yield run
    restart()


@pytest.mark.parametrize(
    ("kind", "source"),
    [*((kind, True) for kind in IN_ONE_TEXT | WITH_HELPERS), ("a hook", False), ("a default factory", False)],
)
def test_an_edit_in_a_notebook_gives_a_new_id(notebook, kind, source):
    found = []
    for old, new in (("", ""), ("1.5", "2.5"), ("\n", "  # why\n\n")):
        notebook.restart()
        write({name: text for name, text in EDITS[kind].items() if name != "mine.py"}, old, new)
        found.append(notebook(EDITS[kind]["mine.py"].replace(old, new), source))
    assert found[0] == found[2] != found[1]


def test_a_notebooks_globals_enter_with_their_current_values(notebook):
    first = notebook(case(F + "thing = 1", "return thing, f(), net.x")["mine.py"])
    assert notebook("x = unrelated = 2") == first
    assert len({first, notebook("thing = 2"), notebook(F.replace("1.5", "2.5"))}) == 3
    assert notebook(F + "thing = 1") == first


def test_what_cannot_be_looked_into_reruns_when_its_cell_does(notebook):
    cell = "thing = (x for x in [1.5])"
    first = notebook(case(cell)["mine.py"])
    assert notebook("") == first != notebook(cell)


@pytest.mark.parametrize("kind", IN_ONE_TEXT | WITH_HELPERS)
def test_code_that_was_imported_before_an_edit_does_not_take_the_edits_id(notebook, kind):
    write(EDITS[kind])
    before = notebook("import mine")
    write(EDITS[kind], "1.5", "2.5")
    assert notebook("") == before
    notebook.restart()
    after = notebook("import mine")
    assert after != before

    # This time the edit comes before raycl has seen the files.
    notebook.restart()
    write(EDITS[kind])
    __import__("mine")
    write(EDITS[kind], "1.5", "2.5")
    assert (cell_id() == after) == (kind in IMPORTED_LATE)


def test_a_reloaded_helper_gives_a_new_id_only_where_it_is_the_one_in_use(notebook):
    write({"tools.py": F})
    first = notebook(case("import tools\nfrom tools import f", "return f()")["mine.py"])
    write({"tools.py": F}, "1.5", "2.5")
    reloaded = notebook("importlib.reload(tools)")
    assert notebook("from tools import f") not in (first, reloaded)


def test_a_helper_that_the_caller_sets_is_in_the_id_of_a_plugin_file(notebook):
    write(case("import tools", "return tools.X", tools="X = 1"))
    tools = __import__("tools")
    first = cell_id("mine.py")
    tools.X = 2
    assert cell_id("mine.py") != first


def test_an_edit_after_loading_does_not_reach_the_run():
    write(case(hook="import tools; return tools.f()", tools=F))
    cell = load({"plugins": ["mine.py"], "base": BASE}).entries[0].cell
    write({"tools.py": F}, "1.5", "2.5")
    assert cell.method.periodic(None, {}) == 1.5
    assert cell.id != cell_id("mine.py")
    assert raycl.method["mine"]().periodic(None, {}) == 2.5
