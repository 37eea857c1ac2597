"""The frozen description of one run, and its id."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from raycl.component import Component, Scalar, setting
from raycl.hashing import digest

if TYPE_CHECKING:
    from raycl.augment import Transform
    from raycl.data import Source
    from raycl.memory import Writer
    from raycl.methods import Method
    from raycl.models import Network, Optimizer
    from raycl.streams import Stream


class Training(Component):
    """Settings of the training loop. Its revision is the engine's."""

    name = "training"

    lr: float = setting(default=0.1, help="learning rate", gt=0)
    epochs: int = setting(default=1, help="passes over each task", ge=1, le=10_000)
    batch_size: int = setting(default=10, help="new rows a step", ge=1, le=10**6)
    precision: Literal["float32", "float64"] = setting(default="float32", help="of weights and inputs")
    updates: int = setting(
        default=1, neutral=1, help="steps on each batch of new rows, with fresh memory rows", ge=1, le=1000
    )
    schedule: Literal["constant", "cosine", "steps"] = setting(
        default="constant", neutral="constant", help="of the rate, within each task"
    )
    milestones: str | None = setting(
        default=None,
        neutral=None,
        help="the epochs after which schedule: steps lowers the rate, such as 35x45",
        pattern=r"^[1-9]\d{0,4}(x[1-9]\d{0,4}){0,99}$",
    )
    decay: float = setting(default=0.1, neutral=0.1, help="the rate's factor at each milestone", gt=0, le=1)
    eval_every: int | None = setting(default=None, neutral=None, help="also test every N steps", ge=1)

    @property
    def milestone_epochs(self) -> list[int]:
        return [int(epoch) for epoch in self.milestones.split("x")] if self.milestones else []

    def settings(self) -> dict[str, Scalar]:
        settings = super().settings()
        if self.schedule != "steps":
            del settings["milestones"], settings["decay"]
        return settings


class Replay(Component):
    """Settings of every method that has a memory."""

    name = "replay"

    buffer_size: int = setting(default=200, help="slots in the memory", ge=1, le=10**9, later=True)
    per_class: int | None = setting(
        default=None, help="buffer_size, as slots for each class of each task", ge=1, le=10**9, later=True
    )
    replay_batch: int = setting(default=10, help="memory rows a step", ge=1, le=10_000, later=True)


@dataclass(frozen=True, kw_only=True)
class Cell:
    """Everything that decides a run's result but the seed."""

    source: Source
    stream: Stream
    method: Method
    writer: Writer | None
    replay: Replay | None
    training: Training
    network: Network
    optimizer: Optimizer
    augment: Transform
    # Settings that differ from the stream's paper. A run with any is labelled reduced.
    departures: tuple[str, ...] = ()

    @property
    def parts(self) -> dict[str, Component]:
        values = ((field.name, getattr(self, field.name)) for field in dataclasses.fields(self))
        return {
            kind: part for kind, part in values if kind in ("stream", "method", *self.method.part_kinds())
        }

    @cached_property
    def settings(self) -> dict[str, Scalar]:
        """Flat keys and values, as a sweep file would give them."""
        parts = self.parts
        flat: dict[str, Scalar] = {kind: part.name for kind, part in parts.items() if part.name != kind}
        for part in parts.values():
            flat |= part.settings()
        flat |= {key: getattr(part, key) for part in parts.values() for key in part.own_keys() & flat.keys()}
        return {key: value for key, value in flat.items() if key not in self.method.ignores}

    @cached_property
    def active_settings(self) -> dict[str, Scalar]:
        """Without those at their neutral value. They are the same in every version that can make the run."""
        neutral: dict[str, Scalar] = {kind: p.name for kind, p in self.parts.items() if p.does_nothing}
        for part in self.parts.values():
            neutral |= part.neutral_settings()
        for part in self.parts.values():
            for key in part.own_keys() - part.neutral_settings().keys():
                neutral.pop(key, None)
        return {key: value for key, value in self.settings.items() if (key, value) not in neutral.items()}

    @property
    def writes_every_step(self) -> bool:
        return bool(self.writer and self.writer.every_step and "write_after" not in self.method.ignores)

    @property
    def replayed_rows(self) -> int:
        """In each draw from a full memory."""
        if not self.replay:
            return 0
        return min(self.method.rows_drawn(self.replay.replay_batch), self.replay.buffer_size)

    @property
    def packable(self) -> bool:
        return self.method.packable and self.network.packable and self.stream.is_packable(self.source)

    @cached_property
    def revisions(self) -> dict[str, int | str]:
        return revisions_of({kind: type(part) for kind, part in self.parts.items()})

    @cached_property
    def id(self) -> str:
        return self._digest(without=set())

    @cached_property
    def first_task_id(self) -> str:
        """Equal for cells whose first task, given the seed, is trained alike."""
        if self.writes_every_step or self.method.first_task_uses_memory or self.training.eval_every:
            return self.id
        fields = (field for part in (self.method, Replay) for field in dataclasses.fields(part))
        return self._digest(without=self._memory_keys | {f.name for f in fields if f.metadata.get("later")})

    @cached_property
    def batch_id(self) -> str:
        """Equal for cells that can train as one batch: they differ in indices and real numbers alone."""
        if not self.packable:
            return self.id
        return self._digest(without=self._memory_keys | {"lr", *self.method.real_settings()})

    @property
    def _memory_keys(self) -> set[str]:
        return {"writer", "buffer_size", "per_class", *(self.writer.settings() if self.writer else ())}

    def _digest(self, without: set[str]) -> str:
        # Data enters by its identity, not by what the user calls it; `per_class` restates `buffer_size`.
        without = without | {"dataset", "weights", "per_class"}
        settings = {k: v for k, v in self.active_settings.items() if k not in without and v is not None}
        revisions = {kind: number for kind, number in self.revisions.items() if kind not in without}
        return digest([self.source.id, settings, revisions])

    @property
    def outputs(self) -> int:
        return self.method.output_width(self.source)


def revisions_of(parts: Mapping[str, type[Component]]) -> dict[str, int | str]:
    return {kind: part.revision_among(parts) for kind, part in parts.items() if not part.does_nothing}


@dataclass(frozen=True)
class RunSpec:
    """One run. Its result is a function of this."""

    cell: Cell
    seed: int

    @cached_property
    def id(self) -> str:
        return digest([self.cell.id, self.seed])

    @property
    def first_task_id(self) -> tuple[str, int]:
        return self.cell.first_task_id, self.seed
