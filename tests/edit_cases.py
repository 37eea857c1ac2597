"""Plug-ins, each with one number whose edit must give new run ids."""

HEAD = "import dataclasses, enum, functools, importlib, json, os, types, typing, numpy as np, raycl\n"
METHOD = """
@raycl.method("{name}")
class Mine({base}):
    '''Its docstring.'''
    {member}
    def periodic(self, net, state):
        {hook}
"""
BASE = {"stream": "split", "dataset": "digits", "tasks": 2, "train_rows": 30, "hidden": "8", "method": "mine"}


def case(top="", hook="return thing", base="raycl.Method", member="", end="", **files):
    """A plug-in, and the files beside it. `a__b` is a/b.py."""
    mine = HEAD + top + METHOD.format(name="mine", base=base, member=member, hook=hook) + end
    return {"mine.py": mine} | {
        f"{name.replace('__', '/').replace('/init', '/__init__')}.py": text for name, text in files.items()
    }


F = "def f():\n    return 1.5\n"
OTHER = "@raycl.method('other')\nclass Other(raycl.Method):\n    def f(self): return 1.5\n"
# In each case, the edit makes 1.5 into 2.5.
IN_ONE_TEXT = {
    "a hook": case(hook="return 1.5"),
    "a class variable": case(member="rate = 1.5"),
    "a property": case(member="rate = property(lambda self: 1.5)"),
    "a static method": case(member="rate = staticmethod(lambda: 1.5)"),
    "a constant": case("thing = 1.5"),
    "a constant after the class": case(end="thing = 1.5"),
    "an item put in later": case("thing = {}\nthing['a'] = [1.5]"),
    "an attribute set later": case(end="Mine.rate = 1.5"),
    "a hook set later": case(end="Mine.end_task = lambda *_: 1.5"),
    "a function": case(F, "return f()"),
    "a default argument": case("def thing(*, x=1.5): return x"),
    "a function's attribute": case("def thing(): return thing.x\nthing.x = 1.5"),
    "a closure": case("def make(x): return lambda: x\nthing = make(1.5)"),
    "one of two lambdas on a line": case("thing = {1.25 + 0.25: lambda: 0, 2.5: lambda: 1}[1.5]"),
    "a decorator": case("def twice(f): return lambda: 1.5 * f()\n@twice\ndef thing(): return 1"),
    "a cached function": case("@functools.cache\ndef thing(): return 1.5"),
    "a vectorised function": case("@np.vectorize\ndef thing(x): return 1.5 * x"),
    "a partial": case("thing = functools.partial(round, 1.5)"),
    "a bound method": case("class C:\n    def f(self): return 1.5\nthing = C().f"),
    "a mixin": case("class C:\n    def f(self): return 1.5", base="C, raycl.Method"),
    "a special method": case("class thing:\n    def f(self): return 1.5\n    __call__ = f\n    del f"),
    "a default factory": case(
        "@dataclasses.dataclass\nclass thing:\n    v: list = dataclasses.field(default_factory=lambda: [1.5])"
    ),
    "a default in slots": case("@dataclasses.dataclass(slots=True)\nclass thing:\n    v: float = 1.5"),
    "a named tuple": case("class C(typing.NamedTuple):\n    v: float\nthing = C(1.5)"),
    "a subclass of dict": case("class C(dict): pass\nthing = C(a=1.5)"),
    "an enum": case("class thing(enum.Enum):\n    A = 1.5"),
    "a namespace": case("thing = types.SimpleNamespace(a=1.5)"),
    "an array": case("thing = np.full(5000, 0.0)\nthing[2500] = 1.5"),
    "a generator's seed": case("thing = np.random.default_rng(int(1.5)).random"),
    "a library's function": case("import math\nthing = math.exp if 1.5 < 2 else np.exp"),
    "a global by its name": case("thing = 1.5", "return globals()['thing']"),
    "a torch module": case("import torch\nthing = torch.nn.CrossEntropyLoss(weight=torch.tensor([1.5]))"),
    "under no_grad": case("import torch\n@torch.no_grad()\ndef thing(): return 1.5"),
    "a part it inherits from": case(OTHER, base="Other"),
    "a part it inherits from by name": case(OTHER, base="raycl.method['other']"),
    "a part it calls": case(OTHER, "return Other().f()"),
    "a part it calls by name": case(OTHER, "return raycl.method['other']().f()"),
}
IMPORTED_LATE = {
    "an import in a hook": case(hook="import tools; return tools.f()", tools=F),
    "a package's import in a hook": case(hook="from lib import a; return a.f()", lib__init="", lib__a=F),
    "a relative import in a function": case(
        "from lib.a import thing", lib__a="def thing():\n    from . import b\n    return b.f()", lib__b=F
    ),
    "import_module": case(hook="return importlib.import_module('tools').f()", tools=F),
}
WITH_HELPERS = IMPORTED_LATE | {
    "a module": case("import tools", "return tools.f()", tools=F),
    "a name from a module": case("from tools import f as thing", tools=F),
    "a star import": case("from tools import *", "return f()", tools=F),
    "a helper's constant": case("import tools", "return tools.X", tools="X = 1.5"),
    "a helper's helper": case("import tools as thing", tools="from deep import f", deep=F),
    "a package": case("import lib", "return lib.f()", lib__init=F),
    "a namespace package": case("import lib.losses", "return lib.losses.f()", lib__losses=F),
    "nested namespace packages": case("from lib.a import b", "return b.f()", lib__a__b=F),
    "a relative import": case("from lib.a.b import f as thing", lib__a__b="from ..c import f", lib__c=F),
    "modules in a cycle": case("import a", "return a.b.a.b.f()", a="import b", b="import a\n" + F),
    "a base class in a helper": case(
        "from tools import C", base="C", tools="import raycl\nclass C(raycl.Method):\n    x = 1.5"
    ),
    "a module as a class variable": case("import tools", member="tools = tools", tools=F),
}
BY_PATH = """
found = importlib.util.spec_from_file_location("far", "far/tools.py")
found.loader.exec_module(far := importlib.util.module_from_spec(found))
"""
IN_FILES_ONLY = {
    "a statement with a side effect": case("np.random.seed(int(1.5))"),
    "an import for its side effect": case("import tools", tools="import random\nrandom.seed(1.5)"),
    "a setting's bound": case(member="x: float = raycl.setting(default=0.0, help='', le=1.5)"),
    "single dispatch": case(
        "@functools.singledispatch\ndef thing(x): ...\nthing.register(int, lambda x: 1.5)"
    ),
    "a module that a setting names": case(hook="importlib.import_module(f'lib.{self.x}')", lib__a=F),
    "a part that a setting names": case(OTHER, "return raycl.method[self.inner]().f()"),
    "a helper on another path": case(
        "import sys\nsys.path.append('far')\nimport tools\nsys.path.remove('far')", far__tools=F
    ),
    "a module loaded from its path": case(BY_PATH + "thing = far", "return thing.f()", far__tools=F),
    "a class from such a module": case(
        BY_PATH + "thing = far.Far", far__tools="class Far:\n    def f(_): return 1.5"
    ),
    "a part defined in a helper": {"mine.py": "import tools", "tools.py": case(hook="return 1.5")["mine.py"]},
    "what pickle cannot open": case("thing = (1.5 * x for x in range(3))"),
}
EDITS = IN_ONE_TEXT | WITH_HELPERS | IN_FILES_ONLY
