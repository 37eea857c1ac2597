"""What the command line prints."""

import json
from collections.abc import Sequence

import pyarrow as pa

from raycl.methods import method
from raycl.record import Row
from raycl.report import footnotes
from raycl.report.cells import GAPS, CellRuns, heading, mean_and_spread, score_columns, telling_keys
from raycl.report.defaults import shown_settings
from raycl.report.fairness import MEAN, POOLED, TOLD
from raycl.report.formatting import duration, plural, table
from raycl.report.results import OUTCOMES, replaced_parts
from raycl.streams import stream
from raycl.sweep import Plan
from raycl.sweep.cost import cost, total_seconds
from raycl.sweep.settings import REGISTRIES

STATUSES = ("done", *GAPS)
_LABELS = ("reduced", "outdated", "plug-in")


def tally(cells: Sequence[CellRuns]) -> str:
    counts = ", ".join(f"{sum(runs.count(state) for runs in cells):,} {state}" for state in STATUSES)
    return f"{plural(sum(len(runs.rows) for runs in cells), 'run')}: {counts}"


def cause(error: str | None) -> str:
    """The last line of a traceback."""
    return (error or "").strip().rpartition("\n")[2]


def summary(cells: Sequence[CellRuns]) -> str:
    """A line a cell: its mean and standard deviation over seeds."""
    shown = shown_settings([runs.cell for runs in cells], telling_keys([runs.settings for runs in cells]))
    labels = [list(map(runs.settings.get, shown.columns)) for runs in cells]
    scores = scores_table(cells, shown.columns, labels)
    return "\n".join([scores, *footnotes.plus_minus(scores), *footnotes.of_table(cells, shown)])


def scores_table(
    cells: Sequence[CellRuns], header: Sequence[str], labels: Sequence[Sequence[object]], split: str = ""
) -> str:
    """Each cell's scores, after its labels. `split` goes before the scores' headings."""
    scores = [*score_columns(cells), "forgetting"]
    rows = [
        [
            *label,
            *(mean_and_spread(runs.values(score)) for score in scores),
            runs.count("done"),
            ", ".join(runs.notes),
        ]
        for label, runs in zip(labels, cells, strict=True)
    ]
    header = [*header, *(f"{split} {heading(s)}".strip() for s in scores), "seeds", "note"]
    columns = len(header) - (not any(runs.notes for runs in cells))
    return table(header[:columns], (row[:columns] for row in rows))


def status(name: str, plan: Plan, cells: Sequence[CellRuns]) -> str:
    """A line a cell: how many of its runs are in each state, and what the rest would cost."""
    keys = telling_keys([runs.cell.settings for runs in cells])
    rows = []
    for runs in cells:
        left = (runs.count("missing") + runs.count("failed")) * cost(runs.cell).total
        rows.append(
            [*map(runs.cell.settings.get, keys), *map(runs.count, STATUSES), duration(left) if left else None]
        )
    lines = [
        table([*keys, *STATUSES, "to run"], rows),
        "",
        f"{name}: {tally(cells)}.",
    ]
    if plan.waiting:
        lines.append(
            f"{plural(len(plan.waiting), 'more run')} will follow, with the settings that these choose."
        )
    if plan.to_run:
        seconds = total_seconds([*plan.to_run, *plan.waiting])
        lines.append(f"Estimated cost of what is left: {duration(seconds)} on one CPU core.")
    return "\n".join([*lines, *footnotes.caveats(cells), *failures(plan)])


def failures(plan: Plan) -> list[str]:
    """Each distinct error, once."""
    causes: dict[str, list[str]] = {}
    for spec in plan.having("failed"):
        causes.setdefault(cause(plan.rows[spec.id]["error"]), []).append(spec.id)
    lines = [f"{plural(len(ids), 'run')} failed, such as {ids[0]}: {why}" for why, ids in causes.items()]
    return lines and [
        *lines[:10],
        "`raycl results --format json` has the tracebacks; `raycl run` tries again.",
    ]


def runs_table(results: pa.Table) -> str:
    """A line a run."""
    names = [name for name in results.column_names if name not in OUTCOMES]
    distinct = set(zip(*(results[name].to_pylist() for name in names), strict=True))
    keys = telling_keys([dict(zip(names, values, strict=True)) for values in distinct])
    shown = {*keys, "stream", "run_id", "seed", "status", MEAN, POOLED, "forgetting", "seconds"}
    shown |= {"reduced", "outdated", "revisions", *REGISTRIES}
    rows = results.select([name for name in results.column_names if name in shown]).to_pylist()
    for row in rows:
        row["plug-in"] = replaced_parts(row, row["revisions"])
    scores = [POOLED] * any(map(_pooling_matters, rows)) + [MEAN, "forgetting"]
    lines = [
        [
            row["run_id"],
            *map(row.get, keys),
            row["seed"],
            row["status"],
            *(_percent(row[score]) for score in scores),
            None if row["seconds"] is None else duration(row["seconds"]),
            ", ".join([*(label for label in _LABELS if row[label]), *[TOLD] * _is_told(row)]),
        ]
        for row in rows
    ]
    header = ["run_id", *keys, "seed", "status", *map(heading, scores), "time", "note"]
    notes = footnotes.plug_ins(part for row in rows for part in row["plug-in"])
    return "\n".join([table(header, lines), *(f"Where noted: {note}" for note in notes)])


def _percent(value: float | None) -> str | None:
    return None if value is None else f"{100 * value:z.1f}"


def _pooling_matters(row: Row) -> bool:
    """A stored row does not have its tasks' sizes, but its two accuracies differ only if those do."""
    of_a_paper = row["stream"] in stream and stream[row["stream"]].paper_varies is not None
    return not of_a_paper and _percent(row[POOLED]) not in (None, _percent(row[MEAN]))


def _is_told(row: Row) -> bool:
    """Unlike the other methods of its stream. Of a plug-in that is not loaded, nothing is known."""
    heads = row["stream"] in stream and stream[row["stream"]].heads
    return row["method"] in method and method[row["method"]].keeps_past and not heads


def as_json(results: pa.Table) -> str:
    return (
        "["
        + ",\n ".join(json.dumps(row, default=lambda time: time.isoformat()) for row in results.to_pylist())
        + "]"
    )
