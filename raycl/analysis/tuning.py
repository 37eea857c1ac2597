"""What a sweep's tuning picked, beside the defaults."""

from collections.abc import Mapping

import pyarrow as pa

from raycl.report import results
from raycl.report.cells import cells, spelt
from raycl.report.document import Entry, Note, Section, Table
from raycl.report.fairness import TOLD
from raycl.report.scores import ACCURACY
from raycl.report.statistics import paired
from raycl.spec import RunSpec
from raycl.sweep import Plan, Sweep
from raycl.sweep.plan import chosen


def table(sweep: Sweep, stored: pa.Table, title: str, names: Mapping[str, str]) -> Table | None:
    """A row for each cell whose candidates have all run. `names` are the words for methods and writers."""
    known = results.plan(sweep, stored).rows
    picks = [(entry, cell) for entry in sweep.entries if (cell := chosen(sweep, entry, known))]
    if not picks:
        return None
    both = [cell for entry, picked in picks for cell in (entry.cell, picked)]
    plan = Plan([RunSpec(cell, seed) for cell in both for seed in sweep.seeds], known, [])
    found = {runs.cell.id: runs for runs in cells(plan, stored)}
    rows, records, notes = [], [], []
    for entry, picked in picks:
        name = ", ".join(names[str(picked.settings[k])] for k in ("method", "writer") if k in picked.settings)
        default, tuned, keys = found[entry.cell.id], found[picked.id], entry.candidates[0][0]
        record = {
            "cell": tuned.marked(name),
            "default": spelt(default.settings, keys),
            "picked": spelt(tuned.settings, keys),
        }
        gain = None if tuned is default else paired(*map(ACCURACY.by_seed, (tuned, default)))
        n, mean, half_width, _ = gain or (None, None, None, None)
        records.append(record | {"gain": mean, "ci95": half_width, "n": n})
        difference = Entry(ACCURACY.text(mean, sign="+") or "–", ACCURACY.text(half_width))
        rows.append([*map(Entry, record.values()), *map(ACCURACY.entry, (default, tuned)), difference])
        lacking = [note for note in tuned.notes if note != TOLD]
        notes += [Note(f"{name}, as picked: {', '.join(lacking)}.")] * bool(lacking)
    return Table(
        name=sweep.name,
        title=title,
        caption=f"Picked on the tuning tasks. Accuracy is on the scored ones, over {len(sweep.seeds)} seeds, "
        "± its 95% t interval. The gain is paired.",
        align="lllrrr",
        header=[list(map(Entry, ("Cell", "Default", "Picked", "Default %", "Picked %", "Gain")))],
        sections=[Section(rows)],
        notes=notes,
        records=records,
    )
