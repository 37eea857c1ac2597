"""The plot of a search's space: validation accuracy against each setting, and a map of the first two."""

import io
import math
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import SubFigure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from raycl.report.cells import heading
from raycl.report.formats.style import COLOURS, figure, literal, rendered
from raycl.searching.definition import Candidate
from raycl.searching.halving import Halving, Standing
from raycl.searching.space import Choice, Range
from raycl.searching.summary import titles

COLUMNS = 3
_MARK = "Software", "raycl search"
_OUTLINES = {
    "finalists": {"marker": "o", "s": 60, "edgecolors": "black", "linewidths": 0.6},
    "defaults": {"marker": "s", "s": 95, "edgecolors": COLOURS[3]},
    "winner": {"marker": "*", "s": 260, "edgecolors": COLOURS[1]},
}


def draw_space(halvings: Sequence[Halving]) -> bytes:
    """A PNG with a band for each search."""
    counts = [len(halving.search.space) + (len(halving.search.space) > 1) for halving in halvings]
    columns = min(COLUMNS, max(counts))
    rows = [-(-count // columns) for count in counts]
    with figure(max(4.5, 3.2 * columns), 3 * sum(rows)) as drawn:
        bands = drawn.subfigures(len(halvings), squeeze=False, height_ratios=rows).flat
        for band, title, halving, count, height in zip(
            bands, titles(halvings), halvings, counts, rows, strict=True
        ):
            band.suptitle(literal(f"{halving.search.sweep.name}: {title}"))
            _draw(band, [band.add_subplot(height, columns, n + 1) for n in range(count)], halving)
    info, buffer = PngInfo(), io.BytesIO()
    info.add_text(*_MARK)
    Image.open(io.BytesIO(rendered(drawn, "png"))).save(buffer, "png", pnginfo=info)
    return buffer.getvalue()


def is_plot(content: bytes) -> bool:
    return "\0".join(_MARK).encode() in content


def _draw(band: SubFigure, panels: list[Axes], halving: Halving) -> None:
    keys, column = list(halving.search.space), halving.ranked_by
    scored = [standing for standing in halving.standings if standing.score(column, 1) >= 0]
    lost = [standing for standing in halving.standings if standing.trouble]
    defaults, rungs = halving.search.candidate({}).cell.id, halving.search.rungs
    outlined = {
        "finalists": [s for s in scored if len(s.rows) == len(rungs[-1]) > 1],
        "defaults": [s for s in halving.standings if s.candidate.cell.id == defaults],
        "winner": [s for s in scored if s is halving.winner],
    }

    def along(key: str | None, standings: list[Standing]) -> list[float]:
        """Places along a setting, or along accuracy, where a candidate with no score sits at 0."""
        if key is None:
            return [100 * max(0, standing.score(column, 1)) for standing in standings]
        return [_place(halving.search.space[key], key, standing.candidate) for standing in standings]

    pairs: list[tuple[str, str | None]] = [(keys[0], keys[1])] if len(keys) > 1 else []
    for axes, (x, y) in zip(panels, [*pairs, *((key, None) for key in keys)], strict=True):
        axes.margins(0.08)
        _scale(axes, axes.xaxis, halving, x)
        if y:
            _scale(axes, axes.yaxis, halving, y)
            dots = axes.scatter(along(x, scored), along(y, scored), 22, along(None, scored))
            band.colorbar(dots, ax=axes, label=heading(column))
        else:
            axes.set_ylabel(f"validation {heading(column)}, first seed")
            axes.scatter(along(x, scored), along(y, scored), 12, label="candidates")
        if lost:
            axes.scatter(along(x, lost), along(y, lost), 20, "black", marker="x", label="diverged or failed")
        for label, standings in outlined.items():
            if standings:
                style = _OUTLINES[label] | {"facecolors": "none", "label": label}
                axes.scatter(along(x, standings), along(y, standings), **style)  # type: ignore[arg-type]
    band.legend(*panels[-1].get_legend_handles_labels(), loc="outside lower center", ncols=len(panels) + 2)


def _place(dimension: Range | Choice, key: str, candidate: Candidate) -> float:
    if key not in candidate.cell.settings:
        return math.nan  # not drawn
    value = candidate.point[key]
    return dimension.probes.index(value) if isinstance(dimension, Choice) else float(str(value))


def _scale(axes: Axes, axis: Axis, halving: Halving, key: str) -> None:
    dimension = halving.search.space[key]
    axis.set_label_text(key)
    if isinstance(dimension, Choice):
        labels = list(map(literal, dimension.probes))
        slanted = axis is axes.xaxis and len(labels) * max(map(len, labels)) > 40
        slant: dict[str, Any] = {"rotation": 25, "horizontalalignment": "right"} if slanted else {}
        axis.set_ticks(range(len(labels)), labels, **slant)
    elif dimension.log:
        (axes.set_xscale if axis is axes.xaxis else axes.set_yscale)("log")
        axis.set_minor_formatter(NullFormatter())
        if dimension.high < 200 * dimension.low:  # powers of ten would be too few
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter("{x:g}")
    elif dimension.step:
        axis.set_major_locator(MaxNLocator("auto", integer=True))
