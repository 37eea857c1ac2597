"""A digest of a user's class and of all their own code and values that it reaches.

It is a plug-in's revision. It follows names and not files, so it is the same for a file, a script and a
notebook, and editing one method leaves the runs of the others alone. Comments, docstrings and layout are not
in it, and installed libraries enter only by name.
"""

import ast
import copyreg
import dataclasses
import dis
import functools
import hashlib
import importlib.util
import json
import linecache
import site
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType, NoneType
from typing import Any

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
# Wrappers that pickle cannot open, or saves by name alone.
_WRAPPERS: dict[type, str] = {
    property: "fget",
    functools.cached_property: "func",
    **dict.fromkeys((staticmethod, classmethod, type(functools.cache(id))), "__wrapped__"),
}
# A dataclass's own methods, which differ between versions of Python.
_GENERATED = {"__init__", "__repr__", "__eq__", "__hash__", "__setattr__", "__delattr__", "__replace__"}


class Fingerprint:
    def __init__(self, cls: type) -> None:
        self.modules: set[str] = set()  # the user's own, which a worker may not have
        self._package = cls.__module__.partition(".")[0]
        self._seen: dict[int, tuple[int, object]] = {}  # holding each object keeps its id its own
        self._opaque = False
        parts = [self._of(cls)]
        if self._opaque:
            parts += sorted(_module_text(sys.modules[name]) for name in self.modules)
        self.digest = hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:20]

    def _is_own(self, name: str | None) -> bool:
        package = (name or "").partition(".")[0]
        module = sys.modules.get(name or "")
        own = package in (self._package, "__main__") or _is_users(package, getattr(module, "__file__", None))
        if own and name and module:
            self.modules.add(name)
        return own

    def _of(self, value: Any) -> Any:
        kind = type(value)
        if kind in (bool, int, float, str, NoneType):
            return value
        if kind in (list, tuple, set, frozenset):
            return [self._of(item) for item in (value if kind in (list, tuple) else sorted(value, key=repr))]
        if id(value) in self._seen:
            return ["seen", self._seen[id(value)][0]]
        self._seen[id(value)] = len(self._seen), value
        if kind in (dict, MappingProxyType):
            return self._of(list(value.items()))
        if isinstance(value, ModuleType):
            public = {name: member for name, member in vars(value).items() if not name.startswith("__")}
            return self._of(public) if self._is_own(value.__name__) else value.__name__
        if isinstance(value, type):
            return self._class(value)
        return self._function(value) if kind is FunctionType else self._object(value)

    def _class(self, cls: type) -> Any:
        if not self._is_own(cls.__module__):
            return [cls.__qualname__, self._of(getattr(cls, "revision", None))]
        ignored = {"revision", "_abc_impl", *(_GENERATED if dataclasses.is_dataclass(cls) else ())}
        members = {
            key: member
            for key, member in vars(cls).items()
            if key not in ignored and (not key.startswith("__") or isinstance(member, FunctionType))
        }
        return self._of([cls.__bases__, sorted(members.items())])

    def _function(self, function: FunctionType) -> Any:
        if not self._is_own(function.__globals__.get("__name__")):
            return [function.__qualname__, self._of(getattr(function, "__wrapped__", None))]
        text, names, imports = _read(function.__code__)
        used = {name: function.__globals__[name] for name in names if name in function.__globals__}
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        defaults = function.__defaults__, function.__kwdefaults__
        return [text, self._of([used, cells, defaults]), [_imported_text(name) for name in imports]]

    def _object(self, value: Any) -> Any:
        """What pickle would save of it."""
        kind = type(value)
        if kind is bytes or (kind.__module__.startswith(("numpy", "torch")) and hasattr(value, "tolist")):
            return hashlib.sha256(value if kind is bytes else repr(value.tolist()).encode()).hexdigest()
        if kind in _WRAPPERS:
            return self._of(getattr(value, _WRAPPERS[kind]))
        try:
            reduced = (
                copyreg.dispatch_table[kind](value)
                if kind in copyreg.dispatch_table
                else value.__reduce_ex__(4)
            )
        except Exception:  # it cannot be looked into, as with TorchScript: any edit may have changed it
            self._opaque = True
            return kind.__qualname__
        if isinstance(reduced, str):
            return reduced
        return self._of([kind, *(list(part) if isinstance(part, Iterator) else part for part in reduced)])


def _is_users(package: str, file: str | None) -> bool:
    return (
        package != "raycl"
        and file is not None
        and Path(file).is_absolute()
        and not file.startswith(_INSTALLED)
    )


def _module_text(module: ModuleType) -> str:
    return "".join(linecache.getlines(getattr(module, "__file__", None) or ""))


def _imported_text(name: str) -> str:
    """For a module that a function imports only when it runs."""
    package = name.partition(".")[0]
    spec = importlib.util.find_spec(package) if package not in ("", "__main__") else None
    if not (spec and spec.origin and _is_users(package, spec.origin)):
        return name
    origin = Path(spec.origin)
    files = sorted(origin.parent.rglob("*.py")) if spec.submodule_search_locations else [origin]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


@functools.cache
def _read(code: CodeType) -> tuple[str, list[str], list[str]]:
    """A function's text, the global names that it reads, and the modules that it imports."""
    steps = [step for part in _nested(code) for step in dis.get_instructions(part)]
    names, imports = (
        sorted({step.argval for step in steps if step.opname in kinds})
        for kinds in (("LOAD_GLOBAL", "LOAD_NAME"), ("IMPORT_NAME",))
    )
    # Bytecode differs between versions of Python. It stands in only where the source is gone, or has been
    # edited since it was loaded: an id must describe the code that runs.
    text = _sources("".join(linecache.getlines(code.co_filename))).get(code)
    return text or repr([(step.opname, _argument(step.argval)) for step in steps]), names, imports


def _argument(value: object) -> object:
    return (
        "code"
        if isinstance(value, CodeType)
        else sorted(map(repr, value))
        if isinstance(value, frozenset)
        else value
    )


@functools.lru_cache(maxsize=64)
def _sources(text: str) -> dict[CodeType, str]:
    """The tidied source of each function in a file, by its compiled code."""
    try:
        tree = ast.parse(text)
        codes = list(_nested(compile(tree, "", "exec", dont_inherit=True)))
    except SyntaxError:
        return {}
    by_line: dict[int, str] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            if isinstance(node, ast.FunctionDef) and ast.get_docstring(node) is not None:
                node.body = node.body[1:] or [ast.Pass()]
            line = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            by_line[line] = by_line.get(line, "") + ast.unparse(node)
    return {code: by_line[code.co_firstlineno] for code in codes[1:] if code.co_firstlineno in by_line}
