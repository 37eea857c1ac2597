"""From flat settings to one validated cell."""

import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from raycl.component import Component, Registry, Scalar, fold
from raycl.data import DataInfo, Source
from raycl.data.features import IMAGENET, Features, weights_id
from raycl.data.source import find_parts
from raycl.errors import InputError
from raycl.memory import Writer, writer
from raycl.methods import method
from raycl.models import network, optimizer
from raycl.spec import Cell, Replay, Training
from raycl.streams import Stream, stream
from raycl.streams.base import task_sizes
from raycl.sweep.document import Value

Layer = Mapping[str, Value]
C = TypeVar("C", bound=Component)

REGISTRIES: dict[str, Registry[Any]] = {r.kind: r for r in (stream, method, writer, network, optimizer)}
SIZE_KEYS = {"buffer_size", "per_class"}
# A setting cannot take these names: they are a block's own key, and the other columns of a results table.
RESERVED = frozenset(
    {"tune", "run_id", "status", "seed", "settings", "accuracy", "forgetting", "accuracy_matrix", "reduced"}
    | {"departures", "steps", "seconds", "train_seconds", "test_seconds", "memory_bytes", "state_bytes"}
    | {"model_bytes", "error", "data", "revisions", "device", "gpu_share", "engine", "hardware", "threads"}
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


class Resolver:
    """Resolves the cells of one sweep, looking at each data set once."""

    def __init__(self) -> None:
        self._parts = functools.cache(find_parts)
        self._weights_id = functools.cache(weights_id)

    def cell(self, given: Layer, origin: str) -> Cell:
        for kind in ("stream", "method"):
            if kind not in given:
                raise InputError(f"{origin}: {kind} is not set. Choose from: {', '.join(REGISTRIES[kind])}")
        stream_class, method_class = _choose(stream, given), _choose(method, given)
        tables = _FALLBACK, stream_class.defaults, method_class.defaults
        tables += (stream_class.method_defaults.get(method_class.name, {}),)  # type: ignore[assignment]
        defaults = stacked(*({key: Value(raw) for key, raw in table.items()} for table in tables))
        values = stacked(defaults, given)

        classes: dict[str, Any] = {"stream": stream_class, "method": method_class}
        if method_class.replays:
            classes |= {"writer": _choose(writer, values), "replay": Replay}
        if getattr(method_class, "trains", True):
            classes |= {"training": Training}
            classes |= {registry.kind: _choose(registry, values) for registry in (network, optimizer)}
        if cause := _bad_setting(tuple(classes.items())):
            raise InputError(f"{origin}: {cause}")

        parts: dict[str, Any] = dict.fromkeys(("writer", "replay", "training", "network", "optimizer"))
        parts["stream"], source = self._stream(classes.pop("stream"), values)
        parts |= {kind: _build(cls, values) for kind, cls in classes.items()}
        if method_class.replays:
            shown = sum(task_sizes(parts["stream"], source))
            parts["replay"] = _sized(parts["replay"], parts["writer"], shown, values)
        cell = Cell(source=source, **parts)
        if cause := _mismatch(cell):
            raise InputError(f"{origin}: {cause}")
        return dataclasses.replace(cell, departures=self._departures(cell, given, defaults))

    def _stream(self, cls: type[Stream], values: Layer) -> tuple[Stream, Source]:
        built = _build(cls, values)
        dataset = values.get("dataset", Value(built.dataset))
        try:
            parts: tuple[DataInfo, ...] = self._parts(built.dataset, dataset.folder or Path())
        except InputError as error:
            raise dataset.error("dataset", error) from None
        source = Source(parts, built.score_on == "validation", self._features(built, parts[0], values))
        count = len(task_sizes(built, source))
        if not count:
            raise dataset.error("dataset", f"its {source.classes} classes leave {cls.name} with no tasks")
        if built.tasks and built.tasks > count:
            raise values["tasks"].error(
                "tasks", f"{cls.name} has only {count} on this data, not {built.tasks}"
            )
        return dataclasses.replace(built, tasks=count), source

    def _features(self, built: Stream, data: DataInfo, values: Layer) -> Features | None:
        if not built.features:
            return None
        if len(data.shape) != 3 or data.shape[2] not in (1, 3) or not data.unit_range:
            cause = (
                f"they need grey or colour images with pixels from 0 to 255 or to 1, and this data has {data}"
            )
            raise values["features"].error("features", cause)
        if not built.weights:
            return Features(IMAGENET, built.resize)
        file = (values["weights"].folder / Path(built.weights).expanduser()).resolve()
        try:
            return Features(self._weights_id(file), built.resize, str(file))
        except InputError as error:
            raise values["weights"].error("weights", error) from None

    def _departures(self, cell: Cell, given: Layer, defaults: Layer) -> tuple[str, ...]:
        """The settings in which a run on a paper's stream differs from the paper."""
        varied = cell.stream.paper_varies
        if varied is None:
            return ()
        changed = (given.keys() & cell.settings.keys()) - varied - {"stream", "method"}
        if not changed:
            return ()
        phase = {key: value for key, value in given.items() if key == "phase"}
        paper, source = self._stream(type(cell.stream), {**defaults, **phase})
        usual: dict[str, Any] = {kind: defaults[kind].raw for kind in _FALLBACK} | paper.settings()
        for part in cell.parts.values():
            usual = _build(type(part), defaults).settings() | usual
        usual["dataset"] = cell.stream.dataset if source.data == cell.source.data else None
        if cell.source.features and cell.source.features.weights == IMAGENET:
            usual["weights"] = cell.stream.weights
        return tuple(sorted(key for key in changed if usual.get(key) != cell.settings[key]))


def _choose(registry: Registry[C], values: Layer) -> type[C]:
    value = values[registry.kind]
    try:
        return registry.find(str(value.raw or ""))
    except InputError as error:
        raise InputError(f"{value.origin}: {error}") from None


@functools.lru_cache(maxsize=1024)
def _bad_setting(classes: tuple[tuple[str, type[Component]], ...]) -> str | None:
    """Why the parts' settings cannot be one cell's flat keys. Only a plug-in can cause this."""
    owners = dict.fromkeys(REGISTRIES, "a key of every sweep") | dict.fromkeys(
        RESERVED, "a name in raycl's tables"
    )
    for kind, cls in classes:
        part = {"training": "the training loop", "replay": "the memory"}.get(kind, f"the {kind} {cls.name}")
        for field in dataclasses.fields(cls):
            if field.name in owners:
                return f"{field.name}: it is {owners[field.name]}, and a setting of {part}. Rename one"
            if field.default is dataclasses.MISSING:
                return f"{field.name}: this setting of {part} has no default. Give it one in its class"
            owners[field.name] = f"a setting of {part}"
    return None


def _build(cls: type[C], values: Layer) -> C:
    settings = {}
    for field in dataclasses.fields(cls):
        value = values.get(field.name) or Value(field.default)  # type: ignore[arg-type]
        try:
            settings[field.name] = _parse(cls, field.name, value.raw)
        except ValueError as error:
            cause = "it has no value" if value.raw is None else f"{value.raw!r} is not valid: {error}"
            raise value.error(field.name, cause) from None
    return cls(**settings)


@functools.lru_cache(maxsize=4096, typed=True)
def _parse(cls: type[Component], key: str, raw: Scalar) -> Scalar:
    if not isinstance(raw, str):
        return cls.parse(key, raw)
    # As typed; then `Mish` as `mish`; then `1e3` as a whole number.
    try:
        return cls.parse(key, raw.strip())
    except ValueError as error:
        for respell in (lambda: raw.strip().lower().replace("_", "-").replace("×", "x"), lambda: float(raw)):
            try:
                return cls.parse(key, respell())
            except ValueError:
                continue
        raise error from None


def _sized(replay: Replay, the_writer: Writer, classes: int, values: Layer) -> Replay:
    """Fill in both ways of giving the memory's size. `classes` counts a class once for each of its tasks."""
    size = replay.per_class * classes if replay.per_class else replay.buffer_size
    if the_writer.divides and size % classes:
        if values.get("buffer_size", Value(None)).origin != "default":
            raise values["buffer_size"].error(
                "buffer_size",
                f"{the_writer.name} gives each class of each task equal slots, "
                f"so it needs a multiple of {classes}, not {size}. Or set per_class",
            )
        size = classes * max(1, size // classes)
    return dataclasses.replace(
        replay, buffer_size=size, per_class=None if size % classes else size // classes
    )


def _mismatch(cell: Cell) -> str | None:
    """Why the parts of a cell do not go together."""
    if cell.network is None:
        return None
    if not cell.network.flat and len(cell.source.shape) != 3:
        return (
            f"network: {cell.network.name} needs images, and this data has rows of shape {cell.source.shape}"
        )
    if cell.network.name == "resnet18" and max(cell.source.shape[:2]) <= 8:
        return "network: resnet18 needs images over 8 pixels wide, or BatchNorm fails on a batch of one row"
    if cell.method.networks and cell.network.name not in cell.method.networks:
        return f"method: {cell.method.name} works only with network: {' or '.join(cell.method.networks)}"
    if cell.method.reconstructs and not cell.network.flat:
        return f"method: {cell.method.name} reconstructs its input, which {cell.network.name} cannot. Use mlp"
    if cell.method.reconstructs and (cell.stream.centered or not cell.source.unit_range):
        return f"method: {cell.method.name} needs inputs between 0 and 1, and this stream's are not"
    return None


def matches(cell: Cell, key: str, typed: str) -> bool:
    """Whether a cell's setting has the value that a user typed."""
    if key not in cell.settings:
        return False
    value = cell.settings[key]
    if isinstance(value, int | float) and not isinstance(value, bool):
        try:
            return float(typed) == value
        except ValueError:
            return False
    return fold(typed) == fold(str(value))
