"""From sample numbers to batches. Sample `task * rows + row` is a training row as one task shows it."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from raycl.augment import Transform
from raycl.data import Arrays, Batch, Source
from raycl.engine.contract import shape_error
from raycl.spec import Cell
from raycl.streams import TaskData


class Resident:
    """A data set on the device, shared by the runs of a pack. On a CPU it is not copied."""

    def __init__(self, source: Source, arrays: Arrays, device: torch.device) -> None:
        self.source, self.loaded, self.device = source, arrays, device
        if source.by_name:
            arrays = arrays._replace(
                y_train=arrays.y_train % source.classes, y_test=arrays.y_test % source.classes
            )
        self.arrays = arrays
        with warnings.catch_warnings():
            # Arrays from Ray's object store are read-only. All that leaves this file is copied from them.
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            self.x_train, self.y_train, self.x_test, self.y_test = (
                torch.from_numpy(a.reshape(len(a), -1) if a.ndim > 1 else a).to(device) for a in arrays
            )
        self.scale = 255 if arrays.x_train.dtype == np.uint8 else 1
        self.test_sets: dict[Any, Any] = {}  # kept for evaluation.py

    def inputs(self, x: Tensor, rows: Tensor, dtype: torch.dtype) -> Tensor:
        return F.embedding(rows, x).to(dtype).div_(self.scale)

    @cached_property
    def class_means(self) -> np.ndarray:
        """(classes, width): the mean training input of the data set that each class is from."""
        x, y = self.arrays.x_train.reshape(-1, self.source.width), self.arrays.y_train
        parts = self.source.part_classes
        means = [x.mean(0, np.float64, where=np.isin(y, part)[:, None]) / self.scale for part in parts]
        return np.repeat(means, [len(part) for part in parts], axis=0)

    @cached_property
    def channel_moments(self) -> np.ndarray:
        """(2, width): the training rows' mean and deviation in each input's channel, or 1 if constant."""
        x = self.arrays.x_train.reshape(-1, self.source.shape[-1])
        mean = x.mean(0, np.float64)
        squares = sum(np.square(part - mean).sum(0) for part in np.array_split(x, 1 + x.size // 2**22))
        deviation = np.where(x.min(0) < x.max(0), np.sqrt(squares / len(x)), self.scale)
        return np.tile(np.stack([mean, deviation]) / self.scale, self.source.width // len(mean))


@dataclass(frozen=True)
class Feed:
    """One run's view of the data."""

    data: Resident
    dtype: torch.dtype
    flat: bool
    # A row a task, for streams that have them: "turns", "permutations", "means" and "heads".
    tables: dict[str, Tensor]
    augment: Transform
    moments: Tensor | None  # `Resident.channel_moments`, if the stream is normalised
    # By task. They are Python, so such runs are not batched.
    transforms: dict[int, Callable[[Tensor], Tensor]]
    channels_last: bool = True  # in memory, which convolutions prefer and vmap cannot do

    @classmethod
    def of(cls, cell: Cell, tasks: list[TaskData], data: Resident) -> "Feed":
        dtype = getattr(torch, cell.training.precision)
        tables = {}
        if any(task.permutation is not None for task in tasks):
            same = np.arange(cell.source.width)
            permutations = [same if task.permutation is None else task.permutation for task in tasks]
            tables["permutations"] = torch.from_numpy(np.stack(permutations))
        if any(task.angle for task in tasks):
            tables["turns"] = torch.from_numpy(
                np.stack([_turn(cell.source, task.angle or 0) for task in tasks])
            )
        if cell.stream.centered:
            means = data.class_means[[task.classes[0] for task in tasks]]
            tables["means"] = torch.from_numpy(means).to(dtype)
        if cell.stream.heads:
            heads = [np.isin(np.arange(cell.source.classes), task.classes) for task in tasks]
            tables["heads"] = torch.from_numpy(np.stack(heads))
        moments = (
            torch.tensor(data.channel_moments).to(data.device, dtype) if cell.stream.normalizes else None
        )
        tables = {key: table.to(data.device) for key, table in tables.items()}
        transforms = {index: task.transform for index, task in enumerate(tasks) if task.transform}
        return cls(data, dtype, cell.network.flat, tables, cell.augment, moments, transforms)

    @property
    def row_shape(self) -> tuple[int, ...]:
        shape = self.data.source.shape
        return (self.data.source.width,) if self.flat else (shape[-1], *shape[:-1])

    @property
    def pass_rows(self) -> int:
        """Rows in one forward pass outside training. On a CPU, their activations should stay in the cache."""
        if self.data.device.type == "cpu":
            return 1000 if self.flat else 25
        return 20_000 if self.flat else 1000

    def placed(self, array: np.ndarray) -> Tensor:
        """On the device, with reals in the run's precision. The host does not wait for a GPU to take it."""
        tensor, device = torch.from_numpy(array), self.data.device
        if device.type == "cuda":
            tensor = tensor.pin_memory().to(device, non_blocking=True)
        return tensor.to(self.dtype) if tensor.is_floating_point() else tensor

    def samples(self, task: int, rows: np.ndarray) -> np.ndarray:
        return task * len(self.data.y_train) + rows

    def labels(self, samples: np.ndarray) -> np.ndarray:
        return self.data.arrays.y_train[samples % len(self.data.y_train)]

    def train(self, samples: Tensor, uniform: Tensor | None = None) -> Batch:
        """With random numbers for each row, it is augmented."""
        count = len(self.data.y_train)
        rows, task = samples % count, samples // count
        own = {key: F.embedding(task, table) for key, table in self.tables.items()}
        x = self._shown(self.data.inputs(self.data.x_train, rows, self.dtype), task, own, uniform)
        return Batch(x, self.data.y_train[rows], task, own.get("heads"))

    def batches(self, samples: np.ndarray, size: int) -> Iterator[Batch]:
        return map(self.train, self.placed(samples).split(size) if len(samples) else ())

    def test(self, task: int, rows: Tensor) -> Batch:
        own = {key: table[task].expand(len(rows), -1) for key, table in self.tables.items()}
        tasks = torch.full_like(rows, task)
        x = self._shown(self.data.inputs(self.data.x_test, rows, self.dtype), tasks, own)
        head = own["heads"].clone() if "heads" in own else None
        return Batch(x, self.data.y_test[rows], tasks, head)

    def _shown(
        self, x: Tensor, task: Tensor, own: dict[str, Tensor], uniform: Tensor | None = None
    ) -> Tensor:
        """Flat rows as the network gets them. `own` has each row's line of each table."""
        shape = self.data.source.shape
        for index, transform in self.transforms.items():
            if (mine := task == index).any():
                given = x[mine].view(-1, *shape).movedim(-1, 1)
                changed = transform(given)
                if getattr(changed, "shape", None) != given.shape:
                    raise ValueError(
                        f"task {index}'s transform must give a tensor of shape {tuple(given.shape)}"
                    )
                x[mine] = changed.movedim(1, -1).flatten(1).to(x)
        if "turns" in own:
            x = F.pad(x, (1, 0)).gather(1, own["turns"])
        if uniform is not None:
            images = x.view(-1, *shape).movedim(-1, 1)
            changed = self.augment.apply(images, uniform)
            if getattr(changed, "shape", None) != images.shape:
                raise shape_error(self.augment, "apply", tuple(images.shape), changed)
            x = changed.movedim(1, -1).flatten(1)
        if "means" in own:
            x = x - own["means"]
        if self.moments is not None:
            x = (x if "means" in own else x - self.moments[0]) / self.moments[1]
        if "permutations" in own:
            x = x.gather(1, own["permutations"])
        if self.flat:
            return x
        x = x.view(-1, *shape).movedim(-1, 1)
        return x if self.channels_last else x.contiguous()


def _turn(source: Source, angle: float) -> np.ndarray:
    """For each input of a turned image, the nearest one of the image, counting from 1. Corners get 0."""
    numbers = np.arange(1, source.width + 1, dtype=np.int32).reshape(source.shape)
    planes = [Image.fromarray(plane.copy()).rotate(angle) for plane in np.moveaxis(numbers, -1, 0)]
    return np.stack([np.asarray(plane, np.int64) for plane in planes], -1).ravel()
