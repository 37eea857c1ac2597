import subprocess
import sys
from pathlib import Path

import pytest

import raycl
from raycl import plugins
from raycl.errors import InputError
from raycl.sweep import load

TWO = '''
from tools import weight
SCALE = 2.0

def scaled(loss):
    return SCALE * loss

@raycl.method("one")
class One(raycl.Method):
    """Its docstring."""
    def loss(self, net, new, old, state):
        return scaled(super().loss(net, new, old, state))

@raycl.method("two")
class Two(raycl.Method):
    def loss(self, net, new, old, state):
        return weight() * super().loss(net, new, old, state)
'''
TOOLS = "def weight():\n    return 0.5\n"
BASE = {"stream": "split", "dataset": "digits", "tasks": 2, "train_rows": 30, "hidden": "8"}
SWEEP = {"plugins": ["mine.py"], "base": BASE | {"method": ["one", "two", "er"]}}


def ids(sweep=SWEEP):
    return {entry.cell.method.name: entry.cell.id for entry in load(sweep).entries}


def test_a_plugins_files_are_those_in_its_folder_that_it_can_import(plugin):
    late, _ = plugin("", "late.py"), plugin("", "unused.py")
    path, tools = plugin(TWO + "def rarely():\n    import late"), plugin(TOOLS, "tools.py")
    plugins.load(path)
    assert plugins.files(path) == [path, tools, late]


def test_an_edit_to_a_shared_helper_reaches_every_plugin(plugin):
    other = "import tools\n@raycl.method('three')\nclass Three(raycl.Method):\n    half = tools.weight()"
    plugin(TWO), plugin(TOOLS, "tools.py"), plugin(other, "other.py")
    sweep = SWEEP | {"plugins": ["mine.py", "other.py"]}
    ids(sweep)
    plugin(TOOLS.replace("0.5", "0.6"), "tools.py")
    ids(sweep)
    assert raycl.method["three"].half == 0.6


def test_running_a_plugin_does_not_change_its_ids(plugin):
    (
        plugin(TWO.replace("    return SCALE", "    calls.append(1)\n    return SCALE") + "calls = []"),
        plugin(TOOLS, "tools.py"),
    )
    before = ids()
    assert raycl.run(SWEEP, address="none", progress=False)["status"].to_pylist() == ["done"] * 3
    assert ids() == before


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("import no_such_library", "mine.py:3: ModuleNotFoundError: No module named 'no_such_library'"),
        ("def broken(:", "mine.py:3: SyntaxError"),
        ("raise SystemExit(3)", "mine.py:3: SystemExit"),
        (
            '@raycl.method("x")\nclass A(raycl.Method): pass\n'
            '@raycl.method("x")\nclass B(raycl.Method): pass',
            "in use by A",
        ),
        ("@raycl.method\nclass Mine(raycl.Method): pass", "give the method a name"),
        ('@raycl.method("x")\nclass Mine: pass', "must be a subclass of raycl.Method"),
    ],
)
def test_a_plugin_that_cannot_load_is_named_with_its_cause(plugin, text, message):
    plugin(text)
    with pytest.raises(InputError) as error:
        ids()
    assert message in str(error.value)
    assert "x" not in raycl.method


@pytest.mark.slow
def test_plugins_from_a_file_and_from_a_notebook_reach_workers_that_lack_them(plugin):
    Path("code").mkdir()
    Path("code/lib").mkdir()
    # A namespace package whose modules import each other, one of them from inside a function.
    plugin("import lib.b\nUNIT = 1.0", "code/lib/a.py")
    plugin(
        "import lib.a\ndef half():\n    from .c import HALF\n    return HALF * lib.a.UNIT", "code/lib/b.py"
    )
    plugin("HALF = 0.5", "code/lib/c.py")
    plugin(TWO, "code/mine.py")
    plugin("def weight():\n    import lib.b\n    return lib.b.half()", "code/tools.py")
    sweep = {"plugins": ["code/mine.py"], "base": BASE | {"method": ["one", "two", "three"]}}
    cell = """
import raycl
def factor(): return {}
@raycl.method("three")
class Three(raycl.Method):
    power: float = 1.0
    def loss(self, net, new, old, state):
        return factor() * super().loss(net, new, old, state) ** self.power
"""
    program = f"""
exec({cell.format(0)!r}); exec({cell.format(2.0)!r})
on_ray, here = raycl.run({sweep}), raycl.run({sweep}, address="none", store="here")
assert on_ray["status"].to_pylist() == ["done"] * 3, on_ray["error"]
assert on_ray["accuracy_matrix"] == here["accuracy_matrix"]
assert on_ray["accuracy_matrix"][0] == on_ray["accuracy_matrix"][2] != on_ray["accuracy_matrix"][1]
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_two_folders_cannot_share_a_helpers_name(plugin):
    for folder in "ab":
        Path(folder).mkdir()
        plugin("import tools", f"{folder}/mine.py"), plugin(TOOLS, f"{folder}/tools.py")
    with pytest.raises(InputError, match="not the one beside it"):
        ids(SWEEP | {"plugins": ["a/mine.py", "b/mine.py"]})


@pytest.mark.parametrize(
    ("body", "message"),
    [("per_class: int = 1", "sizes raycl's memory"), ('defaults = {"epoch": 2}', "Did you mean 'epochs'")],
)
def test_a_setting_that_would_be_misread_is_refused(plugin, body, message):
    plugin(f'@raycl.method("one")\nclass One(raycl.Method):\n    {body}')
    with pytest.raises(InputError, match=message):
        ids(SWEEP | {"base": BASE | {"method": "one"}})


def test_a_variant_of_a_built_in_starts_from_its_settings(plugin):
    plugin('@raycl.method("one")\nclass One(raycl.method["agem"]):\n    pass')
    mine, agem = load(SWEEP | {"base": {"stream": "permuted-mnist", "method": ["one", "agem"]}}).entries
    assert mine.cell.settings | {"method": "agem"} == agem.cell.settings


def test_a_plug_in_loads_while_the_caller_handles_an_exception(plugin):
    plugin(TWO), plugin(TOOLS, "tools.py")
    try:
        raise FileNotFoundError
    except FileNotFoundError:
        assert ids().keys() == {"one", "two", "er"}
