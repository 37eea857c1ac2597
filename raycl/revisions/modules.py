"""The user's own modules: where they are, and what their text was when they ran."""

import importlib.util
import sys
import sysconfig
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, NamedTuple

Namespace = dict[str, Any]  # a module's globals

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


class Module(NamedTuple):
    name: str
    file: Path
    text: bytes

    @classmethod
    def of(cls, namespace: Namespace) -> "Module":
        """Python keeps no source, so the file is read once for each import, and later edits are not seen."""
        file, spec = Path(namespace["__file__"]), namespace.get("__spec__")
        if "__source__" not in namespace or namespace["__source__"][0] is not spec:
            namespace["__source__"] = spec, file.read_bytes() if file.is_file() else b""
        return cls(namespace["__name__"], file, namespace["__source__"][1])

    @property
    def package(self) -> str:
        return self.name if self.file.stem == "__init__" else self.name.rpartition(".")[0]

    @property
    def root(self) -> Path:
        """The folder that it is imported from."""
        return self.file.absolute().parents[len(self.package.split(".")) if self.package else 0]


def places(name: str, folder: Path | None = None) -> list[str]:
    """The file of a top-level module or the folders of a package, without importing it."""
    if name in sys.modules:
        namespace = getattr(sys.modules[name], "__dict__", {})
        return [*(namespace.get("__path__") or filter(None, [namespace.get("__file__")]))]
    spec = importlib.util.find_spec(name) or PathFinder.find_spec(name, [str(folder)] if folder else [])
    if not spec:
        return []
    return [*(spec.submodule_search_locations or ([str(spec.origin)] if spec.has_location else []))]


def is_own(name: str, folder: Path | None = None) -> bool:
    """Whether a module is the user's, and not an installed library or raycl."""
    top = name.partition(".")[0]
    return top == "__main__" or (top not in ("", "raycl") and any(map(is_users, places(top, folder))))


def is_users(place: str) -> bool:
    path = Path(place)
    return not (path.is_relative_to(_STANDARD_LIBRARY) or {"site-packages", "dist-packages"} & {*path.parts})


def find(name: str, folder: Path) -> Module | None:
    """A module as it was imported, or else as it would be. A namespace package has no text."""
    if getattr(sys.modules.get(name), "__file__", None):
        return Module.of(vars(sys.modules[name]))
    top, *rest = name.split(".")
    for path in (Path(place, *rest) for place in places(top, folder)):
        for file in (path / "__init__.py", path.with_suffix(".py")):
            if file.is_file():
                return Module(name, file, file.read_bytes())
    return None
