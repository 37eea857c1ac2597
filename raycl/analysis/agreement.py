"""How far a paper's cells are from their published accuracy."""

from collections.abc import Sequence
from statistics import fmean

from raycl.analysis.paper import PaperCell
from raycl.report.document import Entry, Section, Table
from raycl.report.scores import ACCURACY

CLOSE = 0.03


def table(cells: Sequence[PaperCell], streams: dict[str, str]) -> Table | None:
    """For each stream, how many full cells are close to the paper, and a row for each that is not."""
    sections, records = [], []
    for stream, name in streams.items():
        gaps, rows = [], []
        for cell in cells:
            ours, theirs = ACCURACY.point(cell), cell.published_value("accuracy")
            if not cell.has(stream=stream) or cell.reduction or ours is None or theirs is None:
                continue
            gaps.append(gap := ours.mean - theirs)
            label = ", ".join(cell.name)
            records.append(
                {"stream": stream, "cell": label, "mean": ours.mean, "published": theirs, "n": ours.n}
            )
            if abs(gap) > CLOSE:
                texts = str(ours.n), ACCURACY.text(theirs), ACCURACY.text(gap, sign="+")
                rows.append([Entry(label), ACCURACY.entry(cell), *map(Entry, texts)])
        if gaps:
            count = f"{len(gaps) - len(rows)} of {len(gaps)} within {100 * CLOSE:.0f} points"
            sections.append(
                Section(rows, f"{name}: {count}; mean gap {ACCURACY.text(fmean(gaps), sign='+')}")
            )
    if not sections:
        return None
    return Table(
        name="gaps",
        title="Cells far from the paper",
        caption=f"Full cells whose mean accuracy is over {100 * CLOSE:.0f} points from the published one. "
        "Ours is the mean over n seeds ± its 95% t interval.",
        align="lrrrr",
        header=[list(map(Entry, ("Cell", "Ours", "n", "Paper", "Gap")))],
        sections=sections,
        records=records,
    )
