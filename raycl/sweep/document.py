"""A sweep file's structure. Values stay text, with their place, until a setting gives them a type.

So `1e-3` is a number and `no` is a word, whatever YAML 1.1 says, and every error can name its line.
"""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from raycl.component import Scalar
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

    def error(self, key: str, cause: object) -> InputError:
        return InputError(f"{self.origin}: {key}: {cause}")

    def mapping(self, name: str, known: Iterable[str]) -> dict[str, "Node"]:
        if not isinstance(self.node, yaml.MappingNode):
            raise self.error(name, "expected keys and values, such as {key: value}")
        known = set(known)
        merged: dict[str, Node] = {}
        own: dict[str, Node] = {}
        for key_node, value_node in self.node.value:
            where, value = Node(key_node, self.file), Node(value_node, self.file)
            if key_node.tag.endswith(":merge"):
                merged = value.mapping(name, known)
                continue
            key = known_key(str(where.value(name).raw), known, where.origin)
            if key in own:
                raise where.error(key, "this key is repeated")
            own[key] = value
        return merged | own

    def items(self, name: str) -> list["Node"]:
        """The items of a list. A single item needs no brackets."""
        items = [Node(item, self.file) for item in self.node.value] if self.is_list else [self]
        if not items:
            raise self.error(name, "the list is empty")
        return items

    def value(self, name: str) -> Value:
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.error(name, "expected a single value")
        raw = None if self.node.tag.endswith(":null") else self.node.value
        return Value(raw, self.origin, self.file.parent if self.file else Path())

    def axis(self, name: str) -> list[Value]:
        return [item.value(name) for item in self.items(name)]


def known_key(typed: str, known: set[str], origin: str) -> str:
    key = typed.strip().lower().replace("-", "_")
    if key not in known:
        hint = "Put a space after the colon." if ":" in key else suggest(key, known)
        raise InputError(f"{origin}: unknown key {typed!r}. {hint}")
    return key


def shipped() -> dict[str, Path]:
    return {file.stem: file for file in sorted(SHIPPED.glob("*.yaml"))}


def read(sweep: SweepLike) -> Node:
    """The root of a file, of a shipped sweep, or of the same structure built in Python."""
    if isinstance(sweep, Mapping):
        return _parse(json.dumps(sweep, default=_plain, ensure_ascii=False), None)
    file = Path(sweep).expanduser()
    if not file.is_file():
        if str(sweep) not in shipped():
            raise InputError(
                f"{str(sweep)!r} is not a file or a shipped sweep. {suggest(file.stem, shipped())}"
            )
        file = shipped()[str(sweep)]
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{file.name}: a sweep file may have at most {MAX_BYTES // 1024} KiB")
    try:
        return _parse(file.read_text("utf-8-sig"), file.resolve())
    except UnicodeDecodeError:
        raise InputError(f"{file.name}: it is not UTF-8 text. Save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None


def _parse(text: str, file: Path | None) -> Node:
    name = file.name if file else "sweep"
    try:
        # YAML takes neither tabs nor the no-break spaces of text copied from a page as white space.
        root = yaml.compose(text.expandtabs(4).replace("\xa0", " "), yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, (error.context, error.problem)))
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
