"""Scores of an accuracy matrix: `matrix[k][j]` is the accuracy on task j after training task k, j ≤ k."""

from collections.abc import Sequence
from statistics import fmean

Matrix = Sequence[Sequence[float]]


def accuracy(matrix: Matrix) -> float:
    """The mean over tasks of the final accuracy."""
    return fmean(matrix[-1])


def pooled_accuracy(matrix: Matrix, test_rows: Sequence[int]) -> float:
    """The share of all tasks' test rows that are right at the end."""
    return fmean(matrix[-1], test_rows)


def incremental_accuracy(matrix: Matrix, test_rows: Sequence[int]) -> float:
    """The mean, over the ends of all tasks, of the pooled accuracy then."""
    return fmean(fmean(row, test_rows[: len(row)]) for row in matrix)


def anytime_accuracy(curve: Matrix) -> float:
    """The mean, over all tests, of the accuracy on the tasks seen by then. A curve has a row a test."""
    return fmean(map(fmean, curve))


def worst_case_accuracy(curve: Matrix) -> float:
    """The mean of the last task's final accuracy and of each other's lowest since it ended."""
    *earlier, last = curve[-1]
    return fmean([last, *(min(row[j] for row in curve if len(row) > j + 1) for j in range(len(earlier)))])


def forgetting(matrix: Matrix) -> float | None:
    """The mean, over all tasks but the last, of the best earlier accuracy minus the final one.

    It is not clipped at 0, and is undefined for a single row (Chaudhry et al., 2018).
    """
    *earlier, final = matrix
    if not earlier:
        return None
    return fmean(max(row[j] for row in earlier[j:]) - final[j] for j in range(len(earlier)))
