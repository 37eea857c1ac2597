"""The look of every figure, and how one becomes a file: draw inside `figure`, then call `rendered`."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers tell apart, less their yellow; then three of Tol's.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"),
    *("#882255", "#999933", "#777777"),
)
MARKERS = "os^Dv<>PXh"  # so that a figure printed in grey can still be read

_STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.linewidth": 0.6,
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 8.5,
    "axes.titley": 1.0,  # finding a title's place takes a tenth of the time
    "figure.constrained_layout.h_pad": 0.06,
    "figure.constrained_layout.w_pad": 0.06,
    "figure.labelsize": 8,
    "figure.titlesize": 9,
    "font.size": 8,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.5,
    "legend.fontsize": 7.5,
    "legend.frameon": False,
    "lines.linewidth": 1.1,
    "lines.markersize": 3,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "savefig.dpi": 200,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
}


@contextmanager
def figure(width: float, height: float) -> Iterator[Figure]:
    """A figure to draw on, sized in inches. It needs no screen, and leaves a notebook's own style alone."""
    with _styled():
        yield Figure((width, height), layout="constrained")


def rendered(drawn: Figure, format: str) -> bytes:
    """A figure as "png" or "pdf". The same figure gives the same bytes."""
    buffer = io.BytesIO()
    with _styled():
        drawn.savefig(buffer, format=format, metadata={"CreationDate": None} if format == "pdf" else None)
    return buffer.getvalue()


def literal(text: object) -> str:
    """A user's text as a label: matplotlib would read what lies between two dollar signs as maths."""
    return str(text).replace("$", r"\$")


@contextmanager
def _styled() -> Iterator[None]:
    # From matplotlib's own defaults, since a user's `text.usetex` would make commands of names.
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with matplotlib.rc_context(defaults | _STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield
