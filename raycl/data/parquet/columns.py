"""Which column holds the inputs, and which the labels."""

import json
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from raycl.data.splits import listed
from raycl.errors import InputError

# The first of these that a file has is taken.
INPUT_NAMES = ("image", "img", "x", "pixel_values", "features", "embedding")
LABEL_NAMES = ("label", "labels", "fine_label", "class", "target", "y", "category")
_BOOKKEEPING = ("split", "__index_level_0__")


def chosen(schema: pa.Schema) -> tuple[str, str]:
    """A column that is named for a role, and cannot be read, never gives way to one that is not."""
    label = _named(schema.names, LABEL_NAMES) or list(class_names(schema))
    fitting = [f.name for f in schema if _holds_inputs(f.type) and [f.name] != label]
    named = _named(fitting, INPUT_NAMES)
    if not named and (unfit := _named(schema.names, INPUT_NAMES)):
        kind = schema.field(unfit[0]).type
        raise InputError(f"its column {unfit[0]} holds {kind}, and not images or lists of numbers")
    inputs = _only(schema, "inputs", named or fitting)
    others = [f.name for f in schema if not is_encoded(f.type) and f.name.lower() not in _BOOKKEEPING]
    return inputs, _only(schema, "labels", label or [name for name in others if name != inputs])


def class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """For each column that Hugging Face's metadata marks as classes, their names in order of number."""

    def names(feature: Any) -> Any:
        if isinstance(feature, list):
            return names(feature[0]) if feature else None
        return feature.get("names") or names(feature.get("feature")) if isinstance(feature, dict) else None

    info = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {})
    found = {column: names(feature) for column, feature in (info.get("features") or {}).items()}
    return {
        column: list(map(str, classes))
        for column, classes in found.items()
        if isinstance(classes, list) and column in schema.names
    }


def is_encoded(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return bool(kind.get_field_index("bytes") >= 0)
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def leaf(kind: pa.DataType) -> tuple[pa.DataType, int]:
    """What nested lists hold, and how deep."""
    kind, depth = getattr(kind, "storage_type", kind), 0
    while kind.num_fields and hasattr(kind, "value_type"):
        kind, depth = kind.value_type, depth + 1
    return kind, depth


def _holds_inputs(kind: pa.DataType) -> bool:
    held, depth = leaf(kind)
    return is_encoded(kind) or (depth > 0 and pa.types.is_primitive(held))


def _named(columns: Sequence[str], names: Sequence[str]) -> list[str]:
    matches = ([column for column in columns if column.lower() == name] for name in names)
    return next(filter(None, matches), [])


def _only(schema: pa.Schema, role: str, choices: Sequence[str]) -> str:
    if len(choices) == 1:
        return choices[0]
    kind, name = ("images or lists of numbers", "image") if role == "inputs" else ("classes", "label")
    cause = f"could be in {' or '.join(choices[:6])}" if choices else f"need a column of {kind}"
    raise InputError(f"its {role} {cause}. Name it {name}; the columns are {listed(schema.names, 20)}")
