"""From flat settings to one validated cell."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

from raycl.augment import NoTransform
from raycl.data import Backbone, DataInfo, Source, backbones
from raycl.data.backbones import Features
from raycl.data.backbones.resnet50 import IMAGENET
from raycl.data.source import matched_by_name
from raycl.errors import InputError
from raycl.memory import Writer
from raycl.models import SGD
from raycl.models.networks import NoNetwork
from raycl.spec import Cell, Replay, Training
from raycl.streams import Stream
from raycl.streams.base import task_sizes
from raycl.sweep.document import Value
from raycl.sweep.lookup import Lookup
from raycl.sweep.mismatch import mismatch
from raycl.sweep.scope import NO_PLUG_INS, Scope
from raycl.sweep.selection import is_typed_as
from raycl.sweep.settings import REGISTRIES, Draft, Layer, build, parts_of


class Resolver:
    """Resolves the cells of one sweep, looking at each data set once."""

    def __init__(self, lookup: Lookup | None = None, scope: Scope = NO_PLUG_INS) -> None:
        self._lookup = lookup or Lookup()
        self.scope = scope
        self.draft = functools.partial(Draft, scope=scope)
        self._parts = functools.cache(self._lookup.parts)
        self._features = functools.cache(self._described)

    def cell(self, given: Layer, origin: str, slots: int | None = None) -> Cell:
        draft = self.draft(given, origin, slots=slots)
        parts: dict[str, Any] = {"writer": None, "replay": None, "augment": NoTransform()}
        parts |= {"training": Training(), "network": NoNetwork(), "optimizer": SGD()}  # if it trains nothing
        parts |= parts_of(draft.classes, draft.values)
        parts["stream"], source = self._on_data(parts["stream"], draft.values)
        if source.features and parts["method"].reconstructs:
            source = dataclasses.replace(source, scaled=True)
        if parts["writer"]:
            classes = sum(task_sizes(parts["stream"], source))
            parts["replay"] = _sized(parts["replay"], parts["writer"], classes, draft.values)
            if draft.awaits_size:
                return self.cell(given, origin, parts["replay"].buffer_size)
        cell = Cell(source=source, **parts)
        if not cell.method.can_test_within_task(cell.writes_every_step):
            cell = dataclasses.replace(cell, training=dataclasses.replace(cell.training, eval_every=None))
        if cause := mismatch(cell):
            raise InputError(f"{origin}: {cause}")
        return dataclasses.replace(cell, departures=self._departures(cell, given, draft.defaults))

    def _on_data(self, stream: Stream, values: Layer) -> tuple[Stream, Source]:
        """A stream with its number of tasks and its backbone's size filled in, and its data."""
        dataset = values.get("dataset", Value(stream.dataset))
        try:
            parts = self._parts(stream.dataset, dataset.folder, "features" if stream.features else "pixels")
            by_name = matched_by_name(parts) if stream.joins_by_name else ()
        except (ValueError, OSError, RuntimeError) as error:  # pathlib's, for text that cannot be a path
            raise dataset.error("dataset", error) from None
        source = Source(parts, stream.score_on == "validation", by_name=by_name)
        if stream.features:
            stream, features = self._with_features(stream, parts, values)
            source = dataclasses.replace(source, features=features, scaled=features.as_in_paper)
        if cause := stream.mismatch_with(source):
            raise dataset.error("dataset", f"{stream.name} {cause}")
        count = len(task_sizes(stream, source))
        if not count:
            if stream.phase == "tuning":
                raise values["phase"].error("phase", f"{stream.name} has no tuning tasks")
            raise dataset.error("dataset", f"its {source.classes} classes leave {stream.name} with no tasks")
        if stream.tasks and stream.tasks > count:
            cause = f"{stream.name} has only {count} on this data, not {stream.tasks}"
            raise values.get("tasks", dataset).error("tasks", cause)
        return dataclasses.replace(stream, tasks=count), source

    def _with_features(
        self, stream: Stream, parts: tuple[DataInfo, ...], values: Layer
    ) -> tuple[Stream, Features]:
        given = {
            key: values.get(key, Value(getattr(stream, key))) for key in ("features", "weights", "resize")
        }
        for part in parts:
            if len(part.shape) != 3 or part.shape[2] not in (1, 3) or not part.unit_range:
                raise given["features"].error(
                    "features",
                    "they need grey or colour images with pixels from 0 to 255 or to 1, "
                    f"and this data has {part}",
                )
        file = self._lookup.path(given["weights"], "weights") if stream.weights else None
        try:
            name, backbone = backbones.find(str(stream.features), self.scope.foreign)
            features = self._features(backbone, file, stream.resize)
        except InputError as error:
            key, _, cause = str(error).partition(": ")  # a file that cannot be read is named by its path
            key, cause = (key, cause) if key in given else ("weights", str(error))
            raise given[key].error(key, cause) from None
        return dataclasses.replace(stream, features=name, resize=features.size), features

    def _described(self, backbone: Backbone, file: Path | None, size: int | None) -> Features:
        found = self._lookup.features(backbone, file, size)
        return dataclasses.replace(
            found, backbone=backbone, revision=backbone.code_revision(), file=str(file) if file else None
        )

    def _departures(self, cell: Cell, given: Layer, defaults: Layer) -> tuple[str, ...]:
        """The settings in which a run on a paper's stream differs from the paper."""
        varied = cell.stream.paper_varies
        if varied is None:
            return ()
        # A run without features has no such setting, yet departs from a paper that has them.
        settings = {"features": None} | cell.settings
        changed = (given.keys() & settings.keys()) - varied - {"stream", "method", "eval_every"}
        if not changed:
            return ()
        values = {**defaults, **{key: value for key, value in given.items() if key == "phase"}}
        paper, source = self._on_data(build(type(cell.stream), values), values)
        usual: dict[str, Any] = {kind: value.raw for kind, value in defaults.items() if kind in REGISTRIES}
        usual |= paper.settings()
        for part in parts_of({kind: type(part) for kind, part in cell.parts.items()}, defaults).values():
            usual = part.settings() | usual
        usual["dataset"] = cell.stream.dataset if source.data == cell.source.data else None
        if cell.source.features and cell.source.features.weights == IMAGENET:
            usual["weights"] = cell.stream.weights
        return tuple(sorted(key for key in changed if usual.get(key) != settings[key]))


def matches(cell: Cell, key: str, typed: str) -> bool:
    """Whether a cell's setting has the value that a user typed."""
    return key in cell.settings and is_typed_as(cell.settings[key], typed)


def _sized(replay: Replay, writer: Writer, classes: int, values: Layer) -> Replay:
    """Fill in both ways of giving the memory's size. `classes` counts a class once for each of its tasks."""
    size = replay.per_class * classes if replay.per_class else replay.buffer_size
    if writer.divides and size % classes:
        if values.get("buffer_size", Value(None)).origin != "default":
            raise values["buffer_size"].error(
                "buffer_size",
                f"{writer.name} gives each class of each task equal slots, "
                f"so it needs a multiple of {classes}, not {size}. Or set per_class",
            )
        size = classes * max(1, size // classes)
    return dataclasses.replace(
        replay, buffer_size=size, per_class=None if size % classes else size // classes
    )
