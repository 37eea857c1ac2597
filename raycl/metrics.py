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


def forgetting(matrix: Matrix) -> float | None:
    """The mean, over all tasks but the last, of the best earlier accuracy minus the final one.

    It is not clipped at 0, and is undefined for a single row (Chaudhry et al., 2018).
    """
    *earlier, final = matrix
    if not earlier:
        return None
    return fmean(max(row[j] for row in earlier[j:]) - final[j] for j in range(len(earlier)))
