"""The table of `--columns`: methods down, and the values of one setting across."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from string import ascii_lowercase

from raycl.errors import InputError
from raycl.grouping import groups
from raycl.report import footnotes
from raycl.report.cells import CellRuns, typed, varying
from raycl.report.defaults import changed_settings
from raycl.report.document import Entry, Note, Section, Table
from raycl.report.fairness import TOLD
from raycl.report.formatting import plural
from raycl.report.scores import Metric
from raycl.report.statistics import SPREADS
from raycl.report.sweep import choice
from raycl.report.sweep.best import Scored
from raycl.report.sweep.grid import Grid, without
from raycl.sweep.document import known_key
from raycl.sweep.settings import known_keys

MAX_VALUES = 16  # more could not be read across a page

Cells = Sequence[CellRuns]
# The heading that a cell stands under. None if it has no such setting, and so stands under them all.
Heading = Callable[[CellRuns], str | None]


def table(grid: Grid, columns: str, metrics: Sequence[Metric]) -> Table:
    layout = _Layout(grid, known_key(str(columns).strip(), known_keys(), "--columns"), metrics)
    words, headings = layout.key.replace("_", " "), layout.headings
    sections = list(map(layout.section, layout.stream_groups()))
    corner = "" if layout.key == "method" else f"Method / {words}"
    counts = {len(runs.done) for runs in grid.cells} - {0}
    seeds = plural(max(counts), "seed") + ", unless marked," * (len(counts) > 1) if counts else "seeds"
    spread = f" ± {SPREADS[grid.spread]}" * (max(counts, default=0) > 1)
    notes = [*layout.repeated(), *layout.scored.notes, *layout.unshown()]
    return Table(
        name="results",
        title=f"{choice.title(metrics)} by {words}",
        caption=f"Mean over {seeds}{spread}.{layout.scored.legend}",
        align="l" + "r" * len(metrics) * len(headings),
        header=[
            [Entry(), *(Entry(metric.title, span=len(headings)) for metric in metrics)],
            [Entry(corner), *map(Entry, headings * len(metrics))],
        ],
        sections=sections,
        notes=[
            *(Note(f"{text}.", mark) for text, mark in layout.marks.items()),
            *map(Note, [*notes, *footnotes.of_table(grid.cells, grid.shown)]),
        ],
    )


class _Layout:
    """Making the sections collects what the notes must say of them."""

    def __init__(self, grid: Grid, key: str, metrics: Sequence[Metric]) -> None:
        self.grid, self.key = grid, key
        self.headings = self._headings()
        columns = {
            heading: [runs for runs in grid.cells if self.heading(runs) in (heading, None)]
            for heading in self.headings
        }
        self.scored = Scored(grid, metrics, columns)
        others = without(grid.shown.columns, [key])
        self._stream_keys = [other for other in others if other in grid.of_streams]
        self._row_keys = without(others, grid.of_streams)
        self._seeds = max(len(runs.done) for runs in grid.cells)
        # These need no mark: a row's name says the first, and the table's notes the second.
        self._said = {TOLD} if key != "method" else set()
        self._said |= {"reduced"} if all(runs.reduction for runs in grid.cells) else set()
        self.marks: dict[str, str] = {}  # by their text
        self._settings: list[str] = []
        self._by_default: list[str] = []

    def heading(self, runs: CellRuns) -> str | None:
        settings = {"features": None, **runs.shown_settings}  # a cell with no features has no such setting
        return typed(settings[self.key]) if self.key in settings else None

    def _headings(self) -> list[str]:
        key, cells = self.key, self.grid.cells
        having = [runs for runs in cells if self.heading(runs) is not None]
        if not having:
            varied = ", ".join(self.grid.keys)
            raise InputError(f"--columns: no run of this sweep has {key}. Try one of: {varied}")
        if key == "per_class" and any(runs.cell.replay and not runs.cell.replay.per_class for runs in cells):
            raise InputError("--columns: per_class: a memory holds no whole number a class. Use buffer_size")
        if all(type(runs.settings.get(key)) in (int, float, type(None)) for runs in having):
            # Null is no limit, and so comes last.
            having.sort(key=lambda runs: ((value := runs.settings.get(key)) is None, value or 0))
        headings = list(dict.fromkeys(str(self.heading(runs)) for runs in having))
        if len(headings) > MAX_VALUES:
            cause = f"{key} has {len(headings):,} values, and a table has room for {MAX_VALUES}"
            raise InputError(f"--columns: {cause}. Select some with --where")
        return headings

    def stream_groups(self) -> list[Cells]:
        """Streams share a section only if the setting is theirs, so that they stand side by side."""
        streams = {stream[0].cell.id: stream for stream in self.grid.streams}
        heading: Heading = self.heading if self.key in self.grid.of_streams else lambda _: None
        _, joined = _side_by_side([stream[0] for stream in streams.values()], self._stream_keys, heading)
        return [[runs for first in some for runs in streams[first.cell.id]] for some in joined]

    def section(self, cells: Cells) -> Section:
        uneven = [key for key in self._stream_keys if len({runs.settings.get(key) for runs in cells}) > 1]
        title = cells[0].label(without(self._stream_keys, uneven))
        self._note(title, cells, uneven)
        rows, down = [], self.key != "method"
        for alike in groups(cells, lambda runs: down and runs.method_name):
            keys, lines = _side_by_side(alike, without(self._row_keys, ["method"]), self.heading)
            for line in lines:
                name = line[0].label(["method"] * down + keys)
                self._note(", ".join(filter(None, [title, name])), line, without(self._row_keys, keys))
                hidden = [*self.grid.shown.columns, *self.grid.of_streams, self.key]
                self._by_default += without(varying([runs.settings for runs in line]), hidden)
                scores = (entry for metric in self.scored.metrics for entry in self._scores(line, metric))
                rows.append([Entry(line[0].marked(name) if down else name), *scores])
        return Section(rows, title)

    def _scores(self, line: Cells, metric: Metric) -> list[Entry]:
        by_heading = {self.heading(runs): runs for runs in line}
        return [
            replace(self.scored.of(runs, metric, heading), marks=self._mark(runs))
            if (runs := by_heading.get(heading) or by_heading.get(None))
            else Entry("–")
            for heading in self.headings
        ]

    def _mark(self, runs: CellRuns) -> str:
        notes = [note for note in runs.notes if note not in self._said]
        if 0 < len(runs.done) < self._seeds:
            notes.insert(0, f"Over {plural(len(runs.done), 'seed')}")
        if not notes:
            return ""
        text = ", ".join(notes)
        turn, letter = divmod(len(self.marks), len(ascii_lowercase))
        return self.marks.setdefault(text[0].upper() + text[1:], ascii_lowercase[letter] * (turn + 1))

    def _note(self, name: str, cells: Cells, keys: Collection[str]) -> None:
        """Those of some settings that are not at their defaults, or that change from column to column."""
        changed = {key for runs in cells for key in changed_settings(runs.cell)}
        said = []
        for key in keys:
            values = {self.heading(runs): typed(runs.settings[key]) for runs in cells if key in runs.settings}
            if len({runs.settings.get(key) for runs in cells}) > 1:
                each = (f"{values[heading]} at {heading}" for heading in self.headings if heading in values)
                said.append(f"{key}={', '.join(each)}")
            elif values and not without([key], changed):
                said.append(f"{key}={next(iter(values.values()))}")
        if said:
            self._settings.append(f"{name or 'Settings'}: {'; '.join(said)}.")

    def repeated(self) -> list[str]:
        names = dict.fromkeys(runs.method_name for runs in self.grid.cells if self.heading(runs) is None)
        note = f"Runs that have no {self.key} are repeated in each column: {', '.join(names)}."
        return [note] * (bool(names) and len(self.headings) > 1)

    def unshown(self) -> list[str]:
        """The settings that neither a row's name nor a heading gives."""
        keys = ", ".join(dict.fromkeys(self._by_default))
        return [*self._settings, *[f"Columns also differ, by their defaults, in: {keys}."] * bool(keys)]


def _side_by_side(
    cells: Cells, keys: Sequence[str], heading: Heading
) -> tuple[list[str], list[list[CellRuns]]]:
    """Cells in as few lines as have one under each heading, and the settings that tell those lines apart.

    So a rate that was tuned for each memory size makes no further lines, and a grid of rates does.
    """

    def lines(keys: Sequence[str]) -> list[list[CellRuns]]:
        return groups(cells, lambda runs: tuple(map(runs.settings.get, keys)))

    def fits(line: Cells) -> bool:
        return len(line) == 1 or len({*map(heading, line)} - {None}) == len(line)

    kept = list(keys)
    # Those with the most values go first, and of equals the last.
    for key in sorted(keys, key=lambda key: (-len(lines([key])), -keys.index(key))):
        if all(map(fits, lines(fewer := [other for other in kept if other != key]))):
            kept = fewer
    # Cells with equal settings differ in their data, and each then has a line.
    return kept, [some for line in lines(kept) for some in ([line] if fits(line) else [[c] for c in line])]
