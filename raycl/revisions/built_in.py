"""Edits to raycl's own code.

listed.json holds a digest of each module that can change a result, as it was when the golden tests last
passed. A module that is as listed adds nothing to an id, so a release that only refactors keeps its ids. Any
other enters the ids of the runs that use it.
"""

import ast
import functools
import hashlib
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from raycl.errors import InputError
from raycl.hashing import digest
from raycl.revisions.syntax import absolute, imports, parse, plain, with_parents

LIST = Path(__file__).with_name("listed.json")


def _files(package: Path) -> Iterator[tuple[str, Path]]:
    """By module name. The package's own `__init__` is left out: it holds the version, and names for users."""
    for file in package.rglob("*.py"):
        parts = [
            part.removesuffix(".py") for part in file.parts[len(package.parts) :] if part != "__init__.py"
        ]
        if parts and all(map(str.isidentifier, parts)):  # not an editor's copy
            yield ".".join(["raycl", *parts]), file


_FILES = dict(_files(Path(__file__).parents[1]))
# Read once, as raycl is imported: an id describes the code that runs, and not a later edit.
_TEXTS = {name: file.read_bytes() for name, file in _FILES.items()}

# With what they import, the code that every run uses.
SHARED = frozenset(name for name in _FILES if name.split(".")[1] in ("engine", "data"))


class Entry(NamedTuple):
    code: str  # a digest that leaves out comments, docstrings and layout
    # These spare parsing a file whose bytes are the listed ones.
    checksum: str
    imports: list[str]


LISTED = {name: Entry(*entry) for name, entry in json.loads(LIST.read_bytes()).items()}


def revised(number: int, modules: frozenset[str]) -> int | str:
    """A revision as it enters ids: its number, and a digest of any edits to its modules."""
    return f"{number}+{digest(found)}" if (found := edits(modules)) else number


@functools.cache
def edits(modules: frozenset[str]) -> dict[str, str]:
    """The digests, among some modules and all that they import, that are not the listed ones."""
    found = entries(modules).items()
    return {name: now.code for name, now in found if name not in LISTED or now.code != LISTED[name].code}


@functools.cache
def code(modules: frozenset[str]) -> str:
    """A digest of some modules and all that they import."""
    return digest({name: entry.code for name, entry in entries(modules).items()})


def entries(modules: Iterable[str]) -> dict[str, Entry]:
    """Of some modules, and all of raycl's that they import."""
    found: dict[str, Entry] = {}
    waiting = set(modules)
    while waiting := (waiting & _TEXTS.keys()) - found.keys():
        name = waiting.pop()
        found[name] = _entry(name, _TEXTS[name])
        waiting.update(found[name].imports)
    return found


def write_list(modules: Iterable[str]) -> None:
    lines = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in sorted(entries(modules).items()))
    LIST.write_text("{\n" + ",\n".join(lines) + "\n}\n")


@functools.cache
def _entry(name: str, text: bytes) -> Entry:
    checksum = hashlib.sha256(text.replace(b"\r\n", b"\n")).hexdigest()[:20]
    if name in LISTED and LISTED[name].checksum == checksum:
        return LISTED[name]
    package = name if _FILES[name].stem == "__init__" else name.rpartition(".")[0]
    tree = parse(text)
    tree.body = [node for node in tree.body if not _registers(node, name, package)]
    imported = {parent for each in [package, *imports(tree, package)] for parent in with_parents(each)}
    return Entry(digest(plain(tree)), checksum, sorted(imported & _FILES.keys() - {name}))


def _registers(node: ast.stmt, name: str, package: str) -> bool:
    """A package imports its own modules so that their parts register. That does not make them shared."""
    return (
        isinstance(node, ast.ImportFrom) and absolute("." * node.level + (node.module or ""), package) == name
    )


class _RefuseLaterEdits:
    """Much of raycl is imported only when a run starts, and by then the run has its id."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name in _TEXTS and (name in LISTED or name in SHARED) and _FILES[name].exists():
            now, then = _entry(name, _FILES[name].read_bytes()), _entry(name, _TEXTS[name])
            if now.code != then.code:
                raise InputError(
                    f"{_FILES[name]} has been edited since raycl was imported. Start Python again"
                )


sys.meta_path.insert(0, _RefuseLaterEdits)
