"""Loading a user's file of methods, writers, networks and streams."""

import ast
import importlib
import linecache
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from raycl.component import Registry
from raycl.errors import InputError
from raycl.hashing import digest


@dataclass(frozen=True)
class _Loaded:
    modules: list[str]
    sources: dict[Path, bytes]  # the plug-in's file, then the files beside it that it imports

    @property
    def current(self) -> bool:
        return all(file.exists() and file.read_bytes() == source for file, source in self.sources.items())


_loaded: dict[Path, _Loaded] = {}


def load(path: Path) -> None:
    """Run a plug-in, unless it has run here as it now stands. It may import the files beside it."""
    path = path.expanduser().resolve()
    if path in _loaded and _loaded[path].current:
        return
    unload(path)
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    module = ModuleType(f"raycl_plugin_{digest(str(path))}")
    module.__file__ = str(path)
    before = set(sys.modules)
    sys.modules[module.__name__] = module
    failed = True
    try:
        _execute(source, path, module)
        _refuse_namesakes(source, path)
        failed = False
    finally:
        # What other plug-ins in this folder have imported, this one may use without importing it anew.
        shared = [
            name
            for other, loaded in _loaded.items()
            if other.parent == path.parent
            for name in loaded.modules[1:]
        ]
        names = [
            module.__name__,
            *(n for n in [*shared, *sys.modules.keys() - before] if _is_beside(n, path)),
        ]
        files = [Path(str(sys.modules[name].__file__)) for name in names]
        _loaded[path] = _Loaded(names, {file: file.read_bytes() for file in files} | {path: source})
        if failed:
            unload(path)
    # Fixed now, so that running it, which may change its globals, does not change its runs' ids.
    for part in Registry.added_by(str(path)):
        part.revision = part.revision


def files(path: Path) -> list[Path]:
    """A loaded plug-in's file, and the files beside it that it imports."""
    return list(_loaded[path].sources)


def unload(path: Path) -> None:
    if loaded := _loaded.pop(path, None):
        for name in loaded.modules:
            sys.modules.pop(name, None)
        for file in loaded.sources:
            Registry.forget(str(file))


def place(error: BaseException, file: Path) -> str:
    """`file:line`, for the last line of a file that an error passed through."""
    lines = [
        frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)
    ]
    line = lines[-1] if lines else error.lineno if isinstance(error, SyntaxError) else None
    return f"{file.name}:{line}" if line else file.name


def _execute(source: bytes, path: Path, module: ModuleType) -> None:
    sys.path.append(str(path.parent))
    importlib.invalidate_caches()
    linecache.checkcache()
    # Cached bytecode is matched to its source only to the second, and could miss a quick edit.
    writes, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        cause = error.msg if isinstance(error, SyntaxError) else error
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        raise InputError(f"{place(error, path)}: {kind}{cause}") from None
    finally:
        sys.path.remove(str(path.parent))
        sys.dont_write_bytecode = writes


def _refuse_namesakes(source: bytes, path: Path) -> None:
    """Python keeps one module a name, so a second folder's `utils` would silently be the first one's."""
    for node in ast.walk(ast.parse(source)):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for name in [node.module or ""] if isinstance(node, ast.ImportFrom) else names:
            top = name.partition(".")[0]
            beside = (path.parent / f"{top}.py").exists() or (path.parent / top / "__init__.py").exists()
            used = getattr(sys.modules.get(top), "__file__", None)
            if beside and used and top != "raycl" and not _is_beside(top, path):
                raise InputError(
                    f"{path.name}: `import {top}` gives {used}, not the one beside it. Rename one"
                )


def _is_beside(name: str, path: Path) -> bool:
    """Whether a module was found by its name in the plug-in's folder, and not in an environment below it."""
    file = getattr(sys.modules.get(name), "__file__", None)
    own = path.parent.joinpath(*name.split("."))
    return not name.startswith("raycl.") and file in (f"{own}.py", str(own / "__init__.py"))
