"""A plug-in's revision: a digest of its source text, and of the values that the text does not settle."""

import ast
import functools
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping

from raycl.hashing import digest
from raycl.revisions import built_in
from raycl.revisions.modules import Module, find
from raycl.revisions.syntax import absolute, imports, parse, plain, with_parents
from raycl.revisions.values import Values

LOADED = "raycl_plugin_"  # starts the module name of a file in `plugins:`
_ANY_NAME = ("globals", "eval", "__subclasses__")  # with these, code can reach a part that it does not name

_tokens: dict[int, tuple[object, str]] = {}


class Fingerprint:
    def __init__(self, part: type, registries: Mapping[str, Mapping[str, type]]) -> None:
        values = Values(part, registries)
        used = frozenset(cls.__name__ for cls in values.classes)

        def read(module: Module) -> tuple[str, list[str]]:
            is_home = any(cls.__module__ == module.name for cls in values.classes)
            return _read(module, frozenset(registries if is_home else ()), used)

        met = {name: Module.of(space) for name, space in values.namespaces.items() if space.get("__file__")}
        script = met.pop("__main__", None)
        found = reached(met.values(), values.is_own, lambda module: read(module)[1])
        # A file that is loaded by its path has no lasting name.
        texts = [
            ("" if m.name == part.__module__ or m.name.startswith(LOADED) else m.name, read(m)[0])
            for m in found
        ]
        if values.opaque and "__main__" in values.namespaces:  # any edit may have changed them
            texts += [
                ("", read(script)[0] if script and script.text else _token(value)) for value in values.opaque
            ]

        self.sources = {
            module.file.absolute(): module.text for module in found if module.name in values.by_path
        }
        # Those of raycl's modules that it uses, and that can change a result.
        self.built_in_modules = frozenset((values.libraries | values.imports) & built_in.LISTED.keys())
        self.digest = digest([sorted(texts), values.digest, built_in.edits(self.built_in_modules)])
        # The user's modules, which a worker may not have, and those of them that a function imports.
        names = {*values.namespaces, *(module.name for module in found)} - {"__main__", ""}
        self.modules = {parent for name in names for parent in with_parents(name)}
        self.imported_late = self.modules & values.imports


def _imported_by(module: Module) -> list[str]:
    return _read(module, frozenset(), frozenset())[1]


def reached(
    start: Iterable[Module],
    is_own: Callable[[str], bool],
    imported_by: Callable[[Module], list[str]] = _imported_by,
) -> list[Module]:
    """Some modules, and all of the user's own that they can import."""
    found = list(start)
    for module in found:
        names = {parent for name in [module.package, *imported_by(module)] for parent in with_parents(name)}
        for name in sorted(filter(is_own, names - {"__main__"})):
            other = find(name, module.root)
            if other and all(other.file != known.file for known in found):
                found.append(other)
    return found


@functools.lru_cache(maxsize=1024)
def _read(module: Module, kinds: frozenset[str], used: frozenset[str]) -> tuple[str, list[str]]:
    """A module's digest and imports, without its parts of some kinds that are neither used nor named."""
    body = [
        node for node in parse(module.text).body if module.name == "__main__" or not _is_for_scripts(node)
    ]
    left_out = {node: names for node in body if (names := _part_names(node, kinds)) and names[0] not in used}
    while True:
        tree = ast.Module([node for node in body if node not in left_out], [])
        words = set(_words(tree, kinds))
        named = [node for node, names in left_out.items() if words & {*names, *_ANY_NAME}]
        if not named:
            return digest(plain(tree)), [*imports(tree, module.package), *_imported_by_call(tree, module)]
        left_out = {node: names for node, names in left_out.items() if node not in named}


def _is_for_scripts(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and not node.orelse and ast.unparse(node.test) == "__name__ == '__main__'"


def _part_names(node: ast.stmt, kinds: frozenset[str]) -> list[str]:
    """A part's name in Python and in sweeps."""
    match node:
        case ast.ClassDef(name, decorator_list=[ast.Call(registry, [ast.Constant(str(registered))])]):
            return [name, registered] if _is_registry(registry, kinds) else []
    return []


def _is_registry(node: ast.expr, kinds: frozenset[str]) -> bool:
    return ast.unparse(node).removeprefix("raycl.") in kinds


def _words(tree: ast.AST, kinds: frozenset[str]) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Name(word) | ast.Attribute(_, word) | ast.Constant(str(word)):
                yield word
            case ast.Subscript(registry, key) if not isinstance(key, ast.Constant):
                yield from _ANY_NAME if _is_registry(registry, kinds) else ()


def _imported_by_call(tree: ast.AST, module: Module) -> Iterator[str]:
    """Where the name is worked out as the code runs, it may be that of any module nearby."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(
                ast.Name("import_module" | "__import__") | ast.Attribute(_, "import_module"), names
            ):
                match names:
                    case [ast.Constant(str(name)), *_]:
                        yield absolute(name, module.package)
                    case _:
                        files = [*module.file.parent.glob("*.py"), *module.file.parent.glob("*/*.py")]
                        paths = (file.absolute().relative_to(module.root).with_suffix("") for file in files)
                        yield from (".".join(path.parts).removesuffix(".__init__") for path in paths)


def _token(value: object) -> str:
    """The same for as long as a notebook keeps this very object."""
    return _tokens.setdefault(id(value), (value, uuid.uuid4().hex))[1]
