"""Which scores a sweep's tables show, and what their notes say of them."""

from collections.abc import Sequence

from raycl.errors import InputError, suggest
from raycl.report.cells import CellRuns, score_columns
from raycl.report.scores import ACCURACY, FORGETTING_PERCENT, FURTHER, METRICS, TASK_IL, Metric


def by_default(cells: Sequence[CellRuns], further: Sequence[Metric] = FURTHER) -> list[Metric]:
    """Accuracy and forgetting, with each of the `further` scores that says more of some cell."""

    def adds(metric: Metric, runs: CellRuns) -> bool:
        # With a head for each task, accuracy is task-incremental already.
        return bool(metric.by_seed(runs)) and not (metric is TASK_IL and runs.cell.stream.heads)

    added = [metric for metric in further if any(adds(metric, runs) for runs in cells)]
    return [*(METRICS[score] for score in score_columns(cells)), *added, FORGETTING_PERCENT]


def named(scores: str | Sequence[str], cells: Sequence[CellRuns]) -> list[Metric]:
    """The scores of `--scores`. A name may leave out its "_accuracy"."""
    metrics, done = [], [runs for runs in cells if runs.done]
    for text in (scores.split(",") if isinstance(scores, str) else scores) or [""]:
        name = str(text).strip().lower().replace("-", "_")
        if not (metric := METRICS.get(name) or METRICS.get(f"{name}_accuracy")):
            raise InputError(f"--scores: unknown score {text!r}. {suggest(name, METRICS)}")
        if done and not any(map(metric.by_seed, done)):
            having = ", ".join(key for key, other in METRICS.items() if any(map(other.by_seed, done)))
            raise InputError(f"--scores: no cell has {metric.name}{metric.needs}. They have: {having}")
        metrics.append(metric)
    return list(dict.fromkeys(metrics))


def title(metrics: Sequence[Metric]) -> str:
    usual = ACCURACY in metrics and FORGETTING_PERCENT in metrics
    return "Final accuracy and forgetting" if usual else "Scores"


def notes(metrics: Sequence[Metric], cells: Sequence[CellRuns]) -> list[str]:
    lines = [" ".join(metric.meaning for metric in metrics if metric.meaning)]
    if lost := [metric.name for metric in metrics if any(map(metric.is_newer_than, cells))]:
        lines.append(
            f"Some runs are older than {', '.join(lost)}. Their cells have no such score, and none of their "
            "rivals' is bold. Run them into a new store to get it."
        )
    return list(filter(None, lines))
