"""A sweep file's structure. Values stay text, with their place, until a setting gives them a type.

So `1e-3` is a number and `no` is a word, whatever YAML 1.1 says, and every error can name its line.
"""

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from raycl.component import Scalar, fold
from raycl.errors import InputError, suggest

MAX_BYTES = 256 * 1024
_PACKAGE = Path(__file__).parents[1]
# A wheel holds the shipped sweeps inside the package; a checkout holds them beside it.
SHIPPED = _PACKAGE / "sweeps" if (_PACKAGE / "sweeps").is_dir() else _PACKAGE.parent / "sweeps"

SweepLike = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Value:
    raw: Scalar
    origin: str = "default"  # such as "sweep.yaml:3" or "--set"
    folder: Path = Path()  # what a relative path is relative to

    def error(self, key: str, cause: object) -> InputError:
        return InputError(f"{self.origin}: {key}: {cause}")

    def path(self, key: str) -> Path:
        try:
            return (self.folder / Path(str(self.raw).strip()).expanduser()).resolve()
        except (RuntimeError, ValueError) as error:
            raise self.error(key, f"{self.raw!r} is not a path ({error})") from None


@dataclass(frozen=True)
class Node:
    """A part of a sweep file. Each accessor takes the part's name, for errors."""

    node: yaml.Node
    file: Path | None

    @property
    def origin(self) -> str:
        return f"{self.file.name}:{self.node.start_mark.line + 1}" if self.file else "sweep"

    @property
    def is_list(self) -> bool:
        return isinstance(self.node, yaml.SequenceNode)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    def error(self, key: str, cause: object) -> InputError:
        return InputError(f"{self.origin}: {key}: {cause}")

    def mapping(self, name: str, known: Iterable[str], hints: Mapping[str, str] = {}) -> dict[str, "Node"]:
        """Keys and values. `hints` are for keys that belong elsewhere."""
        known = set(known)
        found: dict[str, Node] = {}
        # `<<: *other` merges in a mapping that yields to this one. Each is read once, even in a cycle.
        pending, seen = [self], set()
        while pending:
            source = pending.pop()
            if source.node in seen:
                continue
            seen.add(source.node)
            if not source.is_mapping:
                raise source.error(name, "expected keys and values, such as {key: value}")
            own: dict[str, Node] = {}
            for key_node, value_node in source.node.value:
                where = Node(key_node, self.file)
                typed = str(where.value(name).raw)
                key = typed if typed == "<<" else known_key(typed, known, where.origin, hints)
                if key in own:
                    raise where.error(key, "this key is repeated")
                own[key] = Node(value_node, self.file)
            if "<<" in own:
                pending += reversed(own.pop("<<").items(name))
            found = own | found
        return found

    def items(self, name: str) -> list["Node"]:
        """The items of a list. A single item needs no brackets."""
        items = [Node(item, self.file) for item in self.node.value] if self.is_list else [self]
        if not items:
            raise self.error(name, "the list is empty")
        return items

    def value(self, name: str) -> Value:
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.error(name, "expected a single value")
        # JSON escapes some characters as two halves, which YAML leaves apart.
        text = self.node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        raw = None if self.node.tag.endswith(":null") else text
        return Value(raw, self.origin, self.file.parent if self.file else Path())

    def axis(self, name: str) -> list[Value]:
        return [item.value(name) for item in self.items(name)]


def known_key(typed: str, known: Iterable[str], origin: str, hints: Mapping[str, str] = {}) -> str:
    """The key that was meant, whatever its case, and with `-` or a space for `_`."""
    known = sorted(known)
    if typed in known:
        return typed
    if key := next((key for key in known if fold(key) == fold(typed)), None):
        return key
    hint = "Write key: value, with a space after the colon." if {":", "="} & set(typed) else hints.get(typed)
    raise InputError(f"{origin}: unknown key {typed!r}. {hint or suggest(typed, known)}")


def shipped() -> dict[str, Path]:
    return {file.stem: file for file in sorted(SHIPPED.glob("*.yaml"))}


def read(sweep: SweepLike) -> Node:
    """The root of a file, of a shipped sweep, or of the same structure built in Python."""
    if isinstance(sweep, Mapping):
        return _parse(json.dumps(sweep, default=_plain, ensure_ascii=False), None)
    try:
        file = _find(str(sweep))
        if file.stat().st_size > MAX_BYTES:
            raise InputError(f"{file.name}: a sweep file may have at most {MAX_BYTES // 1024} KiB")
        text = file.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{file.name}: it is not UTF-8 text. Save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"{sweep}: {error.strerror}") from None
    # YAML takes neither tabs nor the no-break spaces of text copied from a page as white space.
    # A tab is as wide as "- ", so that a block's later keys line up with its first.
    return _parse(text.expandtabs(2).replace("\xa0", " "), file.resolve())


def _find(sweep: str) -> Path:
    file = Path(os.path.expanduser(sweep))  # noqa: PTH111 (pathlib's raises if the user is unknown)
    if file.is_file():
        return file
    if sweep not in shipped():
        raise InputError(f"{sweep!r} is not a file or a shipped sweep. {suggest(file.stem, shipped())}")
    return shipped()[sweep]


def _parse(text: str, file: Path | None) -> Node:
    name = file.name if file else "sweep"
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, (error.context, error.problem)))
        if stray := re.search(r"^ *(//|/\*|```)", text, re.MULTILINE):
            line, cause = (
                text.count("\n", 0, stray.start()) + 1,
                f"remove the line that starts with {stray[1]}",
            )
        raise InputError(f"{name}:{line}: this is not valid YAML: {cause}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{name}: this is not valid YAML: {str(error).splitlines()[0]}") from None
    if root is None:
        raise InputError(f"{name}: the file is empty")
    return Node(root, file)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, Iterable) else str(value)
