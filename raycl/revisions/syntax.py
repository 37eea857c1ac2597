"""Reading source text without running it."""

import ast
from collections.abc import Iterator
from typing import Any


def parse(text: bytes | str) -> ast.Module:
    """A text that is not Python becomes one constant, so that an edit to it still shows."""
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError):
        return ast.Module([ast.Expr(ast.Constant(ascii(text).encode()))], [])


def plain(node: Any) -> Any:
    """A tree as JSON, without docstrings or layout. Unlike `ast.dump`, it is the same in every Python."""
    if isinstance(node, ast.AST):
        fields = {name: plain(value) for name, value in ast.iter_fields(node) if value not in (None, [])}
        return [type(node).__name__, fields]
    if isinstance(node, list):
        return [plain(item) for item in node if not _does_nothing(item)]
    return ascii(node)


def _does_nothing(node: object) -> bool:
    match node:
        case ast.Pass() | ast.Expr(ast.Constant(str())):
            return True
    return False


def imports(tree: ast.AST, package: str) -> Iterator[str]:
    """The full name of all that a tree may import, at any depth. `from a import b` gives `a.b`."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module, names, level):
                yield from (absolute(f"{'.' * level}{module or ''}", package, alias.name) for alias in names)


def absolute(name: str, package: str, member: str = "") -> str:
    """A module's name, which may start with dots, as seen from a package."""
    level = len(name) - len(name.lstrip("."))
    start = package.rsplit(".", level - 1)[0] if level else ""
    return ".".join(filter(None, [start, name[level:], member]))


def with_parents(name: str) -> list[str]:
    """`a`, `a.b` and `a.b.c`: importing the last runs them all."""
    return [name.rsplit(".", cut)[0] for cut in range(name.count("."), -1, -1)]
