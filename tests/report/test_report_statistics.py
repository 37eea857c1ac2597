import numpy as np
import pytest
from scipy import stats

from raycl.report.statistics import band, holm, interval, paired


@pytest.mark.parametrize("n", [2, 3, 5, 40])
def test_intervals_and_paired_tests_equal_scipys(n):
    first, second = np.random.default_rng(n).uniform(size=(2, n))
    mean, half = interval(list(first))
    expected = stats.t.interval(0.95, n - 1, loc=first.mean(), scale=stats.sem(first))
    assert (mean - half, mean + half) == pytest.approx(expected, rel=1e-12)

    ours, theirs = paired(dict(enumerate(first)), dict(enumerate(second))), stats.ttest_rel(first, second)
    assert ours.n == n
    assert ours.p == pytest.approx(theirs.pvalue, rel=1e-12)
    ends = ours.mean - ours.half_width, ours.mean + ours.half_width
    assert ends == pytest.approx(tuple(theirs.confidence_interval()), rel=1e-12)


def test_a_band_is_an_interval_at_each_point():
    curves = np.random.default_rng(0).uniform(size=(4, 6))
    assert np.transpose(band(curves)) == pytest.approx(np.array([interval(point) for point in curves.T]))


def test_pairs_are_by_seed_not_by_place():
    result = paired({0: 0.5, 2: 0.7, 3: 0.1, 9: 1.0}, {3: 0.05, 1: 0.0, 2: 0.5, 0: 0.4})
    assert result.n == 3
    assert result.p == pytest.approx(stats.ttest_rel([0.5, 0.7, 0.1], [0.4, 0.5, 0.05]).pvalue)


def test_too_little_to_go_on():
    assert interval([0.25]) == (0.25, None)
    assert paired({0: 1.0}, {1: 1.0}) is None
    assert paired({0: 1.0}, {0: 0.25}) == (1, 0.75, None, None)


def test_differences_with_no_spread():
    assert paired({0: 0.5, 1: 0.75}, {0: 0.5, 1: 0.75}) == (2, 0, 0, 1)
    assert paired({0: 0.5, 1: 0.75}, {0: 0.25, 1: 0.5}) == (2, 0.25, 0, 0)


def test_holm_on_worked_values():
    # Sorted, they are multiplied by 4, 3, 2 and 1, and none may fall below an earlier one or pass 1.
    assert holm([0.04, 0.01, 0.03, 0.005]) == pytest.approx([0.06, 0.03, 0.06, 0.02])
    assert holm([0.6, 0.9]) == [1, 1]
    assert holm([]) == []
