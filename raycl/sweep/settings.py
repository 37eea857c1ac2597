"""Layers of flat settings, and the parts that they name. Nothing here looks at data."""

import contextlib
import dataclasses
import functools
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from raycl.component import Component, Registry, Scalar
from raycl.errors import InputError, suggest
from raycl.memory import writer
from raycl.methods import Method, method
from raycl.models import network, optimizer
from raycl.spec import Replay, Training
from raycl.streams import Stream, stream
from raycl.sweep.document import Value

Layer = Mapping[str, Value]
C = TypeVar("C", bound=Component)

REGISTRIES: dict[str, Registry[Any]] = {r.kind: r for r in (stream, method, writer, network, optimizer)}
SIZE_KEYS = {"buffer_size", "per_class"}
# These decide which other settings a run has.
PART_KEYS = {*REGISTRIES, "features"}
# A setting cannot take these names: they are a block's own key, and the other columns of a results table.
RESERVED = frozenset(
    {"tune", "run_id", "status", "seed", "settings", "accuracy", "forgetting", "accuracy_matrix", "reduced"}
    | {"departures", "steps", "seconds", "train_seconds", "test_seconds", "memory_bytes", "state_bytes"}
    | {"model_bytes", "error", "data", "revisions", "device", "gpu_share", "engine", "hardware", "threads"}
    | {"batch_runs", "pooled_accuracy", "code"}
    | {"raycl_version", "python_version", "torch_version", "numpy_version", "finished_at", "outdated"}
)
_FALLBACK: Mapping[str, Scalar] = {"network": "mlp", "optimizer": "sgd", "writer": "reservoir"}


def known_keys() -> set[str]:
    classes = [Training, Replay, *(cls for registry in REGISTRIES.values() for cls in registry.values())]
    return {*REGISTRIES, *(field.name for cls in classes for field in dataclasses.fields(cls))}


def stacked(*layers: Layer) -> dict[str, Value]:
    """Layers of settings, lowest first, as one. Either way of sizing the memory overrides both."""
    result: dict[str, Value] = {}
    for layer in layers:
        if layer.keys() >= SIZE_KEYS:
            raise layer["per_class"].error("per_class", "give this or buffer_size, not both")
        if layer.keys() & SIZE_KEYS:
            result = {key: value for key, value in result.items() if key not in SIZE_KEYS}
        result |= layer
    return result


class Draft:
    """A cell before its data is known: its parts' classes, and its settings over their defaults."""

    def __init__(self, given: Layer, origin: str) -> None:
        for kind in ("stream", "method"):
            if kind not in given:
                raise InputError(f"{origin}: {kind} is not set. Choose from: {', '.join(REGISTRIES[kind])}")
        stream_class, method_class = _choose(stream, given), _choose(method, given)
        self.defaults = _defaults(stream_class, method_class)
        self.values = values = stacked(self.defaults, given)
        self.classes: dict[str, Any] = {"stream": stream_class, "method": method_class}
        for kind in method_class.part_kinds():
            fixed = {"replay": Replay, "training": Training}
            self.classes[kind] = fixed.get(kind) or _choose(REGISTRIES[kind], values)
        if cause := _bad_setting(tuple(self.classes.items())):
            raise InputError(f"{origin}: {cause}")
        # A built-in stream's `hidden` or `speed` is not meant for a plug-in's setting of the same name.
        if stream_class.is_built_in() and (own := _plug_in_keys(tuple(self.classes.values()))):
            self.defaults = _defaults(stream_class, method_class, own)
            self.values = stacked(self.defaults, given)

    def used_keys(self) -> set[str]:
        parts = {kind: build(cls, self.values) for kind, cls in self.classes.items()}
        keys = {
            key for part in parts.values() for key in part.settings() if key not in parts["method"].ignores
        }
        return keys | self.classes.keys() & REGISTRIES.keys()

    def setting(self, key: str) -> Scalar:
        """One setting's value, with no other checked. None if no part has it."""
        if key in REGISTRIES:
            return self.classes[key].name if key in self.classes else None
        owners = (cls for cls in self.classes.values() if key in cls.__dataclass_fields__)
        return next((_typed(cls, key, self.values) for cls in owners), None)


def build(cls: type[C], values: Layer) -> C:
    return cls(**{field.name: _typed(cls, field.name, values) for field in dataclasses.fields(cls)})


def _defaults(stream_class: type[Stream], method_class: type[Method], own: Collection[str] = ()) -> Layer:
    of_stream = {key: raw for key, raw in stream_class.defaults.items() if key not in own}
    for_both = stream_class.method_defaults.get(method_class.name, {})
    # A variant of a built-in starts from that method's settings, so that the two can be compared.
    parent = next(cls for cls in method_class.__mro__ if issubclass(cls, Method) and cls.is_built_in())
    inherited = {
        k: raw for k, raw in stream_class.method_defaults.get(parent.name, {}).items() if k not in own
    }
    tables = _FALLBACK, of_stream, inherited, method_class.defaults, for_both
    return stacked(*({key: Value(raw) for key, raw in table.items()} for table in tables))


@functools.lru_cache(maxsize=1024)
def _plug_in_keys(classes: tuple[type[Component], ...]) -> set[str]:
    """The settings that plug-ins declare themselves, and do not just inherit."""
    owners = [base for cls in classes for base in cls.__mro__ if issubclass(base, Component)]
    plugged = [base for base in owners if not base.is_built_in()]
    return {field.name for base in plugged for field in dataclasses.fields(base) if field.name in vars(base)}


def _choose(registry: Registry[C], values: Layer) -> type[C]:
    value = values[registry.kind]
    if "," in str(value.raw):
        raise value.error(registry.kind, f"{value.raw!r} is not one name.{_several(value)}")
    try:
        return registry.find(str(value.raw or ""))
    except InputError as error:
        raise InputError(f"{value.origin}: {error}") from None


def _several(value: Value) -> str:
    if "," not in str(value.raw):
        return ""
    if value.origin == "--set":
        return " --set takes one value; several go in the sweep file, as [a, b]"
    return " Several values go in brackets, as [a, b], and a number has no commas"


@functools.lru_cache(maxsize=1024)
def _bad_setting(classes: tuple[tuple[str, type[Component]], ...]) -> str | None:
    """Why the parts' settings cannot be one cell's flat keys. Only a plug-in can cause this."""
    owners = dict.fromkeys(REGISTRIES, "a key of every sweep")
    owners |= dict.fromkeys(RESERVED, "a name that raycl's sweeps or results use")
    for kind, cls in classes:
        part = {"training": "the training loop", "replay": "the memory"}.get(kind, f"the {kind} {cls.name}")
        for field in dataclasses.fields(cls):
            if owner := owners.get(field.name):
                return f"{field.name}: it is {owner}, and a setting of {part}. Rename it in the plug-in"
            if field.name in SIZE_KEYS and cls is not Replay:
                return f"{field.name}: it sizes raycl's memory. Rename it in {part}, or set `replays = True`"
            if field.default is dataclasses.MISSING:
                return f"{field.name}: this setting of {part} has no default. Give it one in its class"
            owners[field.name] = f"a setting of {part}"
        if unknown := sorted(getattr(cls, "defaults", {}).keys() - known_keys()):
            hint = suggest(unknown[0], known_keys())
            return f"the defaults of {part} have an unknown key {unknown[0]!r}. {hint}"
    return None


def _typed(cls: Any, key: str, values: Layer) -> Scalar:
    value = values.get(key) or Value(cls.__dataclass_fields__[key].default)
    try:
        return _parse(cls, key, value.raw)
    except ValueError as error:
        if value.raw is None:
            raise value.error(key, "it has no value") from None
        raise value.error(key, f"{value.raw!r} is not valid: {error}.{_several(value)}") from None


@functools.lru_cache(maxsize=4096, typed=True)
def _parse(cls: type[Component], key: str, raw: Scalar) -> Scalar:
    try:
        parsed = cls.parse(key, raw.strip() if isinstance(raw, str) else raw)
    except ValueError:
        for spelling in _respellings(raw):
            with contextlib.suppress(ValueError):
                return cls.parse(key, spelling)
        raise
    return 0.0 if isinstance(parsed, float) and not parsed else parsed  # -0.0 would be another run


def _respellings(raw: Scalar) -> list[Scalar]:
    """`Mish` as `mish`, `256 × 256` as `256x256`, `None` as null, and `1e3` as a whole number."""
    if not isinstance(raw, str):
        return []
    word = raw.strip().lower().replace("_", "-")
    spellings: list[Scalar] = [word, "x".join(map(str.strip, word.replace("×", "x").split("x")))]
    with contextlib.suppress(ValueError):
        spellings.append(None if word == "none" else float(raw))
    return spellings
