"""What a class holds in memory, as far as source files cannot tell it.

A notebook has no file. A global may come from the environment, from a file of settings or from a script.
And a module may have been imported before its file was edited.
"""

import ast
import copyreg
import dis
import enum
import functools
import inspect
import linecache
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePath
from types import CellType, CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

from raycl.errors import InputError
from raycl.hashing import digest
from raycl.revisions.modules import Module, Namespace, is_own, is_users, places
from raycl.revisions.syntax import absolute, parse, plain, with_parents

# A line that sets a global to something new in every process. In a module, that line stands for the value.
_RESTLESS = re.compile(
    rb"^(\w+) *(?::.*)?= *[\w.(]*\b(?:getLogger\(|strftime\(|(?:time|time_ns|perf_counter|monotonic|now|today"
    rb"|getpid|gethostname|getcwd|cwd|mkdtemp|uuid4|default_rng|Random|RandomState)\(\))",
    re.MULTILINE,
)
# Wrappers that pickle cannot open, or saves by name alone.
_WRAPPERS: dict[type, str] = {
    property: "fget",
    functools.cached_property: "func",
    **dict.fromkeys((staticmethod, classmethod, type(functools.cache(id))), "__wrapped__"),
}


class Values:
    def __init__(self, part: type, registries: Mapping[str, Mapping[str, type]]) -> None:
        self.namespaces: dict[str, Namespace] = {}  # of the user's modules that it met
        self.classes: set[type] = set()  # the user's
        self.imports: set[str] = set()  # made inside functions
        self.libraries: set[str] = set()  # the modules that it met which are not the user's
        self.opaque: list[object] = []  # what could not be looked into
        self._registries, self._package = registries, part.__module__.partition(".")[0]
        home = getattr(sys.modules.get(part.__module__), "__dict__", {})
        self._home = Module.of(home) if home.get("__file__") else None
        self._seen: dict[int, tuple[object, str]] = {}  # holding each object keeps its id its own
        self.by_path: set[str] = set()  # the user's modules that were loaded from a path, and have no import
        self._changes_path = False
        self.digest = self._of(part)
        root = self._home and self._home.root
        if self._changes_path and (
            lost := sorted(n for n in self.imports if "." not in n and not places(n, root))
        ):
            raise InputError(
                f"{part.__name__} changes sys.path as it runs, so raycl cannot find {lost[0]} and would "
                "miss an edit to it. Change sys.path at the top of the file"
            )

    def is_own(self, name: str) -> bool:
        """A part's own package counts even if it is installed."""
        if name in self.by_path or name.partition(".")[0] == self._package:
            return True
        if is_own(name, self._home and self._home.root):
            return True
        self.libraries.add(name)
        return False

    def _owns(self, namespace: Namespace) -> bool:
        name, file = namespace.get("__name__", ""), namespace.get("__file__")
        if name not in sys.modules and file and Path(file).is_file() and is_users(file):
            self.by_path.add(name)
        return self.is_own(name)

    def _of(self, value: Any) -> Any:
        if isinstance(value, PurePath) or type(value) is str:
            return self._portable(str(value))
        if value is None or type(value) in (bool, int, float):
            return value
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "itself"
            self._seen[id(value)] = value, digest(self._opened(value))
        return self._seen[id(value)][1]

    def _portable(self, text: str) -> str:
        """A path that the code works out from its own place moves with it."""
        if not (self._home and text.startswith(os.sep)):
            return text
        files = (Module.of(space).text for space in self.namespaces.values() if space.get("__file__"))
        written_out = any(os.fsencode(text) in file for file in files)
        return text if written_out else os.path.relpath(text, self._home.root)

    def _opened(self, value: Any) -> Any:
        kind = type(value)
        if kind in (list, tuple, dict, MappingProxyType):
            return [kind.__name__, *map(self._of, value.items() if isinstance(value, Mapping) else value)]
        if kind in (set, frozenset):
            return sorted(str(self._of(item)) for item in sorted(value, key=repr))
        if kind is bytes or (kind.__module__.startswith(("numpy", "torch")) and hasattr(kind, "tolist")):
            return value.hex() if kind is bytes else repr([value.dtype, value.tolist()])
        if kind is FunctionType:
            return self._function(value)
        if kind is MethodType or kind in _WRAPPERS:
            return self._of(
                [getattr(value, _WRAPPERS.get(kind, "__func__")), getattr(value, "__self__", None)]
            )
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, ModuleType):
            names = [name for name, member in vars(value).items() if not isinstance(member, ModuleType)]
            return self._globals(vars(value), names, ()) if self._owns(vars(value)) else value.__name__
        return self._of([kind, value.value]) if isinstance(value, enum.Enum) else self._object(value)

    def _object(self, value: Any) -> Any:
        """What pickle would save of it. A library's own object, such as `os.environ`, is only named."""
        kind = type(value)
        if not self.is_own(kind.__module__):
            library = getattr(sys.modules.get(kind.__module__), "__dict__", {})
            if name := next((name for name, member in library.items() if member is value), None):
                return [kind.__module__, name]
        try:
            reduce: Any = copyreg.dispatch_table.get(kind)
            saved = reduce(value) if reduce else value.__reduce_ex__(4)
        except Exception:
            self.opaque.append(value)
            return kind.__qualname__
        if isinstance(saved, str):
            return [getattr(value, "__module__", None), saved]
        return self._of([kind, *(list(part) if isinstance(part, Iterator) else part for part in saved[1:])])

    def _class(self, cls: type) -> Any:
        if cls.__module__ not in sys.modules:
            for function in [member for member in vars(cls).values() if isinstance(member, FunctionType)]:
                self._owns(function.__globals__)
        if not self.is_own(cls.__module__):
            return [_library(cls.__module__), cls.__qualname__, str(getattr(cls, "revision", ""))]
        self.classes.add(cls)
        self._globals(getattr(sys.modules.get(cls.__module__), "__dict__", {}), (), ())
        members = {
            name: member for name, member in sorted(vars(cls).items()) if self._is_written(name, member)
        }
        declared = inspect.get_annotations(cls)
        fields = [
            field for name, field in getattr(cls, "__dataclass_fields__", {}).items() if name in declared
        ]
        return self._of([cls.__bases__, members, [(f.name, f.default, f.default_factory) for f in fields]])

    def _is_written(self, name: str, member: Any) -> bool:
        """Whether a class's member is its author's. What Python adds differs between its versions."""
        if not (name.startswith("_") and name.endswith("_")):
            return name not in ("revision", "_abc_impl")
        function = inspect.unwrap(member) if callable(member) else None
        return (
            isinstance(function, FunctionType)
            and self.is_own(function.__globals__["__name__"])
            and not re.search("__create_fn__|__annotate", function.__code__.co_qualname)
        )

    def _function(self, function: FunctionType) -> Any:
        namespace, code = function.__globals__, function.__code__
        cells = [cell.cell_contents for cell in function.__closure__ or () if cell != CellType()]
        module = namespace.get("__name__", "")
        if module in sys.modules and not self.is_own(module):
            return [
                _library(module),
                code.co_qualname,
                self._of(vars(function).get("__wrapped__", cells)),
            ]
        steps = [step for inner in _nested(code) for step in dis.get_instructions(inner)]
        words = sorted({step.argval for step in steps if isinstance(step.argval, str)})
        names = sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
        self._changes_path |= {"sys", "path"} <= {*words} and bool({"insert", "append", "extend"} & {*words})
        if {"globals", "eval"} & {*names}:
            names = re.findall(r"\w+", " ".join(words))
        imported = [self._imported(*statement, namespace, words) for statement in _imports(steps)]
        parts = [
            found[word]
            for kind, found in self._registries.items()
            if kind in words
            for word in words
            if word in found
        ]
        held = [cells, function.__defaults__, function.__kwdefaults__, vars(function), parts]
        return [_text(code, namespace), self._globals(namespace, names, words), imported, self._of(held)]

    def _globals(self, namespace: Namespace, names: Iterable[str], words: Iterable[str]) -> Any:
        """The values of some names. Of a module among them, the members that `words` name, or else all."""
        module = namespace.get("__name__", "")
        self.namespaces[module] = namespace
        in_file = module != "__main__" and namespace.get("__file__")
        restless = _RESTLESS.findall(Module.of(namespace).text) if in_file else []
        found = {}
        for name in names:
            if name in namespace and not name.startswith("__") and name.encode() not in restless:
                value, others = namespace[name], [word for word in words if word != name]
                is_module = isinstance(value, ModuleType) and self._owns(vars(value))
                found[name] = (is_module and self._globals(value.__dict__, others, others)) or self._of(value)
        return found

    def _imported(self, name: str, members: Any, level: int, namespace: Namespace, words: list[str]) -> Any:
        """A module that a function imports is imported now, so that a later edit cannot reach the run."""
        full = absolute("." * level + name, namespace.get("__package__") or "")
        self.imports.update(with_parents(full), (f"{full}.{member}" for member in members or ()))
        with suppress(Exception):  # if a run needs the module, it will fail with the cause
            if self.is_own(full):
                module = __import__(name, namespace, None, members, level)
                return self._globals(vars(module), words, words)
        return None


def _library(module: str) -> str:
    """Versions of a library move names between its modules, and in and out of its compiled twin."""
    return module.partition(".")[0].lstrip("_")


def _imports(steps: list[dis.Instruction]) -> Iterator[tuple[str, Any, int]]:
    """The module, members and level of each import. `import_module` may be given any of the strings."""
    by_call = any(step.argval in ("import_module", "__import__") for step in steps)
    for at, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            level, members = [other.argval for other in steps[:at] if other.opname != "EXTENDED_ARG"][-2:]
            yield step.argval, members, level
        elif by_call and step.opname == "LOAD_CONST" and isinstance(step.argval, str):
            yield step.argval, ("__name__",), 0


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _text(code: CodeType, namespace: Namespace) -> str:
    """A function's source, if that compiles to the code that runs. Otherwise its bytecode stands in."""
    in_file = code.co_filename == namespace.get("__file__")
    text = Module.of(namespace).text if in_file else "".join(linecache.getlines(code.co_filename))
    if source := _functions(text).get(code):
        return source
    steps = (step for inner in _nested(code) for step in dis.get_instructions(inner) if step.opname != "NOP")
    return repr([code.co_varnames, *((step.opname, _argument(step.argval)) for step in steps)])


def _argument(value: object) -> object:
    return sorted(map(repr, value)) if isinstance(value, frozenset) else getattr(value, "co_name", value)


@functools.lru_cache(maxsize=256)
def _functions(text: bytes | str) -> dict[CodeType, str]:
    """A digest of each function in a text, by its compiled code."""
    tree, found = parse(text), {}
    nodes = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda)]
    with suppress(SyntaxError):  # a notebook's cell may `await`
        codes = list(_nested(compile(tree, "", "exec", dont_inherit=True)))[1:]
        for code in codes:
            line = code.co_firstlineno
            here = [node for node in nodes if line == [*getattr(node, "decorator_list", ()), node][0].lineno]
            twins = [
                other for other in codes if (other.co_firstlineno, other.co_name) == (line, code.co_name)
            ]
            found[code] = digest([plain(here), twins.index(code)]) if here else ""
    return found
