"""Layers of flat settings, and the parts that they name. Nothing here looks at data."""

import contextlib
import dataclasses
import functools
from collections.abc import Collection, Mapping
from typing import Any

from raycl.augment import NoTransform, transform
from raycl.component import Component, Registry, Scalar
from raycl.errors import InputError, suggest
from raycl.memory import writer
from raycl.methods import Method, method
from raycl.models import network, optimizer
from raycl.spec import Replay, Training
from raycl.streams import Stream, stream
from raycl.sweep.document import Value
from raycl.sweep.scope import NO_PLUG_INS, Scope, claimed_by

Layer = Mapping[str, Value]

REGISTRIES: dict[str, Registry[Any]] = {
    registry.kind: registry for registry in (stream, method, writer, network, optimizer, transform)
}
SIZE_KEYS = {"buffer_size", "per_class"}
# These decide which other settings a run has.
PART_KEYS = {*REGISTRIES, "features", "schedule"}
# A setting cannot take these names: they are a block's own key, and the other columns of a results table.
RESERVED = frozenset(
    {"tune", "run_id", "status", "seed", "settings", "accuracy", "forgetting", "accuracy_matrix", "reduced"}
    | {"departures", "steps", "seconds", "train_seconds", "test_seconds", "memory_bytes", "state_bytes"}
    | {"model_bytes", "error", "data", "revisions", "device", "gpu_share", "engine", "hardware", "threads"}
    | {"batch_runs", "pooled_accuracy", "code", "task_il_accuracy", "incremental_accuracy", "class_accuracy"}
    | {"anytime_accuracy", "worst_case_accuracy", "curve_steps", "curve_accuracies"}
    | {"raycl_version", "python_version", "torch_version", "numpy_version", "finished_at", "outdated"}
)
_FALLBACK: Mapping[str, Scalar] = {
    "network": "mlp",
    "optimizer": "sgd",
    "writer": "reservoir",
    "augment": "none",
}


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
    """A cell before its data is known: its parts' classes, and its settings over their defaults.

    `slots` is the memory's size, which a stream's defaults may depend on. Without it, they are those of the
    `buffer_size` given.
    """

    def __init__(
        self, given: Layer, origin: str, scope: Scope = NO_PLUG_INS, slots: int | None = None
    ) -> None:
        for kind in ("stream", "method"):
            if kind not in given:
                raise InputError(f"{origin}: {kind} is not set. Choose from: {', '.join(REGISTRIES[kind])}")
        self.classes: dict[str, Any] = {
            k: _choose(REGISTRIES[k], given, scope.foreign) for k in ("stream", "method")
        }
        if "buffer_size" in given and "replay" in self.classes["method"].part_kinds():
            slots = slots or build(Replay, {"buffer_size": given["buffer_size"]}).buffer_size
        unclaimed = {key: value for key, value in given.items() if key not in scope.claimed}
        values = stacked(defaults_of(self.classes, slots), unclaimed)
        for kind in self.classes["method"].part_kinds():
            fixed: dict[str, Any] = {"replay": Replay, "training": Training}
            fixed |= {"augment": NoTransform} if "augment" in _plug_in_keys(self.classes) else {}
            self.classes[kind] = fixed.get(kind) or _choose(REGISTRIES[kind], values, scope.foreign)
        if cause := _bad_setting(tuple(self.classes.items())) or _needed_by_stream(self.classes, slots):
            raise InputError(f"{origin}: {cause}")
        self.defaults = defaults_of(self.classes, slots)
        own = _plug_in_keys(self.classes)
        self._withheld = scope.claimed - own
        self.values = stacked(self.defaults, {k: v for k, v in given.items() if k not in self._withheld})
        # Its defaults may be others once the data has turned `per_class` into slots.
        self.awaits_size = "per_class" in given and not slots and self.classes["stream"].sizes_matter()

    def used_keys(self) -> set[str]:
        parts = parts_of(self.classes, self.values)
        keys = {key for part in parts.values() for key in part.settings()} - parts["method"].ignores
        return (keys | self.classes.keys() & REGISTRIES.keys()) - self._withheld

    def setting(self, key: str) -> Scalar:
        """One setting's value, with no other checked. None if no part has it."""
        owners = [cls for cls in self.classes.values() if key in cls.__dataclass_fields__]
        if owners:
            return _typed(max(owners, key=lambda cls: key in cls.own_keys()), key, self.values)
        return self.classes[key].name if key in self.classes.keys() & REGISTRIES.keys() else None


def build[C: Component](cls: type[C], values: Layer) -> C:
    return cls(**{field.name: _typed(cls, field.name, values) for field in dataclasses.fields(cls)})


def parts_of(classes: Mapping[str, type[Component]], values: Layer) -> dict[str, Any]:
    own, parts = _plug_in_keys(classes), {}
    for kind, cls in classes.items():
        taken = own - cls.own_keys()
        neutral = (
            {key: Value(raw) for key, raw in cls.neutral_settings().items() if key in taken} if own else {}
        )
        parts[kind] = build(cls, {**values, **neutral})
    return parts


def defaults_of(classes: Mapping[str, Any], slots: int | None) -> Layer:
    """What a run with these parts and this size of memory has, where its sweep says nothing."""
    stream_class: type[Stream] = classes["stream"]
    method_class: type[Method] = classes["method"]
    # A built-in stream's `hidden` or `speed` is not meant for a plug-in's setting of the same name.
    own = _plug_in_keys(classes) if stream_class.is_built_in() else set()
    # A variant of a built-in starts from that method's settings, so that the two can be compared.
    tables = [
        {key: raw for key, raw in table.items() if key not in own}
        for table in (_FALLBACK, stream_class.defaults, stream_class.defaults_for(_parent(classes), slots))
    ]
    named = method_class.is_built_in() or not stream_class.is_built_in()
    tables += [
        dict(method_class.defaults),
        dict(stream_class.defaults_for(method_class.name, slots)) if named else {},
    ]
    return stacked(*({key: Value(raw) for key, raw in table.items()} for table in tables))


def _needed_by_stream(classes: Mapping[str, Any], slots: int | None) -> str | None:
    """A plug-in that took such a key would quietly lose a part of the stream's protocol."""
    stream_class = classes["stream"]
    if not (stream_class.is_built_in() and (claimed := claimed_by(classes.values()))):
        return None
    for key in sorted(
        claimed & {*stream_class.defaults, *stream_class.defaults_for(_parent(classes), slots)}
    ):
        return f"{key}: {stream_class.name} needs raycl's setting of this name. Rename it in the plug-in"
    return None


def _parent(classes: Mapping[str, Any]) -> str:
    """The name of the built-in method that a run's method is, or inherits from."""
    return next(
        cls.name for cls in classes["method"].__mro__ if issubclass(cls, Method) and cls.is_built_in()
    )


def _plug_in_keys(classes: Mapping[str, type[Component]]) -> set[str]:
    return {key for cls in classes.values() for key in cls.own_keys()}


def _choose[C: Component](registry: Registry[C], values: Layer, foreign: Collection[str]) -> type[C]:
    value = values[registry.kind]
    if "," in str(value.raw):
        raise value.error(registry.kind, f"{value.raw!r} is not one name.{_several(value)}")
    try:
        return registry.find(str(value.raw or ""), foreign)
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
    owners = dict.fromkeys(REGISTRIES.keys() - {"augment"}, "a key of every sweep")
    own = _plug_in_keys(dict(classes))
    owners |= dict.fromkeys(RESERVED, "a name that raycl's sweeps or results use")
    for kind, cls in classes:
        part = {"training": "the training loop", "replay": "the memory"}.get(kind, f"the {kind} {cls.name}")
        for field in dataclasses.fields(cls):
            if field.name in (own - cls.own_keys()) & cls.neutral_settings().keys():
                continue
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
