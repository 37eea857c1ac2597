"""Intervals and tests over seeds. Numbers in, numbers out."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit  # Student's t, without the second that scipy.stats takes to import

LEVEL = 0.95
# What may follow a mean's ±, by its name in `--spread` and in CSV.
SPREADS = {"ci95": "its 95% t interval", "sd": "their standard deviation"}


class Interval(NamedTuple):
    mean: float
    half_width: float | None  # one value has none


class Paired(NamedTuple):
    """The differences of two cells, seed by seed. One pair has no interval and no p."""

    n: int
    mean: float
    half_width: float | None
    p: float | None  # two-sided, of a paired t test, not corrected


def interval(values: Sequence[float]) -> Interval:
    """The mean of one or more values, and half the width of its 95% t interval."""
    mean, half_width = band(values)
    return Interval(float(mean), None if half_width is None else float(half_width))


def band(curves: ArrayLike) -> tuple[np.ndarray, np.ndarray | None]:
    """`interval` at each point of (seeds, points) curves."""
    values = np.asarray(curves, float)
    n = len(values)
    if n == 1:
        return values[0], None
    return values.mean(0), stdtrit(n - 1, (1 + LEVEL) / 2) * values.std(0, ddof=1) / math.sqrt(n)


def deviation(values: Sequence[float]) -> float | None:
    """The sample standard deviation. One value has none."""
    return float(np.std(values, ddof=1)) if len(values) > 1 else None


def paired(first: Mapping[int, float], second: Mapping[int, float]) -> Paired | None:
    """First minus second, over the seeds that both have; None if they share none.

    Runs with one seed share their tasks and initial weights, so pairing removes that part of the noise.
    """
    differences = [first[seed] - second[seed] for seed in first if seed in second]
    if not differences:
        return None
    n = len(differences)
    mean, half_width = interval(differences)
    if half_width is None:
        return Paired(n, mean, None, None)
    if not half_width:  # t is infinite, or 0/0 for equal results, which are no evidence of a difference
        return Paired(n, mean, 0.0, float(not mean))
    t = abs(mean) / half_width * stdtrit(n - 1, (1 + LEVEL) / 2)
    return Paired(n, mean, half_width, float(2 * stdtr(n - 1, -t)))


def holm(ps: Sequence[float]) -> list[float]:
    """The p values of a family of tests, corrected by Holm's step-down method (1979), in the order given."""
    order = np.argsort(ps, kind="stable")
    corrected = np.empty(len(ps))
    corrected[order] = np.maximum.accumulate(np.asarray(ps, float)[order] * np.arange(len(ps), 0, -1))
    return list(map(float, corrected.clip(max=1)))
