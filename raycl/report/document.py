"""What a report holds, apart from any format. Every string is plain text, which each format escapes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from raycl.record import Row


@dataclass(frozen=True)
class Entry:
    """One place in a table."""

    text: str = ""
    spread: str = ""  # what follows ±
    marks: str = ""  # of the notes that apply
    span: int = 1
    style: Literal["plain", "strong", "quiet"] = "plain"


class Note(NamedTuple):
    text: str
    mark: str = ""


class Section(NamedTuple):
    """Rows between two rules."""

    rows: Sequence[Sequence[Entry]]
    title: str = ""


@dataclass(kw_only=True)
class Item:
    """A table or a figure."""

    name: str  # of its files
    title: str
    caption: str
    number: int | None = None  # in its paper
    notes: Sequence[Note] = ()
    # What is reduced or has no result. A figure prints these, since a picture gets copied without its notes.
    warnings: Sequence[str] = ()
    records: Sequence[Row] = ()  # its numbers, not rounded, for CSV
    caveats: Sequence[str] = ()  # those of its notes that CSV repeats on every line, having no other place

    @property
    def kind(self) -> str:
        return "table" if isinstance(self, Table) else "figure"

    @property
    def heading(self) -> str:
        return f"{self.kind.title()} {self.number}. {self.title}" if self.number else self.title


@dataclass(kw_only=True)
class Table(Item):
    align: str  # a letter a column: l for text, r for numbers
    header: Sequence[Sequence[Entry]]
    sections: Sequence[Section]

    def spreads(self) -> list[bool]:
        """Which columns have a ±. They are set as two, so that the digits line up."""
        rows = (row for section in self.sections for row in section.rows)
        having = {column for row in rows for column, entry in placed(row) if entry.spread}
        return [column in having for column in range(len(self.align))]


def placed(row: Sequence[Entry]) -> Iterator[tuple[int, Entry]]:
    """Each entry with the first column that it covers."""
    column = 0
    for entry in row:
        yield column, entry
        column += entry.span


class Point(NamedTuple):
    x: float
    mean: float
    half_width: float | None
    n: int
    sd: float | None = None

    def spread(self, kind: str) -> float | None:
        """One of `statistics.SPREADS`."""
        return {"ci95": self.half_width, "sd": self.sd}[kind]


@dataclass(frozen=True)
class Series:
    """Series with one label look alike throughout a figure."""

    label: str
    points: Sequence[Point]
    reduction: str = ""
    level: bool = False  # one point that holds for every x
    aside: float | None = None  # another value for the last point, drawn in a strip after it
    boundaries: tuple[float, ...] = ()  # the x at which one task gives way to the next


@dataclass(frozen=True)
class Panel:
    title: str
    x_label: str
    series: Sequence[Series]
    x_kind: Literal["tasks", "steps", "setting", "bytes"]
    metric: str = "accuracy"  # or "pooled_accuracy", "earlier_accuracy" or "forgetting"
    scale_of: str = ""  # panels with the same text here and the same metric share their y limits
    aside: str = ""  # what its series have in the strip, in a word: "paper" or "pooled"
    spread: str = "ci95"  # what its bands and bars show


class Heatmap(NamedTuple):
    title: str
    matrix: np.ndarray  # (after task, on task), NaN where the task was yet to come


@dataclass(kw_only=True)
class Figure(Item):
    panels: Sequence[Panel] = ()
    heatmaps: Sequence[Heatmap] = ()
    columns: int = 3
    labels: Sequence[str] = ()  # these take the first colours, drawn here or not, so that figures agree


@dataclass
class Report:
    title: str
    lead: Sequence[str]
    items: Sequence[Table | Figure]
