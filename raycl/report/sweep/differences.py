"""Which cells of a sweep are compared, and the table of their paired differences."""

import itertools
from collections.abc import Mapping, Sequence

from raycl.errors import InputError
from raycl.grouping import groups
from raycl.record import Row
from raycl.report import footnotes
from raycl.report.cells import CellRuns, spelt
from raycl.report.document import Entry, Note, Section, Table
from raycl.report.fairness import POOLED, is_told_the_task
from raycl.report.formatting import plural
from raycl.report.scores import ACCURACY, leading
from raycl.report.statistics import LEVEL, holm, paired
from raycl.report.sweep.grid import Grid, without
from raycl.sweep.document import known_key
from raycl.sweep.resolve import matches
from raycl.sweep.settings import known_keys

# Every further test raises the bar for all the others, so a larger stream has a baseline.
ALL_PAIRS_UP_TO = 6

Pair = tuple[CellRuns, CellRuns]


def table(grid: Grid, baseline: Mapping[str, str]) -> Table | None:
    """No cell is ever picked by its score, which would void the correction."""
    baseline = _checked(grid, baseline)
    # Being told the task makes another problem of the same stream.
    rivals = [some for s in grid.streams for some in groups(s, lambda runs: is_told_the_task(runs.cell))]
    pairs = [pair for some in rivals for pair in _pairs(grid, some, baseline)]
    if not pairs:
        return None
    records = [_record(grid, *pair) for pair in pairs]
    tested = [record for record in records if record["p"] is not None]
    for record, corrected in zip(tested, holm([record["p"] for record in tested]), strict=True):
        record["p_holm"] = corrected

    if baseline:
        rule = f"Each cell is compared with the nearest that have {spelt(baseline, baseline)}."
    elif all(len(some) <= ALL_PAIRS_UP_TO for some in rivals):
        apart = ", if both or neither are told the task" * (len(rivals) > len(grid.streams))
        rule = f"All pairs are compared{apart}."
    else:
        rule = (
            f"In a stream of over {ALL_PAIRS_UP_TO} cells, each is compared with the first that has a result."
        )
    scores = {record["metric"] for record in records}
    which = "The score" if len(scores) > 1 else "Pooled accuracy" if POOLED in scores else "Accuracy"
    caption = f"{which} of the cell minus that of the other, in points, over the n seeds that both finished"
    if tested:
        caption += (
            f", ± the 95% t interval of that one difference. p is of a two-sided paired t test; Holm's p is "
            f"corrected for this table's {plural(len(tested), 'test')}, and bold if under {1 - LEVEL:.2f}"
        )
    else:
        rule += " An interval and a test need two seeds."
    named = len(scores) > 1  # each row then says which score it compares
    header = ["Cell", "Against", *["Score"] * named, "Difference", "n", "p", "Holm's p"]
    sections = groups(records, lambda record: record["stream"])
    return Table(
        name="differences",
        title="Paired differences",
        caption=f"{caption}.",
        align="ll" + "l" * named + "rrrr",
        header=[list(map(Entry, header))],
        sections=[Section([_row(record, named) for record in some], some[0]["stream"]) for some in sections],
        notes=list(map(Note, [rule, *footnotes.of_table(grid.cells, grid.shown)])),
        records=[record | {"in_every_row": grid.shown.shared} for record in records],
    )


def _checked(grid: Grid, baseline: Mapping[str, str]) -> dict[str, str]:
    wanted = {known_key(key, known_keys(), "--baseline"): value.strip() for key, value in baseline.items()}
    split = any(len({_is_baseline(runs, wanted) for runs in stream}) == 2 for stream in grid.streams)
    if wanted and not split:
        if any(_is_baseline(runs, wanted) for runs in grid.cells):
            raise InputError(f"--baseline: {spelt(wanted, wanted)} leaves no cell of its stream to compare")
        names = "; ".join(list(dict.fromkeys(spelt(s, grid.naming_keys) for s in grid.settings))[:8])
        raise InputError(f"--baseline: {spelt(wanted, wanted)} matches no cell. They begin: {names}")
    return wanted


def _is_baseline(runs: CellRuns, baseline: Mapping[str, str]) -> bool:
    return all(matches(runs.cell, key, value) for key, value in baseline.items())


def _pairs(grid: Grid, stream: Sequence[CellRuns], baseline: Mapping[str, str]) -> list[Pair]:
    if not baseline and len(stream) <= ALL_PAIRS_UP_TO:
        return [(later, earlier) for earlier, later in itertools.combinations(stream, 2)]
    if not baseline:
        first = next((runs for runs in stream if runs.done), stream[0])
        return [(runs, first) for runs in stream if runs is not first]

    keys = without(grid.naming_keys, [*grid.stream_keys, *baseline])
    bases = [(runs, list(map(runs.settings.get, keys))) for runs in stream if _is_baseline(runs, baseline)]
    pairs = []
    for runs in (runs for runs in stream if bases and not _is_baseline(runs, baseline)):
        own = list(map(runs.settings.get, keys))
        # A setting that only one of the two has is no difference between them.
        apart = [
            sum(a != b and None not in (a, b) for a, b in zip(own, theirs, strict=True))
            for _, theirs in bases
        ]
        nearest = min(apart)
        pairs += [(runs, base) for (base, _), count in zip(bases, apart, strict=True) if count == nearest]
    return pairs


def _record(grid: Grid, runs: CellRuns, other: CellRuns) -> Row:
    metric = leading([runs, other])
    n, mean, half_width, p = paired(metric.by_seed(runs), metric.by_seed(other)) or (0, None, None, None)
    return {
        "stream": grid.stream_name(runs),
        "cell": grid.name(runs),
        "against": grid.name(other),
        "metric": metric.name,
        "difference": mean,
        "ci95": half_width,
        "n": n,
        "p": p,
        "p_holm": None,
    }


def _row(record: Row, named: bool) -> list[Entry]:
    significant = record["p_holm"] is not None and record["p_holm"] < 1 - LEVEL
    return [
        Entry(record["cell"]),
        Entry(record["against"]),
        *[Entry(record["metric"].replace("_", " "))] * named,
        Entry(ACCURACY.text(record["difference"], sign="+") or "–", ACCURACY.text(record["ci95"])),
        Entry(str(record["n"])),
        Entry(_p(record["p"])),
        Entry(_p(record["p_holm"]), style="strong" if significant else "plain"),
    ]


def _p(p: float | None) -> str:
    return "–" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"
