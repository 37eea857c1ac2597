"""Tables and figures in a paper's layout, with the published values beside ours."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from raycl.analysis.footnotes import Footnotes, gap
from raycl.analysis.paper import Paper, PaperCell
from raycl.grouping import groups
from raycl.record import Row
from raycl.report import scores
from raycl.report.cells import GAPS
from raycl.report.document import Entry, Figure, Note, Panel, Report, Section, Table
from raycl.report.fairness import is_told_the_task
from raycl.report.formatting import plural
from raycl.report.scores import Metric
from raycl.report.text import tally


class Line(NamedTuple):
    """A row of a paper's table. Under each column heading is a cell, or a word in its place."""

    label: str
    slots: Sequence[PaperCell | str]


class Block(NamedTuple):
    lines: Sequence[Line]
    title: str = ""


def table(
    name: int | str,
    title: str,
    corner: str,
    columns: Mapping[str, Sequence[Metric]],
    blocks: Sequence[Block],
    notes: Sequence[str] = (),
) -> Table:
    """`name` is its number in the paper, if it has one. `columns` are its headings, each with its scores."""
    under = list(columns.values())
    slots = (pair for block in blocks for line in block.lines for pair in zip(line.slots, under, strict=True))
    scored = [(slot, metrics) for slot, metrics in slots if isinstance(slot, PaperCell)]
    cells = [cell for cell, _ in scored]
    footnotes, compared = Footnotes(cells, marked=True), any(cell.published for cell in cells)
    sections = [
        Section([row for line in lines for row in _rows(line, under, footnotes, compared)], heading)
        for lines, heading in blocks
    ]
    whose = [Entry()] * compared
    return Table(
        name=f"table{name}" if isinstance(name, int) else name,
        number=name if isinstance(name, int) else None,
        title=_titled(title, cells),
        caption=_means(cells, "±") + " Below each row, in italics, are the published values." * compared,
        align="l" * (1 + compared) + "r" * sum(map(len, under)),
        header=[
            [Entry(), *whose, *(Entry(column, span=len(metrics)) for column, metrics in columns.items())],
            [Entry(corner), *whose, *(Entry(metric.title) for metrics in under for metric in metrics)],
        ],
        sections=sections,
        notes=[*footnotes.notes, *map(Note, notes)],
        warnings=footnotes.warnings,
        records=[_record(cell, metric) for cell, metrics in scored for metric in metrics],
    )


def _rows(
    line: Line, under: Sequence[Sequence[Metric]], footnotes: Footnotes, compared: bool
) -> list[list[Entry]]:
    ours = [Entry(line.label), *[Entry("ours")] * compared]
    theirs = [Entry(style="quiet"), Entry("paper", style="quiet")]
    for slot, metrics in zip(line.slots, under, strict=True):
        if isinstance(slot, str):
            ours.append(Entry(slot, span=len(metrics)))
            theirs.append(Entry(span=len(metrics), style="quiet"))
            continue
        entries = (
            [metric.entry(slot) for metric in metrics] if slot.done else [Entry(gap(slot), span=len(metrics))]
        )
        ours += _marked(entries, 0, footnotes.of_ours(slot))
        texts = [_published(slot, metric) for metric in metrics]
        first = next((place for place, text in enumerate(texts) if text != "–"), 0)
        theirs += _marked([Entry(text, style="quiet") for text in texts], first, footnotes.of_published(slot))
    return [ours, theirs] if compared else [ours]


def _published(cell: PaperCell, metric: Metric) -> str:
    note = cell.published.get(metric.name, {}).get("note")
    return metric.text(cell.published_value(metric.name)) or note or "–"


def _marked(entries: list[Entry], place: int, marks: str) -> list[Entry]:
    return [
        dataclasses.replace(entry, marks=marks) if i == place else entry for i, entry in enumerate(entries)
    ]


def _record(cell: PaperCell, metric: Metric) -> Row:
    point = metric.point(cell)
    return {
        **{key: cell.settings.get(key) for key in ("stream", "method", "writer", "per_class", "buffer_size")},
        "metric": metric.name,
        "mean": point and point.mean,
        "ci95": point and point.half_width,
        "n": point.n if point else 0,
        "published": cell.published_value(metric.name),
        "published_note": cell.published.get(metric.name, {}).get("note"),
        **{status: cell.count(status) for status in GAPS},
        "reduced": cell.reduction,
        "told_the_task": is_told_the_task(cell.cell),
        "poor_target": cell.poor_target,
    }


def slots(cells: Sequence[PaperCell]) -> str:
    """The size of these cells' memory, which is smaller than the paper's if tasks were cut."""
    paper = cells[0].cell.settings["buffer_size"]
    ours = dict.fromkeys(f"{cell.settings['buffer_size']:,}" for cell in cells if cell.done)
    return (
        f"{paper:,} slots"
        if list(ours) in ([], [f"{paper:,}"])
        else f"{' or '.join(ours)} slots; {paper:,} in the paper"
    )


def over_tasks(paper: Paper, title: str, cells: Sequence[PaperCell], by: str) -> Panel:
    """A curve a cell, labelled by one of its settings."""
    series = [
        scores.over_tasks(paper.names[str(cell.settings[by])], cell, cell.published_value("accuracy"))
        for cell in cells
    ]
    return Panel(
        title, "Tasks trained", series, "tasks", scale_of=str(cells[0].settings["stream"]), aside="paper"
    )


def against(
    paper: Paper,
    title: str,
    cells: Sequence[PaperCell],
    key: str,
    x_label: str,
    metric: Metric,
) -> Panel:
    """A line a method along a setting. Runs that are reduced in different ways are not joined."""
    series = [
        scores.against(paper.names[alike[0].cell.method.name], alike, scores.setting(key), metric)
        for alike in groups(cells, lambda cell: (cell.cell.method.name, cell.variant and cell.variant.kind))
    ]
    return Panel(title, x_label, series, "setting", metric.name, scale_of=str(cells[0].settings["stream"]))


def figure(
    number: int, title: str, caption: str, cells: Sequence[PaperCell], panels: Sequence[Panel], columns: int
) -> Figure:
    footnotes = Footnotes(cells, marked=False)
    published = any(series.aside is not None for panel in panels for series in panel.series)
    poor = dict.fromkeys(cell.poor_target for cell in cells if cell.poor_target and published)
    return Figure(
        name=f"figure{number}",
        number=number,
        title=_titled(title, cells),
        caption=f"{_means(cells, 'with')} {caption}",
        panels=panels,
        columns=columns,
        notes=[*footnotes.notes, *(Note(f"A poor target. {reason}") for reason in poor)],
        warnings=footnotes.warnings,
        records=scores.panel_records(panels),
    )


def report(title: str, items: Sequence[Table | Figure | None], cells: Iterable[PaperCell]) -> Report:
    """`cells` are those of all the items, which may share some."""
    cells = list({cell.cell.id: cell for cell in cells}.values())
    scored = [cell for cell in cells if cell.done]
    reduced = sum(bool(cell.reduction) for cell in scored)
    lead = [
        f"{plural(len(cells), 'cell')}: {len(scored) - reduced} full, {reduced} reduced, "
        f"{len(cells) - len(scored)} with no result. {tally(cells)}."
    ]
    if reduced:
        lead.append("Reduced runs depart from the paper, so the published values are no yardstick for them.")
    return Report(title, lead, [item for item in items if item])


def _titled(title: str, cells: Sequence[PaperCell]) -> str:
    reduced = {bool(cell.reduction) for cell in cells if cell.done}
    return title + ("" if True not in reduced else " (partly reduced)" if False in reduced else " (reduced)")


def _means(cells: Sequence[PaperCell], joiner: str) -> str:
    counts = sorted({len(cell.done) for cell in cells if cell.done})
    if counts in ([], [1]):
        return "One seed a cell." if counts else "The store has no results for this."
    seeds = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else counts[0]
    return f"Mean over {seeds} seeds {joiner} its 95% t interval."
