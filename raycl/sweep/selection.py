"""Choosing among a sweep's runs: `--seeds`, `--where` and `--set`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from raycl.component import Scalar, fold
from raycl.errors import InputError
from raycl.sweep.document import Value, known_key
from raycl.sweep.lookup import Lookup


@dataclass(frozen=True)
class Selection:
    """What `--seeds`, `--where` and `--set` say, and where names and paths are looked up."""

    seeds: int | Sequence[int] | None = None
    where: Mapping[str, Any] = field(default_factory=dict)
    set: Mapping[str, Any] = field(default_factory=dict)
    lookup: Lookup = field(default_factory=Lookup, repr=False, compare=False)

    def overrides(self, keys: Iterable[str]) -> dict[str, Value]:
        hints = dict.fromkeys(("seed", "seeds"), "Use --seeds N, or --where seed=S.")
        return {
            key: Value(None if value is None or str(value) == "null" else str(value), "--set")
            for key, value in _by_key(self.set, keys, "--set", hints).items()
        }

    def wanted(self, keys: Iterable[str]) -> dict[str, list[str]]:
        """The values that `--where` allows for each key, as text."""
        return {
            key: [str(value).strip() for value in (values if is_list(values) else [values])] or [""]
            for key, values in _by_key(self.where, {*keys, "seed"}, "--where", {}).items()
        }


def is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def kept[T](items: Sequence[T], values: Sequence[Scalar], key: str, wanted: Sequence[str]) -> list[T]:
    """The items whose value is a wanted one. A wanted value that none has is a mistake."""
    present = dict.fromkeys(values)
    allowed = set()
    for text in wanted:
        found = {value for value in present if is_typed_as(value, text)}
        if not found:
            have = ", ".join([str(value) for value in present if value is not None][:20]) or "no such setting"
            raise InputError(f"--where: {key}={text} matches no run. The selected runs have: {have}")
        allowed |= found
    return [item for item, value in zip(items, values, strict=True) if value in allowed]


def is_typed_as(value: Scalar, typed: str) -> bool:
    if value is None:
        return fold(typed) in ("none", "null")
    if isinstance(value, str | bool):
        return fold(typed) == fold(str(value))
    try:
        return float(typed) == value
    except ValueError:
        return False


def _by_key(
    pairs: Mapping[str, Any], keys: Iterable[str], option: str, hints: Mapping[str, str]
) -> dict[str, Any]:
    found = {}
    for typed, value in pairs.items():
        key = known_key(str(typed), keys, option, hints)
        if key in found:
            raise InputError(f"{option}: {key} is given twice")
        found[key] = value
    return found
