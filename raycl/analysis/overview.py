"""How much of each of a paper's tables and figures has been run, and how near the paper it is."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from raycl.analysis.agreement import CLOSE, gaps, points
from raycl.analysis.claims import NOT_RUN, Claim
from raycl.analysis.paper import PaperCell
from raycl.record import Row
from raycl.report.document import Entry, Section, Table
from raycl.report.scores import FORGETTING, Metric


class Part(NamedTuple):
    """A table or a figure, or as much of it as is on one stream."""

    item: str  # such as "Table 2"
    subject: str
    cells: Sequence[PaperCell]
    metrics: Sequence[Metric] = ()  # those whose published values it is measured against
    claims: Sequence[Claim] = ()  # what it is judged by, if the paper gave no values


def table(paper: str, parts: Sequence[Part], close: float = CLOSE) -> Table:
    records = [_record(part, close) for part in parts]
    columns = {"item": "In the paper", "subject": "On", "run": "Run", "seeds": "Seeds", "near": "How near"}
    return Table(
        name="overview",
        title=f"What has been run of {paper}",
        caption="A gap is ours minus the paper's. Only full runs are set against published values.",
        align="l" * len(columns),
        header=[list(map(Entry, columns.values()))],
        sections=[Section([[Entry(record[key] or "–") for key in columns] for record in records])],
        records=records,
    )


def _record(part: Part, close: float) -> Row:
    scored = [cell for cell in part.cells if cell.done]
    full = [cell for cell in scored if not cell.reduction]
    verdicts = [f"“{c.text}”: {c.labelled_verdict}" for c in part.claims if c.verdict != NOT_RUN]
    near = "; ".join(filter(None, [_nearness(part, close), *verdicts]))
    if scored and not near:
        near = "reduced, so not compared" if part.metrics and not full else "no published values"
    return {
        "item": part.item,
        "subject": part.subject,
        "run": _extent(len(full), len(scored) - len(full), len(part.cells)),
        "seeds": _seeds(scored),
        "near": near,
        "cells": len(part.cells),
        "full_cells": len(full),
        "reduced_cells": len(scored) - len(full),
    }


def _extent(full: int, reduced: int, cells: int) -> str:
    kinds = [(count, word) for count, word in ((full, "in full"), (reduced, "reduced")) if count]
    words = (word if count == cells else f"{count} of {cells} cells {word}" for count, word in kinds)
    return ", ".join(words) or NOT_RUN


def _seeds(scored: Sequence[PaperCell]) -> str:
    """Such as "1 to 2 of 5"."""
    counts = sorted({len(cell.done) for cell in scored})
    if not counts:
        return ""
    run, wanted = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else str(counts[0]), len(scored[0].rows)
    return run if counts == [wanted] else f"{run} of {wanted}"


def _nearness(part: Part, close: float) -> str:
    if not (found := gaps(part.cells, part.metrics)):
        return ""
    metric, sizes = part.metrics[0], [gap.size for gap in found]
    within = f"{close} in forgetting" if metric.name == FORGETTING.name else points(close)
    mean, widest = (metric.text(size, sign="+") for size in (fmean(sizes), max(sizes, key=abs)))
    near, poor = sum(gap.is_within(close) for gap in found), sum(bool(gap.cell.poor_target) for gap in found)
    text = f"{near} of {len(found)} within {within}; mean gap {mean}, widest {widest}"
    return text + f"; {poor} against a poor target" * bool(poor)
