"""What a run's tests have found, and the columns of its row that follow from that."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from raycl import metrics
from raycl.streams import TaskData

# For each task tested: its right predictions in each class, and then those when told the task.
Hits = list[list[int]]


@dataclass
class Scores:
    matrix: list[list[float]] = field(default_factory=list)
    hits: Hits = field(default_factory=list)  # of each task's latest test at a task's end
    # With `eval_every`: the steps taken by each test, and what it found.
    curve_steps: list[int] = field(default_factory=list)
    curve: list[list[float]] = field(default_factory=list)

    def accuracies(self, tasks: list[TaskData], tested: range, hits: Hits) -> list[float]:
        """On every task so far. Those that were not tested again keep theirs."""
        every = self.hits[: tested.start] + hits
        return [sum(counts[:-1]) / len(task.test) for counts, task in zip(every, tasks, strict=False)]

    def end_task(self, tasks: list[TaskData], tested: range, hits: Hits) -> None:
        self.matrix.append(self.accuracies(tasks, tested, hits))
        self.hits = self.hits[: tested.start] + hits

    def add_to_curve(self, steps: int, accuracies: list[float]) -> None:
        self.curve_steps.append(steps)
        self.curve.append(accuracies)

    def columns(self, tasks: list[TaskData], labels: np.ndarray) -> dict[str, Any]:
        """Of a run that has finished. `labels` are the test rows'. What means nothing for it is None."""
        matrix, hits, sizes = self.matrix, np.array(self.hits), [len(task.test) for task in tasks]
        right = hits[:, :-1].sum(0).tolist()
        rows = np.bincount(np.concatenate([labels[task.test] for task in tasks]), minlength=len(right))
        in_turn, curve = len(matrix) == len(tasks), self.curve or None
        return {
            "accuracy": metrics.accuracy(matrix),
            "pooled_accuracy": metrics.pooled_accuracy(matrix, sizes),
            "forgetting": metrics.forgetting(matrix),
            "task_il_accuracy": float(np.mean(hits[:, -1] / sizes)) if differ_in_classes(tasks) else None,
            "incremental_accuracy": metrics.incremental_accuracy(matrix, sizes) if in_turn else None,
            "class_accuracy": [n / of if of else None for n, of in zip(right, rows.tolist(), strict=True)],
            "anytime_accuracy": curve and metrics.anytime_accuracy(curve),
            "worst_case_accuracy": metrics.worst_case_accuracy(curve) if curve and in_turn else None,
            "curve_steps": self.curve_steps or None,
            "curve_accuracies": curve,
        }


def differ_in_classes(tasks: list[TaskData]) -> bool:
    """If not, being told the task tells a model nothing."""
    return len({task.classes for task in tasks}) > 1
