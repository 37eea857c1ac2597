"""Figures, drawn."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import figure as mpl
from matplotlib.axes import Axes
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, FuncFormatter, MaxNLocator, NullLocator

from raycl.grouping import groups
from raycl.report.document import Figure, Heatmap, Panel, Series
from raycl.report.formats import style

PAGE = 7.0  # inches across two columns of a paper
LINE = 0.15  # inches that a line of small text takes
LETTERS_AN_INCH = 17
MAX_WARNING_LINES = 5

Look = dict[str, Any]
_REDUCED: Look = {"linestyle": (0, (3, 1.5)), "markerfacecolor": "white"}
_LEVEL: Look = {"linestyle": (0, (1, 1.2)), "linewidth": 1.4}
_CURVES = ("tasks", "steps")
_Y_LABELS = {
    "forgetting": "Forgetting",
    "pooled_accuracy": "Final pooled accuracy (%)",
    "earlier_accuracy": "Accuracy on earlier tasks (%)",
}


def pictures(figure: Figure) -> dict[str, bytes]:
    """A figure's PNG and PDF."""
    drawn = draw(figure)
    return {kind: style.rendered(drawn, kind) for kind in ("png", "pdf")}


def width(figure: Figure) -> float:
    columns = min(figure.columns, len(figure.panels or figure.heatmaps))
    return min(PAGE, 0.8 + 2.2 * columns if figure.heatmaps else 1.2 + 3.2 * columns)


def draw(figure: Figure) -> mpl.Figure:
    count, inches = len(figure.panels or figure.heatmaps), width(figure)
    columns = min(figure.columns, count)
    rows = math.ceil(count / columns)
    looks = _looks(figure)
    legend = _legend(figure.panels, looks)
    labels = [str(handle.get_label()) for handle in legend]
    legend_rows = _legend_rows(labels, inches)
    legend_lines = legend_rows * max((label.count("\n") + 1 for label in labels), default=0)
    warnings = _warning_lines(figure)
    if len(warnings) > MAX_WARNING_LINES:
        warnings[MAX_WARNING_LINES - 1 :] = ["… The figure's notes have the rest."]
    names = [panel.title for panel in figure.panels] or [title for title, _ in figure.heatmaps]
    titles = [textwrap.wrap(name, int(13 * inches / columns), break_on_hyphens=False) for name in names]
    row_height = inches * 0.85 / columns if figure.heatmaps else 2.6 if rows == 1 else 2.0
    row_height += LINE * max(map(len, titles))

    with style.figure(inches, rows * row_height + LINE * (legend_lines + len(warnings) + 1)) as drawn:
        axes = [drawn.add_subplot(rows, columns, place + 1) for place in range(count)]
        for ax, title in zip(axes, titles, strict=True):
            ax.set_title(style.literal("\n".join(title)))
        if figure.heatmaps:
            _heatmaps(drawn, axes, figure.heatmaps, columns)
        else:
            _panels(axes, figure.panels, looks)
        if legend:
            ncols = math.ceil(len(legend) / legend_rows)
            # A space keeps a name that starts with an underscore from being hidden.
            labels = [f" {style.literal(label)}" for label in labels]
            drawn.legend(legend, labels, loc="outside upper center", ncols=ncols, handletextpad=0.3)
        if warnings:
            text = style.literal("\n".join(warnings))
            drawn.supxlabel(text, x=0.01, ha="left", fontsize=6.5, color="#555555")
        # Once, in place of a blind drawing before each file.
        ConstrainedLayoutEngine().execute(drawn)
        drawn.set_layout_engine(None)
    return drawn


def printed_in_full(figure: Figure) -> Sequence[str]:
    """The warnings, if the picture has room for them all."""
    return figure.warnings if len(_warning_lines(figure)) <= MAX_WARNING_LINES else ()


def _warning_lines(figure: Figure) -> list[str]:
    letters = int(width(figure) * (LETTERS_AN_INCH + 2))
    return [line for text in figure.warnings for line in textwrap.wrap(text, letters)]


def _legend_rows(labels: Sequence[str], inches: float) -> int:
    """The fewest with which the legend's columns fit."""
    for rows in range(1, len(labels)):
        columns = np.array_split([min(60, len(label)) + 8 for label in labels], math.ceil(len(labels) / rows))
        if sum(map(max, columns)) <= inches * LETTERS_AN_INCH:
            return rows
    return len(labels)


def _looks(figure: Figure) -> dict[str, Look]:
    """A colour and a marker for each label. Series with no runs count too, so gaps change no colour."""
    labels = dict.fromkeys([*figure.labels, *(s.label for panel in figure.panels for s in panel.series)])
    count = len(style.COLOURS)
    return {
        label: {"color": style.COLOURS[i % count], "marker": style.MARKERS[(i + 3 * (i // count)) % count]}
        for i, label in enumerate(labels)
    }


def _mixed(panels: Sequence[Panel]) -> bool:
    """Whether full and reduced runs share the figure."""
    return len({bool(series.reduction) for panel in panels for series in panel.series if series.points}) > 1


def _legend(panels: Sequence[Panel], looks: dict[str, Look]) -> list[Line2D]:
    shown = [s for panel in panels for s in panel.series if s.points or s.aside is not None]
    handles = []
    for alike in groups(shown, lambda series: series.label):
        label = alike[0].label
        look = looks[label] | (_LEVEL if all(series.level for series in alike) else {})
        handles.append(Line2D([], [], label=textwrap.fill(label, 60), **look))
    if _mixed(panels):
        handles.append(Line2D([], [], label="reduced runs", color="#777777", marker="o", **_REDUCED))
    return handles


def _panels(axes: list[Axes], panels: Sequence[Panel], looks: dict[str, Look]) -> None:
    mixed = _mixed(panels)
    placed = list(zip(axes, panels, strict=True))
    for ax, panel in placed:
        for series in filter(lambda series: series.points, panel.series):
            _series(ax, panel, series, looks[series.label] | (_REDUCED if mixed and series.reduction else {}))
        _boundaries(ax, panel, looks)
        ax.set(xlabel=style.literal(panel.x_label), ylabel=_y_label(panel))
        if not ax.lines:
            ax.text(0.45, 0.5, "no results", transform=ax.transAxes, ha="center", color="#777777")
    # Panels of one stream share their scales, so that places in them can be compared.
    for alike in groups(placed, lambda pair: (pair[1].scale_of, pair[1].x_label)):
        _x_axes(alike, looks)
    for alike in groups(placed, lambda pair: (pair[1].scale_of, _scale(pair[1]))):
        _y_axes([ax for ax, _ in alike], _scale(alike[0][1]))


def _boundaries(ax: Axes, panel: Panel, looks: dict[str, Look]) -> None:
    """Grey if all the series have the same, and otherwise in their colours."""
    kinds = groups((s for s in panel.series if s.boundaries), lambda series: series.boundaries)
    for first, *_ in kinds:
        colour = looks[first.label]["color"] if len(kinds) > 1 else "#777777"
        ax.grid(False, axis="x")
        for x in first.boundaries:
            ax.axvline(x, color=colour, linewidth=0.6, linestyle=(0, (2, 2)), zorder=1)


def _x_axes(alike: Sequence[tuple[Axes, Panel]], looks: dict[str, Look]) -> None:
    first, kind = alike[0][0], alike[0][1].x_kind
    lines = (s for _, panel in alike for s in panel.series if kind == "tasks" or not s.level)
    xs = sorted({point.x for series in lines for point in series.points})
    for ax, _ in alike[1:]:
        ax.sharex(first)
    first.autoscale(axis="x")
    if not xs:
        first.set_xticks([])
    elif kind == "tasks":
        first.set_xticks(_task_ticks(int(xs[-1])))
    elif kind != "steps":
        (_bytes_axis if kind == "bytes" else _setting_axis)(first, xs)
    if any(series.aside is not None for _, panel in alike for series in panel.series):
        _aside(alike, looks, last=xs[-1] if xs else 1)


def _y_axes(axes: Sequence[Axes], scale: int) -> None:
    limits = [ax.get_ylim() for ax in axes if ax.lines]
    # The interval of two or three seeds can reach far past what is possible.
    low, high = (-2, 102) if scale == 100 else (-1.02, 1.02)
    for ax in axes:
        if limits:
            ax.set_ylim(max(low, np.min(limits)), min(high, np.max(limits)))
        else:
            ax.set_yticks([])


def _scale(panel: Panel) -> int:
    return 1 if panel.metric == "forgetting" else 100


def _y_label(panel: Panel) -> str:
    accuracy = "Average accuracy (%)" if panel.x_kind in _CURVES else "Final accuracy (%)"
    return _Y_LABELS.get(panel.metric, accuracy)


def _series(ax: Axes, panel: Panel, series: Series, look: Look) -> None:
    scale = _scale(panel)
    points = [(point.x, point.mean, point.spread(panel.spread)) for point in series.points]
    x, mean, half = np.array(points, float).T * [[1], [scale], [scale]]
    shade: Look = {"color": look["color"], "alpha": 0.11, "linewidth": 0}
    if series.level and panel.x_kind != "tasks":
        ax.axhline(mean[0], **look | _LEVEL)
        if series.points[0].half_width:
            ax.axhspan(mean[0] - half[0], mean[0] + half[0], **shade)
        return
    if series.level:
        x, mean, half, look = np.array([1, x[0]]), mean.repeat(2), half.repeat(2), look | _LEVEL
    look = look | {"markersize": 4.5} if len(x) == 1 else look
    ax.plot(x, mean, markevery=math.ceil(len(x) / 25), markeredgewidth=0.7, **look)
    if panel.x_kind not in _CURVES or len(x) == 1:
        ax.vlines(x, mean - half, mean + half, color=look["color"], linewidth=0.8, alpha=0.6)
    else:
        ax.fill_between(x, mean - half, mean + half, **shade)


def _aside(alike: Sequence[tuple[Axes, Panel]], looks: dict[str, Look], last: float) -> None:
    """Other final values, such as the paper's, in a strip of their own after the last task."""
    step = max(last - 1, 1) / 7
    for ax, panel in alike:
        values = [(series.label, series.aside) for series in panel.series if series.aside is not None]
        # Side by side, since many lie within a point of each other.
        for x, (label, value) in zip(last + step * np.linspace(0.65, 1.35, len(values)), values, strict=True):
            ax.plot(x, _scale(panel) * value, markeredgewidth=0.7, **looks[label])
        ax.axvspan(last + 0.5 * step, last + 1.5 * step, color="#f1f1f1", zorder=0, linewidth=0)
    ticks = list(ax.get_xticks())
    ax.set_xticks([*ticks, last + step], [*(f"{tick:.0f}" for tick in ticks), panel.aside])
    ax.set_xlim(1 - step / 3, last + 1.5 * step)


def _task_ticks(tasks: int, most: int = 10) -> list[int]:
    if tasks <= most:
        return list(range(1, tasks + 1))
    round_ones = MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]).tick_values(0, tasks)
    return [1, *(int(tick) for tick in round_ones if 1 < tick < 0.86 * tasks), tasks]


def _setting_axis(ax: Axes, xs: Sequence[float]) -> None:
    """Logarithmic if that spaces the values more evenly, and ticked at the values if they leave room."""
    places = np.array(xs, float)
    positive = places[places > 0]
    if len(xs) > 2 and xs[0] > 0 and _crowding(np.log(places)) < _crowding(places):
        ax.set_xscale("log")
        places = np.log(places)
    elif len(positive) > 2 and xs[0] == 0 and positive[-1] >= 100 * positive[0]:
        ax.set_xscale("symlog", linthresh=positive[0])
        places = np.log(np.maximum(places, positive[0] / 10))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    if len(xs) == 1 or _crowding(places) < 10:
        ax.set_xticks(xs)


def _crowding(places: np.ndarray) -> float:
    return float(np.ptp(places) / np.diff(places).min())


def _bytes_axis(ax: Axes, xs: Sequence[float]) -> None:
    """Logarithmic if the sizes span a factor of ten, with a place for methods that keep nothing."""
    positive = [x for x in xs if x > 0]
    if positive and positive[-1] >= 10 * positive[0]:
        if xs[0]:
            ax.set_xscale("log")
        else:
            least = 10 ** math.floor(math.log10(positive[0]))
            ax.set_xscale("symlog", linthresh=least, linscale=0.6)
            ax.set_xlim(-least / 4, positive[-1] * 1.5)
        ax.xaxis.set_minor_locator(NullLocator())
    elif positive:
        ax.xaxis.set_major_locator(MaxNLocator(4))
    else:
        ax.set_xticks([0])
    ax.xaxis.set_major_formatter(EngFormatter(unit="B"))


def _heatmaps(drawn: mpl.Figure, axes: list[Axes], heatmaps: Sequence[Heatmap], columns: int) -> None:
    for place, (ax, (_, matrix)) in enumerate(zip(axes, heatmaps, strict=True)):
        rows, tasks = matrix.shape
        # The one row of a method that trains all tasks at once goes where the others' last row is.
        square = 100 * np.vstack([np.full((tasks - rows, tasks), np.nan), matrix])
        edges = np.arange(tasks + 1) + 0.5
        mesh = ax.pcolormesh(edges, edges, square, cmap="viridis", vmin=0, vmax=100, rasterized=tasks > 30)
        ticks = _task_ticks(tasks, most=6)
        ax.set(xticks=ticks, yticks=ticks, ylim=(tasks + 0.5, 0.5), xlabel="Tested on task")
        ax.set_ylabel("" if place % columns else "After task")
        ax.grid(False)
        for after, on in np.argwhere(~np.isnan(square)).tolist() if tasks <= 6 else ():
            colour = "black" if square[after, on] > 60 else "white"
            ax.text(
                on + 1, after + 1, f"{square[after, on]:.0f}", ha="center", va="center", color=colour, size=7
            )
    rows = math.ceil(len(axes) / columns)
    drawn.colorbar(mesh, ax=axes, label="Accuracy (%)", shrink=min(1, 1.5 / rows), aspect=25, pad=0.02)
