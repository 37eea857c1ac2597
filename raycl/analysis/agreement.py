"""How far a paper's cells are from their published values."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from raycl.analysis.paper import PaperCell, pick
from raycl.record import Row
from raycl.report.document import Entry, Note, Section, Table
from raycl.report.scores import ACCURACY, Metric

CLOSE = 0.03


class Gap(NamedTuple):
    cell: PaperCell
    metric: Metric
    mean: float
    published: float

    @property
    def size(self) -> float:
        return self.mean - self.published

    def is_within(self, close: float) -> bool:
        return round(abs(self.size), 9) <= close


def gaps(cells: Sequence[PaperCell], metrics: Sequence[Metric]) -> list[Gap]:
    """One for each published value that has full runs."""
    return [
        Gap(cell, metric, ours.mean, theirs)
        for cell in cells
        for metric in metrics
        if not cell.reduction
        and (ours := metric.point(cell))
        and (theirs := cell.published_value(metric.name)) is not None
    ]


def points(close: float) -> str:
    return f"{100 * close:g} points"


def table(
    cells: Sequence[PaperCell],
    streams: Mapping[str, str],
    metrics: Sequence[Metric] = (ACCURACY,),
    close: float = CLOSE,
    notes: Sequence[str] = (),
) -> Table:
    """For each stream, how many full values are close to the paper, and a row for each that is not."""

    def count(some: Sequence[Gap]) -> str:
        return f"{sum(gap.is_within(close) for gap in some)} of {len(some)} within {points(close)}"

    def row(gap: Gap) -> list[Entry]:
        label = ", ".join(gap.cell.name) + f" ({gap.metric.title})" * (gap.metric != metrics[0])
        texts = str(len(gap.cell.done)), gap.metric.text(gap.published), gap.metric.text(gap.size, sign="+")
        return [Entry(label), gap.metric.entry(gap.cell), *map(Entry, texts)]

    sections = []
    for stream, name in streams.items():
        if some := gaps(pick(cells, stream=stream), metrics):
            mean = metrics[0].text(fmean(gap.size for gap in some), sign="+")
            far = [row(gap) for gap in some if not gap.is_within(close)]
            sections.append(Section(far, f"{name}: {count(some)}; mean gap {mean}"))
    every = gaps(cells, metrics)
    published = sum(cell.published_value(metric.name) is not None for cell in cells for metric in metrics)
    rest = f"; {published - len(every)} of the {published} published values have no full run"
    return Table(
        name="gaps",
        title="Cells far from the paper",
        caption=f"In all, {count(every)}{rest * (published > len(every))}. Listed are the full cells whose "
        "accuracy is further from the published one. Ours is the mean over n seeds ± its 95% t interval.",
        align="lrrrr",
        header=[list(map(Entry, ("Cell", "Ours", "n", "Paper", "Gap")))],
        sections=sections,
        notes=list(map(Note, notes)),
        records=list(map(_record, every)),
    )


def _record(gap: Gap) -> Row:
    return {
        "stream": gap.cell.settings["stream"],
        "cell": ", ".join(gap.cell.name),
        "mean": gap.mean,
        "published": gap.published,
        "n": len(gap.cell.done),
        "metric": gap.metric.name,
    }
