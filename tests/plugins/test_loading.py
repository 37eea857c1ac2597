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


@pytest.mark.parametrize(
    ("before", "after", "rerun"),
    [
        ("return scaled(", "return 3 * scaled(", {"one"}),
        ("SCALE = 2.0", "SCALE = 3.0", {"one"}),
        ("SCALE * loss", "SCALE + loss", {"one"}),
        ("return 0.5", "return 0.6", {"two"}),
        ("Its docstring.", "Another.", set()),
        ("    return SCALE * loss", '    """Doc."""\n    # why\n    return (SCALE  *  loss)\n', set()),
        ("\n", "\r\n", set()),
    ],
)
def test_an_edit_reruns_its_cells_and_no_others(plugin, before, after, rerun):
    plugin(TWO), plugin(TOOLS, "tools.py")
    old = ids()
    plugin(TWO.replace(before, after)), plugin(TOOLS.replace(before, after), "tools.py")
    assert {name for name, new in ids().items() if new != old[name]} == rerun


def test_ids_are_the_same_in_another_folder_and_process(plugin):
    path, tools = plugin(TWO), plugin(TOOLS, "tools.py")
    here = ids()
    assert plugins.files(path) == [path, tools]
    Path("elsewhere").mkdir()
    for file in (path, tools):
        file.rename(Path("elsewhere") / file.name)
    program = f"from raycl.sweep import load; print([e.cell.id for e in load({SWEEP}).entries])"
    found = subprocess.run([sys.executable, "-c", program], cwd="elsewhere", capture_output=True, text=True)
    assert found.stdout.strip() == str(list(here.values()))


def test_running_a_plugin_does_not_change_its_ids(plugin):
    (
        plugin(TWO.replace("    return SCALE", "    calls.append(1)\n    return SCALE") + "calls = []"),
        plugin(TOOLS, "tools.py"),
    )
    before = ids()
    assert raycl.run(SWEEP, address="none", progress=False)["status"].to_pylist() == ["done"] * 3
    assert ids() == before


def test_an_id_describes_the_code_that_runs_and_not_a_later_edit(plugin):
    """A module imported in a notebook stays as it was when its file is edited."""
    plugin(TWO), plugin(TOOLS, "tools.py")
    sweep = {"base": SWEEP["base"]}
    program = "import mine, pathlib; from raycl.sweep import load; {}; print(load({}).entries[0].cell.id)"
    edit = "file = pathlib.Path('mine.py'); file.write_text(file.read_text().replace('SCALE * loss', 'loss'))"
    stale, fresh = (
        subprocess.run(
            [sys.executable, "-B", "-c", program.format(step, sweep)], capture_output=True, check=True
        ).stdout
        for step in (edit, "pass")
    )
    assert stale != fresh


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("import no_such_library", "mine.py:3: ModuleNotFoundError: No module named 'no_such_library'"),
        ("def broken(:", "mine.py:3: SyntaxError"),
        ("raise SystemExit(3)", "mine.py:3: SystemExit"),
        (
            '@raycl.method("A-GEM")\nclass Mine(raycl.Method): pass',
            "mine.py:3: the method name 'A-GEM' is in use by raycl",
        ),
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
    plugin(TWO, "code/mine.py"), plugin(TOOLS, "code/tools.py")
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


REACHED = {
    "slots": "@dataclasses.dataclass(slots=True)\nclass C:\n    v: float\nthing = C(1.5)",
    "script": "@torch.jit.script\ndef thing(x):\n    return 1.5 * x",
    "vectorize": "@np.vectorize\ndef thing(x):\n    return 1.5 * x",
    "cached": "@functools.cache\ndef thing():\n    return 1.5",
    "partial": "thing = functools.partial(F.dropout, p=1 / 1.5)",
    "tuple": "class C(typing.NamedTuple):\n    v: int\n    def f(self): return 1.5\nthing = C(1)",
    "dict": "class C(dict):\n    def f(self): return 1.5\nthing = C()",
    "enum": "class C(enum.IntEnum):\n    A = 1\n    def f(self): return 1.5\nthing = C.A",
    "dunder": "@dataclasses.dataclass\nclass thing:\n    def __getitem__(self, i): return 1.5",
    "generator": "thing = np.random.default_rng(int(1.5)).random",
    "module": "thing = torch.nn.CrossEntropyLoss(weight=torch.tensor([1.5]))",
    "bound": "class C:\n    def f(self): return 1.5\nthing = C().f",
}


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("kind", REACHED)
def test_whatever_a_method_reaches_is_in_its_id(plugin, kind):
    method = (
        '@raycl.method("one")\nclass One(raycl.Method):\n    def periodic(self, net, state): return thing'
    )
    text = f"import dataclasses, enum, functools, typing\n{REACHED[kind]}\n{method}"
    found = []
    for version in (text, text + "\n" * (kind != "script"), text.replace("1.5", "2.5")):
        plugins.unload(plugin(version))
        found.append(ids(SWEEP | {"base": BASE | {"method": "one"}})["one"])
    assert found[0] == found[1] != found[2]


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
