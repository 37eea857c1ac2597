"""What the command line prints."""

import json
from collections.abc import Collection, Sequence
from operator import itemgetter

import pyarrow as pa

from raycl.grouping import groups
from raycl.report.cells import GAPS, CellRuns, mean_and_spread, telling_keys, typed, varying
from raycl.report.formatting import duration, plural, table
from raycl.report.results import OUTCOMES
from raycl.sweep import Plan
from raycl.sweep.cost import cost, total_seconds

STATUSES = ("done", *GAPS)
TRAINING_KEYS = ("lr", "epochs", "optimizer", "hidden", "replay_batch", "write_after")


def tally(cells: Sequence[CellRuns]) -> str:
    counts = ", ".join(f"{sum(runs.count(state) for runs in cells):,} {state}" for state in STATUSES)
    return f"{plural(sum(len(runs.rows) for runs in cells), 'run')}: {counts}"


def cause(error: str | None) -> str:
    """The last line of a traceback."""
    return (error or "").strip().rpartition("\n")[2]


def summary(cells: Sequence[CellRuns]) -> str:
    """A line a cell: its mean and standard deviation over seeds."""
    keys = telling_keys([runs.cell.settings for runs in cells])
    rows = [
        [
            *map(runs.cell.settings.get, keys),
            mean_and_spread(runs.values("accuracy"), 100, 1),
            mean_and_spread(runs.values("forgetting"), 1, 3),
            runs.count("done"),
            ", ".join(runs.notes),
        ]
        for runs in cells
    ]
    header = [*keys, "accuracy %", "forgetting", "seeds", "note"]
    columns = len(header) - (not any(runs.notes for runs in cells))
    lines = table(header[:columns], (row[:columns] for row in rows))
    return "\n".join([lines, *unequal_training(cells, keys), *caveats(cells)])


def unequal_training(cells: Sequence[CellRuns], shown: Collection[str]) -> list[str]:
    """Settings that no column shows and in which methods differ. A gap between them may be due to these."""
    lines = []
    streams = groups((runs.settings for runs in cells), lambda settings: settings["stream"])
    for stream in streams:
        for key in (key for key in varying(stream) if key in TRAINING_KEYS and key not in shown):
            values = "; ".join(
                f"{typed(alike[0][key])} for {', '.join(dict.fromkeys(str(s['method']) for s in alike))}"
                for alike in groups((s for s in stream if key in s), itemgetter(key))
            )
            where = f" on {stream[0]['stream']}" * (len(streams) > 1)
            lines.append(f"Methods differ in {key}{where}: {values}.")
    return lines


def caveats(cells: Sequence[CellRuns]) -> list[str]:
    lines = []
    if departures := sorted({key for runs in cells for key in runs.cell.departures}):
        lines.append(f"Reduced runs depart from their paper in: {', '.join(departures)}.")
    parts = (part for runs in cells for part in runs.cell.source.parts)
    return lines + list(dict.fromkeys(caveat for part in parts for caveat in part.caveats))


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
    return "\n".join([*lines, *caveats(cells), *failures(plan)])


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
    shown = {*keys, "run_id", "seed", "status", "accuracy", "forgetting", "seconds", "reduced", "outdated"}
    rows = results.select([name for name in results.column_names if name in shown]).to_pylist()
    lines = [
        [
            row["run_id"],
            *map(row.get, keys),
            row["seed"],
            row["status"],
            None if row["accuracy"] is None else f"{100 * row['accuracy']:.1f}",
            None if row["forgetting"] is None else f"{row['forgetting']:.3f}",
            None if row["seconds"] is None else duration(row["seconds"]),
            ", ".join(label for label in ("reduced", "outdated") if row[label]),
        ]
        for row in rows
    ]
    return table(["run_id", *keys, "seed", "status", "accuracy %", "forgetting", "time", "note"], lines)


def as_json(results: pa.Table) -> str:
    return (
        "["
        + ",\n ".join(json.dumps(row, default=lambda time: time.isoformat()) for row in results.to_pylist())
        + "]"
    )
