"""Tiny runs of one component, and all that they leave behind."""

import contextlib
import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np
import torch
from torch import Tensor

from raycl.component import Component, Scalar
from raycl.data import Source, catalog
from raycl.data.official import OFFICIAL
from raycl.engine import machine
from raycl.engine.feed import Resident
from raycl.engine.first_tasks import FirstTasks
from raycl.engine.loop import train_task
from raycl.engine.run import Run
from raycl.engine.shortcuts import Shortcuts
from raycl.files import atomic, home
from raycl.spec import RunSpec
from raycl.streams import Stream
from raycl.streams.base import task_sizes
from raycl.sweep.document import Value
from raycl.sweep.resolve import Resolver
from raycl.sweep.settings import stacked

Outcome = dict[str, Tensor]

# Three tasks of two full batches and a short one. The rate is low because rounding errors grow with it.
SETTINGS: Mapping[str, Scalar] = {
    "stream": "split",
    "method": "er",
    "precision": "float64",
    "hidden": "16x16",
    "train_rows": 23,
    "test_rows": 20,
    "epochs": 1,
    "per_class": 2,
    "lr": 0.01,
}
TASKS = 3


class TinyRuns:
    def __init__(self, kind: str, part: type[Component], settings: Mapping[str, Scalar]) -> None:
        self.kind, self.part = kind, part
        self._resolver = Resolver()
        own: dict[str, Scalar] = {
            "dataset": _digits(32 if kind == "network" and not part.is_built_in() else 12)
        }
        if kind == "stream":  # with classes enough for any layout, and no download
            own = {
                "dataset": _digits(12, turns=4),
                "features": None,
                "network": "mlp",
                "schedule": "constant",
            }
        if issubclass(part, Stream) and part.joins_by_name:
            own["dataset"] = f"{_digits(12)}+{_digits(12)}"
        # The component's own settings keep their defaults.
        own_keys = {field.name for field in self.fields}
        self._layers = [{k: v for k, v in (dict(SETTINGS) | own).items() if k not in own_keys}]
        self._layers += [{kind: part.name, **part.tiny}, dict(settings)]
        cell = self.spec().cell
        if "tasks" not in settings and len(task_sizes(cell.stream, cell.source)) > TASKS:
            self._layers.append({"tasks": TASKS})
        self.cell = self.spec().cell

    @property
    def fields(self) -> list[dataclasses.Field[Any]]:
        """The component's own settings."""
        common = {field.name for field in dataclasses.fields(Stream)} if self.kind == "stream" else set()
        return [field for field in dataclasses.fields(self.part) if field.name not in common]

    def spec(self, changes: Mapping[str, Scalar] | None = None, seed: int = 0) -> RunSpec:
        layers = (
            {key: Value(raw, "check") for key, raw in layer.items()}
            for layer in (*self._layers, changes or {})
        )
        return RunSpec(self._resolver.cell(stacked(*layers), "check"), seed)

    def other_values(self, key: str) -> list[Scalar]:
        """Valid values of one of the component's settings, other than the one in use."""
        if key not in self.cell.settings:  # the run's other parts leave it unused
            return []
        value, kind = self.cell.settings[key], get_type_hints(self.part)[key]
        others: list[Any] = []
        if get_origin(kind) is Literal:
            others = list(get_args(kind))
        elif isinstance(value, bool):
            others = [not value]
        elif isinstance(value, int):
            others = [value // 2, value + 1, 1, 2]
        elif isinstance(value, float):
            others = [value / 2, value * 2, 0.5, value / 100, value * 100]
        valid = []
        for other in dict.fromkeys(others):
            with contextlib.suppress(ValueError):
                valid.append(self.part.parse(key, other))
        return [other for other in valid if other != value]

    def start(self, spec: RunSpec, device: str = "cpu") -> Run:
        return Run(spec, _resident(spec.cell.source, device))

    def plainly(self, spec: RunSpec, device: str = "cpu") -> Run:
        run = self.start(spec, device)
        while not run.finished:
            train_task([run])
        return run

    def with_shortcuts(self, specs: list[RunSpec], batched: bool, device: str = "cpu") -> list[Run]:
        """Raises `ShortcutError` where a sweep would fall back to the plain way."""
        first_tasks, data = FirstTasks(specs), _resident(specs[0].cell.source, device)
        runs = [Run(spec, data, first_tasks.method_for(spec)) for spec in specs]
        with Shortcuts(runs, first_tasks, batched, graphs=device == "cuda") as shortcuts:
            while not shortcuts.finished:
                shortcuts.advance()
        return runs

    def alone(self, spec: RunSpec) -> Outcome:
        return outcome(self.plainly(spec))

    @functools.cached_property
    def reference(self) -> Outcome:
        return self.alone(self.spec())


def held(run: Run) -> Outcome:
    """A copy of all that a run holds."""
    learned = run.learned()
    found = {f"the network's {key}": tensor for key, tensor in learned["net"].items() if key != "loss_sum"}
    found |= {f"state[{key!r}]": tensor for key, tensor in learned["state"].items()}
    return found | {"the memory": torch.tensor(run.memory.samples)}


def outcome(run: Run, predict: bool = True) -> Outcome:
    found = held(run) | {"the accuracies": torch.tensor([value for row in run.matrix for value in row])}
    if predict and not run.diverged:
        batch = run.feed.test(0, torch.from_numpy(run.tasks[0].test).to(run.feed.data.device))
        found["the predictions"] = run.cell.method.predict(run.net, batch, dict(run.state))
    return found


def difference(one: Outcome, other: Outcome, tolerance: float = 0.0) -> str | None:
    """The name of the first thing that differs."""
    for name in one | other:
        if name not in one or name not in other or one[name].shape != other[name].shape:
            return name
        if not torch.allclose(
            one[name].double().cpu(), other[name].double().cpu(), tolerance, tolerance, equal_nan=True
        ):
            return name
    return None


@functools.lru_cache(maxsize=4)
def _resident(source: Source, device: str) -> Resident:
    return Resident(source, source.load(), machine.placement(device))


def _digits(side: int, turns: int = 1) -> str:
    """The path of the built-in digits as colour images of a size. Each quarter turn adds ten classes."""
    path = home() / "check" / f"digits-{side}-{turns}.npz"
    if not path.exists():
        arrays = catalog.load(OFFICIAL["digits"])._asdict()
        nearest = np.arange(side) * 8 // side
        for split in ("train", "test"):
            grey, labels = arrays[f"x_{split}"][:, nearest][:, :, nearest], arrays[f"y_{split}"]
            colour = np.concatenate([grey, grey // 2, 255 - grey], axis=3)
            arrays[f"x_{split}"] = np.concatenate([np.rot90(colour, turn, (1, 2)) for turn in range(turns)])
            arrays[f"y_{split}"] = np.concatenate([labels + 10 * turn for turn in range(turns)])
        with atomic(path) as file:
            np.savez(file, **arrays)
    return str(path)
