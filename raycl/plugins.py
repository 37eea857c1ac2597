"""Loading a user's file of methods, writers, networks and streams."""

import importlib
import linecache
import sys
import threading
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from raycl.component import Registry
from raycl.errors import InputError
from raycl.hashing import digest
from raycl.revisions.modules import find, is_own
from raycl.revisions.plugin import LOADED, reached
from raycl.revisions.syntax import imports, parse, with_parents


@dataclass(frozen=True)
class _Loaded:
    modules: set[str]  # those that loading it, or another plug-in, has imported
    sources: dict[Path, bytes]  # the plug-in's file, then the user's other files that it can import

    @property
    def current(self) -> bool:
        return all(file.exists() and file.read_bytes() == source for file, source in self.sources.items())


_loaded: dict[Path, _Loaded] = {}
_lock = threading.RLock()


def load(path: Path) -> None:
    """Run a plug-in, unless it has run here as it now stands. It may import the files beside it."""
    path = path.expanduser().resolve()
    with _lock:
        if not (path in _loaded and _loaded[path].current):
            _load(path)


def _load(path: Path) -> None:
    # All at once, or this one might import a helper that another has left in memory.
    for stale in [other for other, loaded in _loaded.items() if not loaded.current]:
        unload(stale)
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    module = ModuleType(LOADED + digest(str(path)))
    vars(module).update(__file__=str(path), __source__=(None, source))
    callers = sys.modules.keys() - {name for loaded in _loaded.values() for name in loaded.modules}
    before = set(sys.modules)
    sys.modules[module.__name__] = module
    with _importing_from(path.parent):
        try:
            _execute(source, path, module)
            _refuse_namesakes(source, path)
            by_path = _fix_revisions(sys.modules.keys() - before, callers)
        except BaseException:
            _forget(_own(sys.modules.keys() - before))
            raise
        new = _own(sys.modules.keys() - before) - {module.__name__}
        start = [find(name, path.parent) for name in [module.__name__, *sorted(new)]]
        found = reached(filter(None, start), is_own)
    names = {parent for each in found for parent in with_parents(each.name)} - callers
    _loaded[path] = _Loaded(names, {each.file: each.text for each in found if each.name in names} | by_path)


def files(path: Path) -> list[Path]:
    """A loaded plug-in's file, and the files in its folder that it can import."""
    return [file for file in _loaded[path].sources if file.is_relative_to(path.parent)]


def foreign_modules(paths: Collection[Path]) -> frozenset[str]:
    """The modules that only plug-ins other than these have loaded."""
    with _lock:
        own = {name for path in paths for name in _loaded[path.expanduser().resolve()].modules}
        return frozenset(name for loaded in _loaded.values() for name in loaded.modules) - own


def unload(path: Path) -> None:
    if loaded := _loaded.pop(path, None):
        _forget(loaded.modules.difference(*(other.modules for other in _loaded.values())))


def place(error: BaseException, file: Path) -> str:
    """`file:line`, for the last line of a file that an error passed through."""
    lines = [
        frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)
    ]
    line = lines[-1] if lines else error.lineno if isinstance(error, SyntaxError) else None
    return f"{file.name}:{line}" if line else file.name


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    sys.path.append(str(folder))
    importlib.invalidate_caches()
    linecache.checkcache()
    # Cached bytecode is matched to its source only to the second, and could miss a quick edit.
    writes, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = writes


def _execute(source: bytes, path: Path, module: ModuleType) -> None:
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        cause = error.msg if isinstance(error, SyntaxError) else error
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        raise InputError(f"{place(error, path)}: {kind}{cause}") from None


def _fix_revisions(modules: set[str], callers: set[str]) -> dict[Path, bytes]:
    """Running a part may change its globals, but must not change its ids.

    A part that uses a module which the caller has imported is left open: the caller may yet change that one.
    The result is the text of each file that a part has from loading it by its path.
    """
    by_path: dict[Path, bytes] = {}
    for part in [part for part in Registry.parts() if part.__module__ in modules and not part.is_built_in()]:
        found = part.fingerprint()
        if not found.modules & callers:
            part.revision = found.digest
        by_path |= found.sources
    return by_path


def _own(modules: set[str]) -> set[str]:
    """Those that are what their name says. Some libraries put their modules under other names too."""
    return {name for name in modules if getattr(sys.modules[name], "__name__", "") == name and is_own(name)}


def _forget(modules: set[str]) -> None:
    for name in modules & sys.modules.keys():
        Registry.forget(name)
        del sys.modules[name]
        package, _, member = name.rpartition(".")
        if package in sys.modules.keys() - modules:  # or `from package import member` would still find it
            vars(sys.modules[package]).pop(member, None)


def _refuse_namesakes(source: bytes, path: Path) -> None:
    """Python keeps one module a name, so a second folder's `utils` would silently be the first one's."""
    for name in {name.partition(".")[0] for name in imports(parse(source), "")} - {"raycl"}:
        own = path.parent / name
        beside = [file.resolve() for file in (own.with_suffix(".py"), own / "__init__.py") if file.exists()]
        used = getattr(sys.modules.get(name), "__file__", None)
        if beside and used and Path(used).resolve() not in beside:
            raise InputError(f"{path.name}: `import {name}` gives {used}, not the one beside it. Rename one")
